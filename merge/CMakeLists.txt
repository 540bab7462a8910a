find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

add_library(libprof_merge STATIC
  base/file.cc base/words.cc
  read/catalog.cc read/frame_scanner.cc read/leftovers.cc read/locate.cc read/rank_index.cc
  read/run.cc read/thread_reader.cc read/tick_scale.cc read/worlds.cc
  align/bounds.cc align/clocks.cc align/domains.cc align/exits.cc align/fit.cc align/links.cc
  align/repair.cc
  match/matcher.cc match/receive_order.cc match/sweep.cc
  analyse/summary.cc
  write/event_painter.cc write/flow_table.cc write/report_json.cc write/report_text.cc
  write/selection.cc write/text_table.cc write/timeline.cc write/xspace_writer.cc)
target_link_libraries(libprof_merge
  PUBLIC libprof_proto libprof_schemas fmt::fmt
  PRIVATE nlohmann_json::nlohmann_json)

add_executable(prof
  cli/child.cc cli/console.cc cli/linkage.cc cli/main.cc cli/programs.cc
  cli/read_commands.cc cli/run_command.cc cli/trace_watch.cc cli/view_command.cc)
target_link_libraries(prof PRIVATE libprof_merge CLI11::CLI11)
