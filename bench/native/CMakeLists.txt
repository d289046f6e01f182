find_package(benchmark REQUIRED)

add_library(bench_harness OBJECT harness.cpp cases.cpp)
target_link_libraries(bench_harness PUBLIC engine benchmark::benchmark)

add_custom_target(benchmarks)
foreach(topic counting recursive solving queries em)
  add_executable(bench_${topic} ${topic}.cpp)
  target_link_libraries(bench_${topic} PRIVATE bench_harness)
  add_dependencies(benchmarks bench_${topic})
endforeach()
