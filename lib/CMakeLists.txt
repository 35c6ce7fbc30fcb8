pkg_check_modules(WINDROW_CORE REQUIRED IMPORTED_TARGET GLOBAL rdkafka>=2.0.2 libpq libprotobuf-c libcrypto>=3)
pkg_check_modules(XXHASH REQUIRED libxxhash>=0.8)
find_program(PROTOC_C protoc-c REQUIRED)

# Compiles a .proto into `target`, whose sources can then include "NAME.pb-c.h".
function(windrow_add_proto target proto)
  get_filename_component(proto ${proto} ABSOLUTE)
  get_filename_component(folder ${proto} DIRECTORY)
  get_filename_component(name ${proto} NAME_WE)
  set(out ${CMAKE_CURRENT_BINARY_DIR}/generated/${target})
  file(MAKE_DIRECTORY ${out})
  add_custom_command(
    OUTPUT ${out}/${name}.pb-c.c ${out}/${name}.pb-c.h
    COMMAND ${PROTOC_C} --c_out=${out} -I${folder} ${proto}
    DEPENDS ${proto})
  target_sources(${target} PRIVATE ${out}/${name}.pb-c.c ${out}/${name}.pb-c.h)
  target_include_directories(${target} SYSTEM PUBLIC ${out})
endfunction()

file(GLOB sources CONFIGURE_DEPENDS */*.c)
add_library(windrow_objects OBJECT ${sources})
target_include_directories(windrow_objects PUBLIC . ../include)
target_include_directories(windrow_objects SYSTEM PUBLIC ${XXHASH_INCLUDE_DIRS})
target_compile_definitions(windrow_objects PRIVATE WR_VERSION="${PROJECT_VERSION}")
target_link_libraries(windrow_objects PUBLIC PkgConfig::WINDROW_CORE)

add_library(windrow SHARED $<TARGET_OBJECTS:windrow_objects>)
add_library(windrow_static STATIC $<TARGET_OBJECTS:windrow_objects>)
add_library(windrow::windrow ALIAS windrow)
set_target_properties(windrow PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
set_target_properties(windrow_static PROPERTIES OUTPUT_NAME windrow)
foreach(library windrow windrow_static)
  target_include_directories(${library} PUBLIC ../include)
  target_link_libraries(${library} PRIVATE PkgConfig::WINDROW_CORE Threads::Threads m)
endforeach()

# For tests and benchmarks, which reach below the public API.
add_library(windrow_internal INTERFACE)
target_link_libraries(windrow_internal INTERFACE windrow_static windrow_objects Threads::Threads m)

# A folder with generated sources or an optional library brings its own rules.
file(GLOB folder_rules CONFIGURE_DEPENDS */*.cmake)
foreach(rules ${folder_rules})
  include(${rules})
endforeach()
