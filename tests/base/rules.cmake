target_compile_definitions(base_reference_test PRIVATE SETTINGS_PAGE="${PROJECT_SOURCE_DIR}/docs/settings.md")
