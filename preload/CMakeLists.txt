set(generated ${CMAKE_CURRENT_BINARY_DIR})
add_custom_command(
  OUTPUT ${generated}/wrappers.cc ${generated}/fortran_entries.cc ${generated}/exports.map
  COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/mpi/generate_wrappers.py ${generated}
  DEPENDS mpi/generate_wrappers.py mpi/function_table.py mpi/functions.table
  VERBATIM)

foreach(script python/common jax/jax_hooks torch/torch_hooks)
  set(path ${CMAKE_CURRENT_SOURCE_DIR}/${script}.py)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
  get_filename_component(variable ${script} NAME)
  file(READ ${path} ${variable})
endforeach()
file(CONFIGURE OUTPUT scripts.cc @ONLY CONTENT [[
#include "preload/python/scripts.h"
const char* const libprof::python::kCommonScript = R"script(@common@)script";
const char* const libprof::python::kJaxScript = R"script(@jax_hooks@)script";
const char* const libprof::python::kTorchScript = R"script(@torch_hooks@)script";
]])

# Vector moves that span fresh scalar stores stall, and the hot path is made of those.
add_compile_options($<$<NOT:$<CONFIG:Debug>>:-O2> -fno-tree-vectorize -fno-tree-slp-vectorize)

# What needs no wrapper, and so can be tested apart.
add_library(libprof_preload STATIC
  imports.cc modules.cc cuda/buffer_queue.cc launch/hydra.cc launch/mvapich.cc launch/open_mpi.cc
  launch/exclusion.cc launch/slurm.cc launch/variables.cc mpi/communicator.cc
  mpi/communicator_table.cc
  mpi/library.cc mpi/open_requests.cc mpi/request_table.cc mpi/symbols.cc mpi/type_sizes.cc
  mpi/worlds.cc sampling/frame_rules.cc sampling/unwinder.cc)
target_include_directories(libprof_preload SYSTEM PRIVATE ${DWARF_INCLUDE_DIR})
target_link_libraries(libprof_preload PUBLIC libprof_collector ${CMAKE_DL_LIBS})

add_library(libprof SHARED
  frameworks.cc launcher.cc late_hooks.cc launch/identity.cc process.cc python_fork.cc ranges.cc
  pool_counters.cc sanitizers.cc thread_recorder.cc unload.cc
  jax/session.cc python/interpreter.cc ${generated}/scripts.cc
  torch/backends.cc torch/communication.cc torch/library.cc torch/lines.cc torch/phases.cc
  torch/scopes.cc torch/session.cc torch/unwinding.cc torch/waits.cc
  cuda/allocation_calls.cc cuda/buffer_reader.cc cuda/call_table.cc cuda/cupti_clock.cc
  cuda/cupti_library.cc cuda/driver.cc cuda/framework_profiler.cc cuda/frameworks.cc
  cuda/gpu_monitor.cc cuda/record_switch.cc cuda/record_translator.cc cuda/session.cc
  cuda/stream_progress.cc cuda/subscriber.cc cuda/tracer.cc cuda/virtual_memory.cc
  nccl/communicators.cc nccl/plugin.cc nccl/ranges.cc
  nvtx/injection.cc nvtx/ranges.cc nvtx/registry.cc
  torch/allocator.cc
  script/entry_points.cc script/peak_meter.cc
  openmp/gomp.cc openmp/ompt.cc openmp/team.cc
  sampling/io_marks.cc sampling/observer.cc sampling/perf_probe.cc sampling/python_stacks.cc
  sampling/sample_writer.cc sampling/sampler.cc sampling/stacks.cc sampling/task_files.cc
  sampling/timer_probe.cc
  ${generated}/wrappers.cc ${generated}/fortran_entries.cc
  mpi/channel_cache.cc mpi/fortran.cc mpi/hooks.cc mpi/ignored_statuses.cc mpi/intercept.cc
  mpi/mpi_thread.cc mpi/mpi_thread_requests.cc mpi/next.cc mpi/other_mpis.cc
  mpi/progress_sources.cc mpi/python.cc mpi/session.cc mpi/site_finder.cc
  mpi/probes/access.cc mpi/probes/collective.cc mpi/probes/completion.cc mpi/probes/matched.cc
  mpi/probes/object_life.cc mpi/probes/persistent.cc mpi/probes/plain.cc
  mpi/probes/point_to_point.cc)
# They have calls that must be tail calls, also in a debug build.
set_source_files_properties(cuda/frameworks.cc python/interpreter.cc PROPERTIES COMPILE_OPTIONS -O2)
# The table lists a probe's arguments flat, whatever its base classes.
set_source_files_properties(${generated}/wrappers.cc PROPERTIES COMPILE_OPTIONS -Wno-missing-braces)
set_target_properties(libprof PROPERTIES OUTPUT_NAME prof LINK_DEPENDS ${generated}/exports.map)
target_link_libraries(libprof PRIVATE libprof_preload)
target_link_options(libprof PRIVATE LINKER:--version-script=${generated}/exports.map)

# What `libprof.region` loads where there is no preload. It traces nothing.
add_library(libprof_peaks MODULE script/peak_meter.cc imports.cc modules.cc python_fork.cc
  ../collector/fork_gate.cc ../collector/kernel_file.cc ../collector/own_thread.cc
  ../collector/proc_stat.cc)
set_target_properties(libprof_peaks PROPERTIES OUTPUT_NAME prof-peaks)
target_link_libraries(libprof_peaks PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(libprof_peaks PRIVATE LINKER:--exclude-libs,ALL)

foreach(target libprof libprof_peaks)
  target_link_options(${target} PRIVATE LINKER:--gc-sections LINKER:--as-needed LINKER:-z,nodelete)
  # The sanitizers' runtime needs the shared C++ library.
  if(NOT LIBPROF_SANITIZERS)
    target_link_options(${target} PRIVATE -static-libstdc++ -static-libgcc LINKER:-z,defs)
  endif()
endforeach()
compile_by_folder(libprof_preload)
compile_by_folder(libprof)
