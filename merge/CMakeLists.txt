find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

add_library(libprof_merge STATIC
  base/file.cc base/words.cc
  read/activity_index.cc read/activity_reader.cc read/catalog.cc read/devices.cc
  read/foreign_profile.cc read/frame_scanner.cc read/indexer.cc read/leftovers.cc read/limits.cc
  read/locate.cc read/members.cc read/process_message.cc read/processes.cc read/rank_index.cc
  read/run.cc read/segments.cc read/thread_reader.cc read/tick_scale.cc read/worlds.cc
  align/bounds.cc align/clocks.cc align/domains.cc align/exits.cc align/fit.cc align/links.cc
  align/repair.cc
  match/launches.cc match/matcher.cc match/nccl_log.cc match/nccl_matcher.cc
  match/receive_order.cc match/sweep.cc
  analyse/activity_summary.cc analyse/device_time.cc analyse/host_time.cc analyse/nccl_summary.cc
  analyse/last_seen.cc analyse/life.cc analyse/summary.cc
  analyse/status/collectives.cc analyse/status/findings.cc analyse/status/functions.cc
  analyse/status/in_flight.cc analyse/status/ledger.cc analyse/status/nccl_waits.cc
  analyse/status/places.cc analyse/status/status.cc analyse/status/wait_graph.cc
  analyse/status/waits.cc
  write/activity_json.cc write/activity_painter.cc write/activity_text.cc write/event_painter.cc
  write/flow_table.cc write/gpu_words.cc write/profile_copier.cc write/report_json.cc
  write/report_text.cc write/rows.cc write/selection.cc write/status_json.cc write/status_text.cc
  write/status_words.cc write/text_table.cc write/timeline.cc write/xspace_writer.cc)
target_link_libraries(libprof_merge
  PUBLIC libprof_proto libprof_schemas fmt::fmt
  PRIVATE nlohmann_json::nlohmann_json)

add_executable(prof
  cli/child.cc cli/console.cc cli/linkage.cc cli/main.cc cli/programs.cc
  cli/read_commands.cc cli/run_command.cc cli/status_command.cc cli/trace_watch.cc
  cli/view_command.cc
  cli/doctor_command.cc doctor/child.cc doctor/inventory.cc doctor/self_test.cc doctor/workload.cc)
target_link_libraries(prof PRIVATE libprof_merge CLI11::CLI11 ${CMAKE_DL_LIBS})
