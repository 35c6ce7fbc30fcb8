pkg_check_modules(JANSSON IMPORTED_TARGET jansson>=2.11)
find_library(MIMALLOC mimalloc)
set(only_for_reading minimal tour daemon)

# The program windrow-FOLDER, from the C files of FOLDER.
function(add_program folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.c)
  add_executable(windrow-${folder} ${sources})
  # librdkafka allocates for every record, which mimalloc does faster. Nothing calls it by name, so the
  # linker must be told to keep it. A sanitizer brings its own allocator.
  if(MIMALLOC AND NOT WINDROW_SANITIZE)
    target_link_libraries(windrow-${folder} PRIVATE -Wl,--push-state,--no-as-needed ${MIMALLOC} -Wl,--pop-state)
  endif()
  target_link_libraries(windrow-${folder} PRIVATE ${ARGN})
  if(WINDROW_INSTALL AND NOT folder IN_LIST only_for_reading)
    file(GLOB protos ${folder}/*.proto)
    install(TARGETS windrow-${folder})
    install(FILES ${protos} DESTINATION ${CMAKE_INSTALL_DATADIR}/windrow/proto)
  endif()
endfunction()

# Lets the target include "embedded.h", where a file such as schema.sql is the string SCHEMA_SQL, and its
# hash the string SCHEMA_SQL_HASH. The files lie beside the caller.
function(embed_files target)
  set(header "")
  foreach(name ${ARGN})
    set(path ${CMAKE_CURRENT_LIST_DIR}/${name})
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
    string(MAKE_C_IDENTIFIER ${name} macro)
    string(TOUPPER ${macro} macro)
    file(SHA1 ${path} hash)
    file(READ ${path} bytes HEX)
    string(REGEX REPLACE "(..)" "\\\\x\\1" bytes ${bytes})
    string(APPEND header "#define ${macro} \"${bytes}\"\n#define ${macro}_HASH \"${hash}\"\n")
  endforeach()
  file(CONFIGURE OUTPUT generated/${target}/embedded.h CONTENT "@header@" @ONLY)
  target_include_directories(${target} SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated/${target})
endfunction()

add_library(program_common STATIC common/apps.c common/commands.c common/options.c common/program.c
            common/report.c common/run.c common/text.c)
target_include_directories(program_common SYSTEM PUBLIC ${WINDROW_XXHASH_INCLUDE_DIRS})
target_include_directories(program_common PUBLIC .)
target_link_libraries(program_common PUBLIC windrow_static Threads::Threads)
include(common/rules.cmake)

add_program(aggregate program_common)
if(TARGET windrow_json_static)
  target_link_libraries(windrow-aggregate PRIVATE windrow_json_static)
  target_compile_definitions(windrow-aggregate PRIVATE HAVE_JSON)
endif()

if(JANSSON_FOUND)
  add_program(produce program_json PkgConfig::WINDROW_CORE)
else()
  message(STATUS "jansson was not found, so windrow-produce is left out")
endif()

add_program(minimal windrow_static)
windrow_add_proto(windrow-minimal minimal/request.proto)

add_program(tour program_common PkgConfig::WINDROW_CORE m)

# A program that needs further libraries brings its own rules.
file(GLOB program_rules CONFIGURE_DEPENDS */program.cmake)
foreach(rules ${program_rules})
  include(${rules})
endforeach()
