windrow_add_proto(windrow_objects ${CMAKE_CURRENT_LIST_DIR}/metrics.proto)
