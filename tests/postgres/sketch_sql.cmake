target_compile_definitions(postgres_sketch_sql_test
                           PRIVATE SKETCHES_SQL="${PROJECT_SOURCE_DIR}/lib/postgres/sql/20_sketches.sql")
