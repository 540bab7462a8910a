# Each program is built once for each MPI, as build/tests/<mpi>/<name>.
unset(CMAKE_CXX_COMPILER_LAUNCHER)  # Their lines must name this checkout.
add_library(yielding OBJECT yielding.c)
foreach(mpi IN LISTS test_mpis)
  foreach(source halo.c messages.c collectives.c threads.c faults.c whole_api.c mpi4.c spawn.c
                 ranges.c kills.c hangs.c delays.c sampled.c memory.c solver.c requests.c disk.c
                 causes.c own_runtime.cc unwinding.cc)
    get_filename_component(name ${source} NAME_WE)
    add_executable(${name}_${mpi} ${source})
    list(APPEND targets_${mpi} ${name}_${mpi})
    set_target_properties(${name}_${mpi} PROPERTIES OUTPUT_NAME ${name})
  endforeach()
  foreach(target IN LISTS targets_${mpi})
    target_link_libraries(${target} PRIVATE yielding)
  endforeach()
  target_link_libraries(own_runtime_${mpi} PRIVATE protobuf::libprotobuf)
  set_target_properties(kills_${mpi} PROPERTIES ENABLE_EXPORTS ON)
  foreach(name ranges delays solver)
    target_link_libraries(${name}_${mpi} PRIVATE cuda_headers)
  endforeach()

  add_library(halo_plugin_${mpi} MODULE halo.c)
  set_target_properties(halo_plugin_${mpi} PROPERTIES OUTPUT_NAME halo)

  foreach(target IN LISTS targets_${mpi} ITEMS halo_plugin_${mpi})
    target_link_libraries(${target} PRIVATE mpi_${mpi} Threads::Threads)
    # Lines, and a site of its own for each call in the source.
    target_compile_options(${target} PRIVATE -g -O0)
    set_target_properties(${target} PROPERTIES
      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/${mpi}
      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/${mpi})
  endforeach()
endforeach()

add_executable(plugin_host plugin_host.c)
add_executable(deny deny.c)
set_target_properties(plugin_host deny PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
