pkg_check_modules(HIREDIS IMPORTED_TARGET hiredis)
if(NOT HIREDIS_FOUND OR NOT JANSSON_FOUND)
  message(STATUS "hiredis or jansson was not found, so windrow-sidekiq is left out")
  return()
endif()

add_program(sidekiq program_common PkgConfig::HIREDIS PkgConfig::JANSSON PkgConfig::WINDROW_CORE Threads::Threads)
target_include_directories(windrow-sidekiq SYSTEM PRIVATE ${XXHASH_INCLUDE_DIRS})
windrow_add_proto(windrow-sidekiq ${CMAKE_CURRENT_LIST_DIR}/job.proto)

# Each NAME.EXTENSION becomes NAME.EXTENSION.inc: its bytes and a NUL, for an array's initialiser.
foreach(name push.lua note.lua schema.sql)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/${name})
  file(READ ${CMAKE_CURRENT_LIST_DIR}/${name} bytes HEX)
  string(REGEX REPLACE "(..)" "0x\\1," bytes ${bytes})
  file(CONFIGURE OUTPUT generated/windrow-sidekiq/${name}.inc CONTENT "${bytes}0\n")
endforeach()
