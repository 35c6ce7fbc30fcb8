# The shared parts that need a further library.
add_library(program_postgres STATIC common/postgres.c)
target_link_libraries(program_postgres PUBLIC program_common PkgConfig::WINDROW_CORE)

if(JANSSON_FOUND)
  add_library(program_json STATIC common/input.c common/json.c)
  target_link_libraries(program_json PUBLIC program_common PkgConfig::JANSSON)
endif()

pkg_check_modules(MICROHTTPD IMPORTED_TARGET libmicrohttpd>=0.9.75)
if(MICROHTTPD_FOUND)
  add_library(program_http STATIC common/http.c common/http_body.c common/http_request.c common/listen.c)
  target_link_libraries(program_http PUBLIC program_common PRIVATE PkgConfig::MICROHTTPD)
  target_sources(program_common PRIVATE common/monitor.c)
  target_link_libraries(program_common PRIVATE program_http)
else()
  target_sources(program_common PRIVATE common/monitor_absent.c)
endif()
