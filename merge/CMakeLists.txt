find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(SQLite3 REQUIRED)
find_package(TBB REQUIRED)
find_package(ZLIB REQUIRED)
find_path(CEREAL_INCLUDE_DIR cereal/cereal.hpp REQUIRED)
find_path(OTF2_INCLUDE_DIR otf2/otf2.h)
find_library(OTF2_LIBRARY NAMES otf2 open-trace-format2)
find_path(LIBDW_INCLUDE_DIR elfutils/libdwfl.h REQUIRED)
find_library(LIBDW_LIBRARY dw REQUIRED)
find_library(LIBELF_LIBRARY elf REQUIRED)
find_path(CSV_INCLUDE_DIR csv.h REQUIRED)
find_library(CSV_LIBRARY csv REQUIRED)
find_path(UTF8PROC_INCLUDE_DIR utf8proc.h REQUIRED)
find_library(UTF8PROC_LIBRARY utf8proc REQUIRED)
find_path(IBERTY_INCLUDE_DIR libiberty/demangle.h REQUIRED)
find_library(IBERTY_LIBRARY iberty REQUIRED)
find_path(MINIZIP_INCLUDE_DIR minizip/zip.h REQUIRED)
find_library(MINIZIP_LIBRARY minizip REQUIRED)

# The report's page, as two strings. Its scripts run as one, in this order.
set(page_style "")
set(page_script "")
foreach(part style.css elements.js columns.js tables.js time_chart.js ranks.js communication.js
             steps.js flame.js threads.js memory.js source.js page.js)
  set(path ${CMAKE_CURRENT_SOURCE_DIR}/report/page/${part})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
  file(READ ${path} text)
  if(part MATCHES css$)
    string(APPEND page_style "${text}")
  else()
    string(APPEND page_script "${text}")
  endif()
endforeach()
file(CONFIGURE OUTPUT page_parts.cc @ONLY CONTENT [[
#include "merge/report/page_parts.h"
const char* libprof::PageStyle() { return R"page(@page_style@)page"; }
const char* libprof::PageScript() { return R"page(@page_script@)page"; }
]])

set(table ${PROJECT_SOURCE_DIR}/preload/mpi)
add_custom_command(
  OUTPUT function_table.cc
  COMMAND Python3::Interpreter -B ${table}/generate_meanings.py function_table.cc
  DEPENDS ${table}/generate_meanings.py ${table}/function_table.py ${table}/functions.table
  VERBATIM)

# Apart, so that a test of the collector need not build all the rest.
add_library(libprof_read STATIC
  ${CMAKE_CURRENT_BINARY_DIR}/function_table.cc
  base/csv.cc base/file.cc base/programs.cc base/scratch.cc base/stored_json.cc base/symbols.cc
  base/formatter.cc
  exec/executor.cc exec/mpi_processes.cc exec/sharding.cc model/catalog.cc model/run.cc
  model/communication_kernels.cc model/selection.cc model/tick_scale.cc model/torch_functions.cc
  model/tracks.cc read/activity_index.cc
  read/activity_reader.cc read/appendix.cc read/compilations.cc read/definitions.cc read/devices.cc
  read/frame_scanner.cc read/indexer.cc
  read/leftovers.cc read/limits.cc read/load_run.cc read/locate.cc read/members.cc
  read/process_message.cc read/processes.cc read/rank_index.cc read/segments.cc read/stack_reader.cc
  read/removed_traces.cc read/thread_reader.cc read/usage_file.cc read/worlds.cc)
target_include_directories(libprof_read SYSTEM
  PUBLIC ${CEREAL_INCLUDE_DIR} PRIVATE ${CSV_INCLUDE_DIR} ${IBERTY_INCLUDE_DIR})
target_link_libraries(libprof_read
  PUBLIC libprof_proto libprof_schemas fmt::fmt
  PRIVATE libprof_collector nlohmann_json::nlohmann_json TBB::tbb ${CSV_LIBRARY} ${IBERTY_LIBRARY} ${CMAKE_DL_LIBS})

