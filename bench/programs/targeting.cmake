if(TARGET targeting)
  add_bench_program(targeting-depth targeting)

  # windrow-targeting, with another page_lookup.c
  add_bench_program(targeting-one-level targeting)
  target_sources(bench-targeting-one-level PRIVATE ${PROJECT_SOURCE_DIR}/examples/targeting/main.c)
endif()
