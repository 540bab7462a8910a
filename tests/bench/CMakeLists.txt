add_executable(range_cost range_cost.c)
target_link_libraries(range_cost PRIVATE cuda_headers)

add_executable(simulate simulate.cc)
target_link_libraries(simulate PRIVATE libprof_collector)

add_executable(decode decode.cc)
target_link_libraries(decode PRIVATE libprof_read)
