add_executable(unit_tests
  collector/frame_store_test.cc collector/monitor_test.cc collector/polls_test.cc
  collector/round_trip_test.cc collector/run_folder_test.cc
  merge/activities_test.cc merge/clocks_test.cc merge/matching_test.cc merge/numbered_ends_test.cc
  merge/file_test.cc merge/limits_test.cc merge/steps_test.cc merge/wait_graph_test.cc merge/waits_test.cc
  merge/findings_test.cc merge/sharing_test.cc merge/history_test.cc merge/memory_test.cc merge/symbols_test.cc merge/formatter_test.cc
  preload/buffer_queue_test.cc preload/gpu_abi_test.cc preload/launch_test.cc preload/request_table_test.cc
  preload/sampling_test.cc proto/encoding_test.cc proto/secrets_test.cc proto/text_test.cc proto/values_test.cc)
target_link_libraries(unit_tests PRIVATE
  libprof_timeline libprof_preload GTest::gmock GTest::gtest_main rapidcheck cuda_headers)
compile_by_folder(unit_tests)
target_compile_options(unit_tests PRIVATE -O0)
include(GoogleTest)
gtest_discover_tests(unit_tests DISCOVERY_MODE PRE_TEST PROPERTIES ENVIRONMENT RC_PARAMS=seed=1)

# Apart, since it is all that the thread sanitizer's build needs.
add_executable(concurrency_test collector/concurrency_test.cc collector/stoppable_thread_test.cc
  preload/concurrent_requests_test.cc preload/imports_test.cc)
target_link_libraries(concurrency_test PRIVATE libprof_preload libprof_read GTest::gtest_main)
add_test(NAME Concurrency COMMAND concurrency_test)

# These start MPI, whose leaks are not ours to find.
if(NOT LIBPROF_SANITIZERS)
  foreach(mpi IN LISTS test_mpis)
    add_executable(abi_test_${mpi} preload/abi_test.cc)
    target_link_libraries(abi_test_${mpi} PRIVATE libprof_preload GTest::gtest_main mpi_${mpi})
    add_test(NAME Abi.${mpi} COMMAND abi_test_${mpi})
    set_tests_properties(Abi.${mpi} PROPERTIES ENVIRONMENT
      "OMPI_ALLOW_RUN_AS_ROOT=1;OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1;OMPI_MCA_btl=self;UCX_TLS=self,sm")
  endforeach()
endif()