add_library(libprof_analyse STATIC
  align/clocks.cc align/domains.cc align/evidence.cc align/exits.cc align/fit.cc align/links.cc
  align/repair.cc analyse/activities/activity_pass.cc analyse/activities/device_time.cc
  analyse/activities/gpu_waits.cc analyse/activities/host_time.cc analyse/activities/nccl_totals.cc
  analyse/activities/totals.cc analyse/activities/uneven_ranges.cc analyse/calls/call_totals.cc
  analyse/calls/last_seen.cc analyse/calls/masters.cc analyse/calls/object_leaks.cc
  analyse/calls/traffic.cc analyse/change.cc analyse/dependencies.cc analyse/findings/efficiency.cc
  analyse/findings/extra_time.cc analyse/findings/findings.cc analyse/findings/late_ranks.cc
  analyse/findings/general_waiting.cc analyse/findings/phase_findings.cc
  analyse/findings/section_times.cc analyse/findings/slow_ranks.cc
  analyse/findings/tables.cc analyse/findings/thread_findings.cc analyse/findings/thread_tables.cc
  analyse/flat_slices.cc analyse/gains/balancer.cc analyse/gains/graph.cc analyse/gains/predictor.cc
  analyse/gains/what_if.cc analyse/liveness.cc analyse/memory/allocations.cc
  analyse/memory/children.cc analyse/memory/pools.cc
  analyse/memory/device_memory.cc analyse/memory/gpus.cc analyse/memory/growth.cc
  analyse/memory/memory.cc analyse/memory/rank_memory.cc analyse/memory/series.cc
  analyse/memory/spans.cc analyse/mpi_time.cc analyse/pauses.cc
  analyse/profile.cc analyse/samples.cc
  analyse/schedule.cc analyse/scope.cc analyse/sections.cc analyse/status/collectives.cc
  analyse/status/findings.cc analyse/status/in_flight.cc analyse/status/mpi_state.cc
  analyse/status/nccl_waits.cc analyse/status/places.cc analyse/status/stacks.cc
  analyse/status/status.cc analyse/status/wait_graph.cc analyse/status/waits.cc
  analyse/steps/cutter.cc analyse/steps/pattern.cc analyse/steps/slow_steps.cc
  analyse/steps/step_ranges.cc analyse/steps/steps.cc analyse/threads/thread_pass.cc
  analyse/training/phases.cc analyse/training/uneven_functions.cc
  analyse/time_chart.cc analyse/waits/blame.cc analyse/waits/critical_path.cc
  analyse/waits/cursor.cc analyse/waits/group_replay.cc analyse/waits/mpi_waits.cc
  analyse/waits/replay.cc analyse/waits/sleeping_polls.cc api/cache.cc api/passes.cc api/scoping.cc
  api/session.cc match/coverage.cc match/launches.cc match/matcher.cc match/nccl_graphs.cc
  match/graph_captures.cc
  match/nccl_matcher.cc match/numbered_ends.cc match/peers.cc match/poll_loop.cc match/rank_sweep.cc
  match/receive_order.cc match/sweep.cc symbols/binary.cc symbols/jit_map.cc symbols/keep_names.cc
  symbols/name_file.cc symbols/sampled_frames.cc symbols/source.cc symbols/source_names.cc)
target_include_directories(libprof_analyse SYSTEM PUBLIC ${LIBDW_INCLUDE_DIR})
target_link_libraries(libprof_analyse
  PUBLIC libprof_read PRIVATE nlohmann_json::nlohmann_json ${LIBDW_LIBRARY})

add_library(libprof_report STATIC
  ${CMAKE_CURRENT_BINARY_DIR}/page_parts.cc
  history/choose.cc history/comparison.cc history/jhp_csv.cc history/make_record.cc
  history/metric.cc history/scaling.cc history/store.cc history/timings.cc
  history/views/calibrax_export.cc history/views/comparison_view.cc history/views/document.cc
  history/views/jhp_export.cc history/views/runs_view.cc history/views/scaling_plot.cc
  history/views/scaling_view.cc history/views/trend_view.cc report/activity_json.cc
  report/activity_text.cc report/advice.cc report/analysis_json.cc report/analysis_text.cc
  report/chart.cc report/diagnostics.cc report/event_list.cc report/finding_formatter.cc
  report/gpu_formatter.cc report/hot_source.cc report/memory_bundle.cc report/memory_formatter.cc
  report/memory_json.cc report/memory_plot.cc report/memory_text.cc report/overview.cc
  report/report_html.cc report/report_json.cc report/report_text.cc report/status_formatter.cc
  report/status_json.cc report/status_stacks.cc report/status_text.cc report/text_table.cc
  report/thread_json.cc report/thread_text.cc report/thread_formatter.cc report/training.cc
  report/what_if.cc)
