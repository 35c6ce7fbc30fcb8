if(NOT JANSSON_FOUND OR NOT TARGET program_http)
  message(STATUS "jansson or libmicrohttpd was not found, so windrow-targeting is left out")
  return()
endif()

set(embedded "")
foreach(name schema mistakes merge)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/${name}.sql)
  file(READ ${CMAKE_CURRENT_LIST_DIR}/${name}.sql bytes HEX)
  string(REGEX REPLACE "(..)" "\\\\x\\1" bytes ${bytes})
  string(APPEND embedded "const char targeting_${name}_sql[] = \"${bytes}\";\n")
endforeach()
file(CONFIGURE OUTPUT generated/targeting_sql.c CONTENT "@embedded@" @ONLY)

# A library, for the tests and benchmarks too. The linker takes from it only what a program lacks.
file(GLOB sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/*.c)
add_library(targeting STATIC ${sources} common/postgres.c produce/input.c produce/json.c
            ${CMAKE_CURRENT_BINARY_DIR}/generated/targeting_sql.c)
target_include_directories(targeting SYSTEM PRIVATE ${XXHASH_INCLUDE_DIRS})
target_link_libraries(targeting PUBLIC program_http PkgConfig::JANSSON PkgConfig::WINDROW_CORE m)
if(MIMALLOC AND NOT WINDROW_SANITIZE)
  target_compile_definitions(targeting INTERFACE HAVE_MIMALLOC)
endif()

add_program(targeting targeting)
set_property(TARGET windrow-targeting PROPERTY SOURCES ${CMAKE_CURRENT_LIST_DIR}/main.c)
