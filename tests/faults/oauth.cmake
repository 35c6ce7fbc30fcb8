add_executable(faults_oauth faults/oauth.c)
target_link_libraries(faults_oauth PRIVATE windrow_static)
