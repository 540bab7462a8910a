add_library(libprof_collector STATIC
  activity_recorder.cc appendix_writer.cc buffer_store.cc call_path.cc call_recorder.cc
  call_recorder_polls.cc call_recorder_shapes.cc children_reader.cc clock.cc descendants.cc
  disk_budget.cc file_system.cc fork_gate.cc frame_store.cc host.cc kernel_file.cc local_buffers.cc
  log.cc memory_group.cc module_table.cc monitor.cc outside_record.cc overhead_meter.cc
  own_thread.cc owned_file.cc pool_table.cc proc_stat.cc process_trace.cc process_usage.cc
  provenance.cc python_frames.cc reading_filter.cc run_folder.cc setting_mistakes.cc site_table.cc
  stack_texts.cc stoppable_thread.cc task_file.cc trace_file.cc watcher.cc)
# Headers only, so that the library needs no shared object of theirs.
target_include_directories(libprof_collector SYSTEM PRIVATE
  $<TARGET_PROPERTY:spdlog::spdlog_header_only,INTERFACE_INCLUDE_DIRECTORIES>)
target_compile_definitions(libprof_collector PRIVATE SPDLOG_FMT_EXTERNAL SPDLOG_NO_TLS)
target_link_libraries(libprof_collector PUBLIC libprof_proto Threads::Threads ${CMAKE_DL_LIBS}
  PRIVATE fmt::fmt-header-only)
compile_by_folder(libprof_collector)
