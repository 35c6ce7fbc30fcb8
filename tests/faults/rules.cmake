add_executable(faults_stuck faults/stuck.c)
target_link_libraries(faults_stuck PRIVATE windrow_static)
