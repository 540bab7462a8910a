# What is installed, and CPack's tarball and .deb. prof finds the library at ../lib from itself, so
# an installation may be moved.

set_target_properties(prof PROPERTIES INSTALL_RPATH "$ORIGIN/../lib/libprof")
# Unlike a RUNPATH, an RPATH also serves the bundled libraries' own needs.
target_link_options(prof PRIVATE LINKER:--disable-new-dtags)
install(TARGETS prof libprof libprof_peaks
  RUNTIME DESTINATION bin COMPONENT own
  LIBRARY DESTINATION lib COMPONENT own)
# The wheel has it in site-packages instead.
install(DIRECTORY merge/python/libprof DESTINATION ${LIBPROF_PYTHON_DIR} COMPONENT python
  PATTERN __pycache__ EXCLUDE)
install(FILES README.md CHANGELOG.md LICENSE DESTINATION share/doc/libprof COMPONENT own)
install(DIRECTORY docs DESTINATION share/doc/libprof COMPONENT own)

# For computing centres: a module for the tools, one that records every job, and a Slurm task prolog.
set(modules libprof libprof-always)
set(uses tools always)
foreach(module use IN ZIP_LISTS modules uses)
  configure_file(scripts/centre/module.lua.in modulefiles/${module}/${PROJECT_VERSION}.lua @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/modulefiles/${module}/${PROJECT_VERSION}.lua
    DESTINATION share/libprof/modulefiles/${module} COMPONENT own)
endforeach()
install(PROGRAMS scripts/centre/defaults scripts/centre/task-prolog
  DESTINATION share/libprof COMPONENT own)

# prof writes these from its own options.
if(NOT CMAKE_CROSSCOMPILING AND NOT LIBPROF_SANITIZERS)
  set(share ${PROJECT_BINARY_DIR}/share)
  set(parts man/man1/prof.1 bash-completion/completions/prof zsh/site-functions/_prof)
  set(options --man-page --completion=bash --completion=zsh)
  foreach(part option IN ZIP_LISTS parts options)
    get_filename_component(folder ${share}/${part} DIRECTORY)
    file(MAKE_DIRECTORY ${folder})
    add_custom_command(OUTPUT ${share}/${part} COMMAND prof ${option} > ${share}/${part} DEPENDS prof VERBATIM)
    list(APPEND written ${share}/${part})
  endforeach()
  add_custom_target(manual ALL DEPENDS ${written})
  install(DIRECTORY ${share}/ DESTINATION share COMPONENT own)
endif()

# `--component bundled` adds all that they need but glibc, each under the name that is asked for.
find_library(LIBUNWIND_LIBRARY unwind)
set(bundle [[
  if(NOT EXISTS "@LIBUNWIND_LIBRARY@")
    message(FATAL_ERROR "libunwind's library was not found, so it cannot be bundled.")
  endif()
  file(GET_RUNTIME_DEPENDENCIES RESOLVED_DEPENDENCIES_VAR needed CONFLICTING_DEPENDENCIES_PREFIX twice
    EXECUTABLES "$<TARGET_FILE:prof>" LIBRARIES "@LIBUNWIND_LIBRARY@"
    PRE_EXCLUDE_REGEXES "^(ld-linux.*|lib(c|m|dl|rt|pthread|util))\\.so")
  foreach(name IN LISTS twice_FILENAMES)
    list(GET twice_${name} 0 first)
    list(APPEND needed "${first}")
  endforeach()
  foreach(library IN LISTS needed ITEMS "@LIBUNWIND_LIBRARY@.8")
    get_filename_component(name "${library}" NAME)
    get_filename_component(real "${library}" REALPATH)
    file(INSTALL "${real}" DESTINATION "${CMAKE_INSTALL_PREFIX}/lib/libprof" RENAME "${name}")
  endforeach()
]])
string(CONFIGURE "${bundle}" bundle @ONLY)
install(CODE "${bundle}" COMPONENT bundled EXCLUDE_FROM_ALL)

set(CPACK_GENERATOR TGZ DEB)
set(CPACK_PACKAGE_FILE_NAME libprof-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "A profiler for MPI and CUDA programs that need not be rebuilt")
set(CPACK_PACKAGE_CONTACT "The libprof developers")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS libunwind8)
set(CPACK_PROJECT_CONFIG_FILE ${PROJECT_BINARY_DIR}/by_generator.cmake)
file(CONFIGURE OUTPUT ${CPACK_PROJECT_CONFIG_FILE} @ONLY CONTENT [[
if(CPACK_GENERATOR STREQUAL TGZ)
  list(APPEND CPACK_INSTALL_CMAKE_PROJECTS "@PROJECT_BINARY_DIR@" libprof bundled /)
endif()
]])
include(CPack)
