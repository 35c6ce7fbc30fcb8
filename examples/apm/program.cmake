add_program(apm program_common)
windrow_add_proto(windrow-apm ${CMAKE_CURRENT_LIST_DIR}/apm.proto)
windrow_add_proto(windrow-apm ${CMAKE_CURRENT_LIST_DIR}/../sidekiq/job.proto)
embed_files(windrow-apm tables.sql judge.sql)
