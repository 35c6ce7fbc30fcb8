# This folder is a project of its own: copy it to start yours. It uses an installed windrow, or with
# -DWINDROW_GIT=URL builds its own.
cmake_minimum_required(VERSION 4.4)
project(minimal C)

if(WINDROW_GIT)
  include(FetchContent)
  FetchContent_Declare(windrow GIT_REPOSITORY ${WINDROW_GIT} GIT_TAG main)
  FetchContent_MakeAvailable(windrow)
else()
  find_package(windrow 0.1 REQUIRED)
endif()
find_package(PkgConfig REQUIRED)
pkg_check_modules(PROTOBUF_C REQUIRED IMPORTED_TARGET libprotobuf-c)

add_executable(windrow-minimal main.c)
windrow_add_proto(windrow-minimal request.proto)
target_link_libraries(windrow-minimal PRIVATE windrow::windrow PkgConfig::PROTOBUF_C)
