# Every preset compiles the target, so that it cannot rot. Only `fuzz` links it.
add_library(read_run OBJECT read_run.cc)
target_link_libraries(read_run PUBLIC libprof_timeline)

if(LIBPROF_SANITIZERS MATCHES "fuzzer")
  add_executable(fuzz_read_run)
  target_link_libraries(fuzz_read_run PRIVATE read_run)
  target_link_options(fuzz_read_run PRIVATE -fsanitize=fuzzer)
endif()
