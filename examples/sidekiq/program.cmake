pkg_check_modules(HIREDIS IMPORTED_TARGET hiredis)
if(NOT HIREDIS_FOUND OR NOT JANSSON_FOUND)
  message(STATUS "hiredis or jansson was not found, so windrow-sidekiq is left out")
  return()
endif()

add_program(sidekiq program_postgres PkgConfig::HIREDIS PkgConfig::JANSSON)
windrow_add_proto(windrow-sidekiq ${CMAKE_CURRENT_LIST_DIR}/job.proto)
embed_files(windrow-sidekiq push.lua note.lua schema.sql)
