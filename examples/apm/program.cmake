add_program(apm program_common)
windrow_add_proto(windrow-apm ${CMAKE_CURRENT_LIST_DIR}/apm.proto)
windrow_add_proto(windrow-apm ${CMAKE_CURRENT_LIST_DIR}/../sidekiq/job.proto)

# Embeds the SQL, and a hash by which a start can tell that the database already has it.
set(apm_sql "")
foreach(file tables.sql judge.sql)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/${file})
  file(READ ${CMAKE_CURRENT_LIST_DIR}/${file} bytes HEX)
  string(APPEND apm_sql ${bytes})
endforeach()
string(SHA1 apm_sql_hash ${apm_sql})
string(REGEX REPLACE "(..)" "\\\\x\\1" apm_sql ${apm_sql})
file(CONFIGURE OUTPUT generated/windrow-apm/embedded_sql.h @ONLY
     CONTENT "#define EMBEDDED_SQL \"@apm_sql@\"\n#define EMBEDDED_SQL_HASH \"@apm_sql_hash@\"\n")
