if(NOT JANSSON_FOUND OR NOT TARGET program_http)
  message(STATUS "jansson or libmicrohttpd was not found, so windrow-targeting is left out")
  return()
endif()

# A library, for the tests and benchmarks too. The linker takes from it only what a program lacks.
file(GLOB sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/*.c)
add_library(targeting STATIC ${sources})
embed_files(targeting schema.sql mistakes.sql merge.sql)
target_link_libraries(targeting PUBLIC program_http program_json program_postgres m)
if(MIMALLOC AND NOT WINDROW_SANITIZE)
  target_compile_definitions(targeting INTERFACE HAVE_MIMALLOC)
endif()

add_program(targeting targeting)
set_property(TARGET windrow-targeting PROPERTY SOURCES ${CMAKE_CURRENT_LIST_DIR}/main.c)
