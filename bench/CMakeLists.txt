find_library(MIMALLOC mimalloc REQUIRED)

add_library(bench_support STATIC programs/support.c programs/workload.c)
target_link_libraries(bench_support PUBLIC windrow_internal)
add_dependencies(bench_support windrow_objects) # for the generated metrics.pb-c.h

# On the allocator of windrow-aggregate, which the linker would drop since nothing calls it by name.
function(add_bench_program name)
  string(REPLACE - _ file ${name})
  add_executable(bench-${name} programs/${file}.c)
  target_link_libraries(bench-${name} PRIVATE -Wl,--push-state,--no-as-needed ${MIMALLOC} -Wl,--pop-state
                                              bench_support ${ARGN})
endfunction()

add_bench_program(bare-consumer)
add_bench_program(generate)
add_bench_program(live)
add_bench_program(micro windrow_json_static)
add_bench_program(producer)
add_bench_program(store)

file(GLOB program_rules CONFIGURE_DEPENDS programs/*.cmake)
foreach(rules ${program_rules})
  include(${rules})
endforeach()
