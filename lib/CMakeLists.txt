set(core_modules rdkafka>=2.0.2 libpq libprotobuf-c libcrypto>=3)
pkg_check_modules(WINDROW_CORE REQUIRED IMPORTED_TARGET GLOBAL ${core_modules})
pkg_check_modules(WINDROW_XXHASH REQUIRED libxxhash>=0.8)
include(package/cmake/windrow-proto.cmake)

file(GLOB sources CONFIGURE_DEPENDS */*.c)
add_library(windrow_objects OBJECT ${sources})
target_include_directories(windrow_objects PUBLIC . ../include)
target_include_directories(windrow_objects SYSTEM PUBLIC ${WINDROW_XXHASH_INCLUDE_DIRS})
target_compile_definitions(windrow_objects PRIVATE WR_VERSION="${PROJECT_VERSION}")
target_link_libraries(windrow_objects PUBLIC PkgConfig::WINDROW_CORE)

add_library(windrow SHARED $<TARGET_OBJECTS:windrow_objects>)
add_library(windrow_static STATIC $<TARGET_OBJECTS:windrow_objects>)
add_library(windrow::windrow ALIAS windrow)
add_library(windrow::static ALIAS windrow_static)
set_target_properties(windrow PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
set_target_properties(windrow_static PROPERTIES OUTPUT_NAME windrow EXPORT_NAME static)
foreach(library windrow windrow_static)
  target_include_directories(${library} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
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
