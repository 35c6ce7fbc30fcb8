target_link_libraries(engine_allocation_test PRIVATE failing_allocations)
if(TARGET windrow_json_static)
  target_link_libraries(engine_allocation_test PRIVATE windrow_json_static)
  target_compile_definitions(engine_allocation_test PRIVATE WITH_JSON)
endif()

add_library(engine_servers STATIC engine/servers.c)
target_link_libraries(engine_servers PUBLIC test_support PkgConfig::WINDROW_CORE)
foreach(suite threads isolation throttle relay)
  target_link_libraries(engine_${suite}_test PRIVATE engine_servers)
endforeach()
foreach(suite server relay)
  target_link_libraries(engine_${suite}_allocation_test PRIVATE engine_servers failing_allocations)
endforeach()

# The suites that ThreadSanitizer runs.
set(threaded_suites engine_threads_test engine_isolation_test engine_relay_test
    codec_producer_test cache_threads_test cache_engine_test)
add_custom_target(threaded_suites DEPENDS ${threaded_suites})
set_property(TEST ${threaded_suites} APPEND PROPERTY LABELS threaded)
add_library(c11_threads OBJECT engine/c11_threads.c)
if(WINDROW_SANITIZE MATCHES thread)
  set_property(TEST ${threaded_suites} APPEND PROPERTY ENVIRONMENT
               TSAN_OPTIONS=suppressions=${CMAKE_CURRENT_LIST_DIR}/tsan.supp)
  foreach(suite ${threaded_suites})
    target_link_libraries(${suite} PRIVATE c11_threads)
  endforeach()
endif()
