# windrow-aggregate with the monitor that it gets where libmicrohttpd is missing.
if(TARGET program_common)
  add_executable(e2e_without_http ../examples/aggregate/main.c ../examples/common/monitor_absent.c)
  target_link_libraries(e2e_without_http PRIVATE program_common)
endif()
