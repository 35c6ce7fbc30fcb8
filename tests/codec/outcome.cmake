foreach(suite statsd statsd_model metrics)
  target_sources(codec_${suite}_test PRIVATE ${CMAKE_CURRENT_LIST_DIR}/outcome.c)
endforeach()
