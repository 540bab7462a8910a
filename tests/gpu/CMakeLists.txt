# The doubles go to build/tests/gpu under the real libraries' names, and CUDA 12's CUPTI to
# build/tests/gpu/12. scripts/test finds or installs the toolkits.
add_compile_options(-O1)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
find_package(nlohmann_json REQUIRED)

function(add_double target name version)
  add_library(${target} SHARED ${ARGN})
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME ${name} SOVERSION ${version} CXX_VISIBILITY_PRESET default)
endfunction()

add_double(driver_double cuda 1 driver_double.cc driver_memory_double.cc)
target_link_libraries(driver_double PRIVATE cuda_headers ${CMAKE_DL_LIBS})

# Writes the names of CUPTI's ids, from its headers, where that double finds them.
function(name_calls target headers)
  set(folder ${CMAKE_CURRENT_BINARY_DIR}/names/${target})
  foreach(api driver runtime)
    set(pattern "^ *CUPTI_[A-Z]+_TRACE_CBID_(_*cu[A-Za-z0-9_]+) *= *([0-9]+),.*")
    file(STRINGS ${headers}/cupti_${api}_cbid.h lines REGEX ${pattern})
    list(TRANSFORM lines REPLACE ${pattern} "{\\2, \"\\1\"},")
    list(JOIN lines "\n" text)
    file(CONFIGURE OUTPUT ${folder}/${api}_names.inc CONTENT "${text}")
  endforeach()
  target_include_directories(${target} PRIVATE ${folder})
endfunction()

add_double(cupti_double cupti 13 cupti_double.cc)
name_calls(cupti_double ${cuda_13}/include)
target_compile_definitions(cupti_double PRIVATE REAL_CUPTI="${cuda_13}/lib64/libcupti.so.13")
target_link_libraries(cupti_double PRIVATE driver_double cuda_headers)

add_double(cupti_12_double cupti 12 cupti_double.cc)
name_calls(cupti_12_double ${nvidia_wheels}/cuda_cupti/include)
set_target_properties(cupti_12_double PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/12 EXPORT_COMPILE_COMMANDS OFF)
target_compile_definitions(cupti_12_double PRIVATE
  REAL_CUPTI="${nvidia_wheels}/cuda_cupti/lib/libcupti.so.12")
target_link_libraries(cupti_12_double PRIVATE driver_double cuda_12_headers)

# In a folder of its own, so that a test can do without it.
add_double(nvml_double nvidia-ml 1 nvml_double.cc)
set_target_properties(nvml_double PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/nvml)
target_link_libraries(nvml_double PRIVATE driver_double cuda_headers)

add_double(nccl_double nccl 2 nccl_double.cc)
target_link_libraries(nccl_double PRIVATE driver_double cuda_headers)

add_double(c10_double c10 2 c10_double.cc)
add_double(c10_cuda_double c10_cuda 2 c10_cuda_double.cc)
target_link_libraries(c10_cuda_double PRIVATE c10_double driver_double cuda_headers)

add_library(framework MODULE framework_double.cc)
target_link_libraries(framework PRIVATE cupti_double driver_double cuda_headers)
add_library(xla_cuda_plugin MODULE framework_double.cc)
set_target_properties(xla_cuda_plugin PROPERTIES PREFIX "")
target_compile_definitions(xla_cuda_plugin PRIVATE BY_DLSYM CUPTI_DOUBLE="$<TARGET_FILE:cupti_double>")
target_link_libraries(xla_cuda_plugin PRIVATE driver_double cuda_headers)

foreach(program replay replay_capture flood)
  add_executable(${program} ${program}.cc)
  target_link_libraries(${program} PRIVATE
    driver_double cuda_headers nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
  set_target_properties(${program} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
endforeach()

if(mpich IN_LIST test_mpis)
  add_subdirectory(kit)
endif()

unset(CMAKE_CXX_COMPILER_LAUNCHER)  # Their lines must name this checkout.
foreach(mpi IN LISTS test_mpis)
  add_executable(scenarios_${mpi} scenarios.cc)
  target_link_libraries(scenarios_${mpi} PRIVATE driver_double nccl_double cuda_headers mpi_${mpi} yielding)
  # Lines, and a frame for each function.
  target_compile_options(scenarios_${mpi} PRIVATE -g -O0)
  set_target_properties(scenarios_${mpi} PROPERTIES
    OUTPUT_NAME gpu RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/${mpi})
endforeach()
