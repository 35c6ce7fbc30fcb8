add_executable(e2e_fill e2e/fill.c)
target_link_libraries(e2e_fill PRIVATE test_support PkgConfig::WINDROW_CORE)
