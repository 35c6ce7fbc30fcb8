set_tests_properties(kafka_source_test PROPERTIES SKIP_RETURN_CODE 77) # without a broker
