pkg_check_modules(JANSSON IMPORTED_TARGET jansson>=2.11)
find_library(MIMALLOC mimalloc)
set(only_for_reading minimal tour daemon)

# The program windrow-FOLDER, from the C files of FOLDER.
function(add_program folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.c)
  add_executable(windrow-${folder} ${sources})
  # librdkafka allocates for every record, and mimalloc doubles its rate. Nothing calls it by name, so the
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

add_library(program_common STATIC common/options.c common/program.c)
target_include_directories(program_common PUBLIC .)
target_link_libraries(program_common PUBLIC windrow_static)

add_program(aggregate program_common)
if(TARGET windrow_json_static)
  target_link_libraries(windrow-aggregate PRIVATE windrow_json_static)
  target_compile_definitions(windrow-aggregate PRIVATE HAVE_JSON)
endif()

if(JANSSON_FOUND)
  add_program(produce program_common PkgConfig::JANSSON PkgConfig::WINDROW_CORE)
else()
  message(STATUS "jansson was not found, so windrow-produce is left out")
endif()

add_program(minimal windrow_static)
windrow_add_proto(windrow-minimal minimal/request.proto)

add_program(tour program_common PkgConfig::WINDROW_CORE m)

# A program that needs further libraries brings its own rules.
include(common/rules.cmake OPTIONAL)
file(GLOB program_rules CONFIGURE_DEPENDS */program.cmake)
foreach(rules ${program_rules})
  include(${rules})
endforeach()
