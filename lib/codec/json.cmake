# The JSON processor is a library of its own, so that the core needs neither simdjson nor C++.
if(NOT WINDROW_JSON OR NOT WINDROW_SIMDJSON_FOUND)
  return()
endif()

file(GLOB json_sources CONFIGURE_DEPENDS codec/json/*.c codec/json/*.cpp)
add_library(windrow_json_objects OBJECT ${json_sources})
target_include_directories(windrow_json_objects PRIVATE . ../include)
target_link_libraries(windrow_json_objects PRIVATE PkgConfig::WINDROW_SIMDJSON)
set_target_properties(windrow_json_objects PROPERTIES CXX_STANDARD 23 CXX_SCAN_FOR_MODULES OFF
                      CXX_VISIBILITY_PRESET hidden)

# The shared core hides its helpers, so the shared library carries those that it uses.
add_library(windrow_json SHARED $<TARGET_OBJECTS:windrow_json_objects>
            base/error.c base/log.c base/nearest.c)
target_include_directories(windrow_json PRIVATE .)
target_compile_definitions(windrow_json PRIVATE WR_VERSION="${PROJECT_VERSION}")
target_link_libraries(windrow_json PUBLIC windrow)
set_target_properties(windrow_json PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
set_target_properties(windrow_json PROPERTIES EXPORT_NAME json)
add_library(windrow::json ALIAS windrow_json)

add_library(windrow_json_static STATIC $<TARGET_OBJECTS:windrow_json_objects>)
target_link_libraries(windrow_json_static PUBLIC windrow_static)
set_target_properties(windrow_json_static PROPERTIES EXPORT_NAME json_static)
add_library(windrow::json_static ALIAS windrow_json_static)

foreach(library windrow_json windrow_json_static)
  target_link_libraries(${library} PRIVATE PkgConfig::WINDROW_SIMDJSON Threads::Threads m)
  set_target_properties(${library} PROPERTIES OUTPUT_NAME windrow-json)
endforeach()
