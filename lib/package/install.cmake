if(NOT WINDROW_INSTALL)
  return()
endif()
include(CMakePackageConfigHelpers)

set(here ${CMAKE_CURRENT_LIST_DIR})
set(cmake_folder ${CMAKE_INSTALL_LIBDIR}/cmake/windrow)

# A set of targets to a file, since only those who link statically need the dependencies' headers.
function(install_library target set)
  install(TARGETS ${target} EXPORT ${set} INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  get_target_property(type ${target} TYPE)
  # Only the compiler that wrote LTO code can read it.
  if(WINDROW_LTO AND type STREQUAL STATIC_LIBRARY)
    install(CODE "
      cmake_path(APPEND CMAKE_INSTALL_PREFIX ${CMAKE_INSTALL_LIBDIR} $<TARGET_FILE_NAME:${target}> OUTPUT_VARIABLE file)
      execute_process(COMMAND ${CMAKE_OBJCOPY} -R .gnu.lto_* -R .gnu.debuglto_* \"\$ENV{DESTDIR}\${file}\"
                      COMMAND_ERROR_IS_FATAL ANY)")
  endif()
endfunction()

# Paths are relative to the file, so that an installed tree can move.
function(install_pkg_config name requires private_requires private_libraries)
  set(folder ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig)
  file(RELATIVE_PATH to_include ${folder} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
  file(RELATIVE_PATH to_data ${folder} ${CMAKE_INSTALL_FULL_DATADIR})
  string(REPLACE ";" ", " private_requires "${private_requires}")
  string(REPLACE ">=" " >= " private_requires "${private_requires}")
  configure_file(${here}/library.pc.in ${name}.pc @ONLY)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()

install_library(windrow windrow-shared)
install_library(windrow_static windrow-static)
install_pkg_config(windrow "" "${core_modules}" "-pthread -lm")
if(TARGET windrow_json)
  set_target_properties(windrow_json PROPERTIES INSTALL_RPATH $ORIGIN)
  install_library(windrow_json windrow-shared)
  install_library(windrow_json_static windrow-json-static)
  install_pkg_config(windrow-json windrow "" "-lsimdjson -lstdc++")
  install(EXPORT windrow-json-static NAMESPACE windrow:: DESTINATION ${cmake_folder})
endif()
install(EXPORT windrow-shared NAMESPACE windrow:: DESTINATION ${cmake_folder})
install(EXPORT windrow-static NAMESPACE windrow:: DESTINATION ${cmake_folder})

configure_file(${here}/cmake/windrow-config.cmake.in windrow-config.cmake @ONLY)
write_basic_package_version_file(windrow-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/windrow-config.cmake
              ${CMAKE_CURRENT_BINARY_DIR}/windrow-config-version.cmake ${here}/cmake/windrow-proto.cmake
        DESTINATION ${cmake_folder})

install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/windrow TYPE INCLUDE)
install(FILES codec/metrics.proto DESTINATION ${CMAKE_INSTALL_DATADIR}/windrow/proto)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs TYPE DOC)
install(FILES ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/CHANGELOG.md TYPE DOC)
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE TYPE DOC RENAME copyright)

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The windrow developers" CACHE STRING "The Debian package's maintainer")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION database)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION "The C library, its headers, and the programs built on it.")
# What windrow.pc asks for.
set(CPACK_DEBIAN_PACKAGE_DEPENDS "librdkafka-dev (>= 2.0.2), libpq-dev, libprotobuf-c-dev, libssl-dev (>= 3)")
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "protobuf-c-compiler, pkg-config")
if(PROJECT_IS_TOP_LEVEL)
  include(CPack)
endif()
