target_link_options(aggregate_sketch_memory_test PRIVATE -Wl,--wrap=calloc)