target_include_directories(libprof_report SYSTEM PRIVATE ${MINIZIP_INCLUDE_DIR} ${UTF8PROC_INCLUDE_DIR})
target_link_libraries(libprof_report
  PUBLIC libprof_analyse
  PRIVATE nlohmann_json::nlohmann_json ${MINIZIP_LIBRARY} ${UTF8PROC_LIBRARY} ZLIB::ZLIB)

add_library(libprof_timeline STATIC
  export/column_stream.cc export/sqlite.cc export/table_list.cc export/tables.cc
  timeline/activity_writer.cc timeline/analysis_writer.cc timeline/arrows.cc
  timeline/call_writer.cc timeline/file_writer.cc timeline/foreign_profile.cc
  timeline/op_name.cc timeline/torch_copier.cc timeline/torch_trace.cc
  timeline/memory_writer.cc timeline/perfetto.cc timeline/profile_copier.cc timeline/rank_writer.cc
  timeline/rows.cc timeline/sink.cc timeline/thread_writer.cc timeline/timeline.cc
  timeline/step_breakdown.cc timeline/xplane_writer.cc timeline/xprof.cc timeline/xprof_folder.cc
  timeline/xprof_overview.cc)
target_link_libraries(libprof_timeline PUBLIC libprof_report PRIVATE SQLite::SQLite3)
target_link_libraries(libprof_timeline PRIVATE nlohmann_json::nlohmann_json ZLIB::ZLIB)
add_library(libprof_no_otf2 OBJECT EXCLUDE_FROM_ALL export/no_otf2.cc)
target_link_libraries(libprof_no_otf2 PRIVATE libprof_report)
if(OTF2_INCLUDE_DIR AND OTF2_LIBRARY)
  target_sources(libprof_timeline PRIVATE export/otf2.cc export/otf2_activities.cc export/otf2_archive.cc)
  target_include_directories(libprof_timeline SYSTEM PRIVATE ${OTF2_INCLUDE_DIR})
  target_link_libraries(libprof_timeline PRIVATE ${OTF2_LIBRARY})
else()
  message(WARNING "libotf2 was not found, so `prof merge --format otf2` is left out.")
  target_link_libraries(libprof_timeline PRIVATE libprof_no_otf2)
endif()

add_executable(prof
  cli/archive.cc cli/child.cc cli/command_monitor.cc cli/compare_command.cc cli/console.cc
  cli/doctor_command.cc cli/history_arguments.cc cli/linkage.cc cli/main.cc cli/manual.cc
  cli/memory_command.cc cli/merge_command.cc cli/open_run.cc cli/python_commands.cc
  cli/read_arguments.cc cli/report_command.cc cli/run_arguments.cc cli/run_command.cc cli/runs_command.cc
  cli/scaling_command.cc cli/scenario_arguments.cc cli/status_command.cc cli/trace_watch.cc
  cli/view_command.cc cli/whatif_command.cc
  doctor/child.cc doctor/inventory.cc doctor/self_test.cc doctor/workload.cc
  history/prune.cc history/run_files.cc history/views/prune_view.cc)
target_link_libraries(prof PRIVATE
  libprof_timeline libprof_collector CLI11::CLI11 ${LIBELF_LIBRARY} ${CMAKE_DL_LIBS})

foreach(target libprof_read libprof_analyse libprof_report libprof_timeline prof)
  compile_by_folder(${target})
endforeach()
# No command spends its time in the last two, and their templates are slow to optimise.
foreach(target libprof_read libprof_analyse libprof_timeline)
  target_compile_options(${target} PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O2>)
endforeach()
foreach(target libprof_report prof)
  target_compile_options(${target} PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O1>)
endforeach()
