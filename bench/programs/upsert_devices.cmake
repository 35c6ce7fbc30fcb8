add_bench_program(upsert-devices)
