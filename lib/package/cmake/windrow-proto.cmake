# Compiles a .proto into `target`, whose sources can then include "NAME.pb-c.h".
function(windrow_add_proto target proto)
  find_program(PROTOC_C protoc-c REQUIRED)
  get_filename_component(proto ${proto} ABSOLUTE)
  get_filename_component(folder ${proto} DIRECTORY)
  get_filename_component(name ${proto} NAME_WE)
  set(out ${CMAKE_CURRENT_BINARY_DIR}/generated/${target})
  file(MAKE_DIRECTORY ${out})
  add_custom_command(
    OUTPUT ${out}/${name}.pb-c.c ${out}/${name}.pb-c.h
    COMMAND ${PROTOC_C} --c_out=${out} -I${folder} ${proto}
    DEPENDS ${proto})
  target_sources(${target} PRIVATE ${out}/${name}.pb-c.c ${out}/${name}.pb-c.h)
  target_include_directories(${target} SYSTEM PUBLIC ${out})
endfunction()
