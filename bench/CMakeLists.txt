add_executable(make_trace EXCLUDE_FROM_ALL make_trace.cpp)
target_link_libraries(make_trace PRIVATE warpline_launcher)
set(benchmarks make_trace)

find_package(benchmark QUIET)
if(benchmark_FOUND)
  add_executable(recorder_benchmark EXCLUDE_FROM_ALL recorder_benchmark.cpp)
  target_link_libraries(recorder_benchmark PRIVATE warpline_writer benchmark::benchmark_main)
  list(APPEND benchmarks recorder_benchmark)
endif()

set_target_properties(${benchmarks} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench)
add_custom_target(benchmarks DEPENDS warpline ${benchmarks})
