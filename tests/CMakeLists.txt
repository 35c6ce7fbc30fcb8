pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

file(GLOB support CONFIGURE_DEPENDS support/*.c)
add_library(test_support STATIC ${support})
target_include_directories(test_support PUBLIC .)
target_link_libraries(test_support PUBLIC windrow_internal PkgConfig::CMOCKA)

# For the programs that use support/allocations.h.
add_library(failing_allocations INTERFACE)
target_link_options(failing_allocations INTERFACE
                    LINKER:--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=strdup,--wrap=strndup)

# Each FOLDER/NAME_test.c is the program FOLDER_NAME_test, labelled FOLDER.
file(GLOB suites CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */*_test.c)
foreach(suite ${suites})
  get_filename_component(folder ${suite} DIRECTORY)
  get_filename_component(name ${suite} NAME_WE)
  add_executable(${folder}_${name} ${suite})
  target_link_libraries(${folder}_${name} PRIVATE test_support)
  add_test(NAME ${folder}_${name} COMMAND ${folder}_${name})
  set_tests_properties(${folder}_${name} PROPERTIES LABELS ${folder} TIMEOUT 180)
endforeach()

# A folder whose programs need more brings its own rules.
file(GLOB folder_rules CONFIGURE_DEPENDS */*.cmake)
foreach(rules ${folder_rules})
  include(${rules})
endforeach()
