windrow_add_proto(partition_unpack_test ${CMAKE_CURRENT_LIST_DIR}/tree.proto)
target_compile_definitions(partition_snapshot_test PRIVATE
                           VERSION_1_SNAPSHOT="${CMAKE_CURRENT_LIST_DIR}/version_1.snapshot")
