add_library(libprof_collector STATIC
  activity_recorder.cc buffer_store.cc clock.cc frame_store.cc host.cc log.cc own_thread.cc
  owned_file.cc process_trace.cc run_folder.cc setting_mistakes.cc site_table.cc
  thread_recorder.cc trace_file.cc watcher.cc)
# Header-only, so that the library needs neither's shared object.
target_include_directories(libprof_collector SYSTEM PRIVATE
  $<TARGET_PROPERTY:spdlog::spdlog_header_only,INTERFACE_INCLUDE_DIRECTORIES>)
target_compile_definitions(libprof_collector PRIVATE SPDLOG_FMT_EXTERNAL SPDLOG_NO_TLS)
target_link_libraries(libprof_collector PUBLIC libprof_proto PRIVATE fmt::fmt-header-only)
