target_sources(program_common PRIVATE common/apps.c common/commands.c common/report.c common/run.c)
target_link_libraries(program_common PUBLIC Threads::Threads)

pkg_check_modules(MICROHTTPD IMPORTED_TARGET libmicrohttpd>=0.9.75)
if(MICROHTTPD_FOUND)
  add_library(program_http STATIC common/http.c common/http_request.c common/listen.c)
  target_link_libraries(program_http PUBLIC program_common PRIVATE PkgConfig::MICROHTTPD)
endif()
