# What an installed prefix has besides its programs and libraries, and the packages. Every file finds the prefix
# from its own place, so the prefix can be moved.

# halyard_pkg_config(LINK_FLAGS NAMES...)
function(halyard_pkg_config link_flags)
  foreach(name ${ARGN})
    configure_file(halyard.pc.in ${PROJECT_BINARY_DIR}/lib/pkgconfig/${name}.pc @ONLY)
    install(FILES ${PROJECT_BINARY_DIR}/lib/pkgconfig/${name}.pc DESTINATION lib/pkgconfig)
  endforeach()
endfunction()

# halyard_manual(PAGE [ALIASES...])
function(halyard_manual page)
  configure_file(man/${page}.1 ${page}.1 @ONLY)
  foreach(name ${page} ${ARGN})
    install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${page}.1 DESTINATION share/man/man1 RENAME ${name}.1)
  endforeach()
endfunction()

set(search "-Wl,-rpath,\${libdir} -L\${libdir}")
halyard_pkg_config("${search} -lmpi_abi" halyard mpi mpi-c mpi-cxx)
# nvcc refuses -Wl.
halyard_pkg_config("-Xlinker=-rpath=\${libdir} -L\${libdir} -lmpi_abi" halyard-cuda)
if(TARGET mpifort_abi)
  halyard_pkg_config("${search} -lmpifort_abi -lmpi_abi" halyard-fort mpi-fort)
  halyard_manual(halyard-fortran-modules)
endif()

halyard_manual(mpirun mpiexec)
halyard_manual(mpicc mpicxx mpic++ mpifort mpif90 mpif77)
halyard_manual(halyard-info)
halyard_manual(halyard-bench)

set(call_pages ${PROJECT_BINARY_DIR}/share/man/man3)
# It reads the binding table and the docs, and takes a moment, so it runs in every build.
add_custom_target(call_pages ALL
  COMMAND Python3::Interpreter -B ${PROJECT_SOURCE_DIR}/api/generator/manual.py ${call_pages} --version ${PROJECT_VERSION}
  COMMENT "Writing the manual pages of the calls")
install(DIRECTORY ${call_pages} DESTINATION share/man)

configure_file(modulefile.in modulefile @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/modulefile DESTINATION share/modulefiles/halyard RENAME ${PROJECT_VERSION})
configure_file(valgrind.supp ${PROJECT_BINARY_DIR}/share/halyard/valgrind.supp COPYONLY)
install(FILES valgrind.supp DESTINATION share/halyard)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs DESTINATION share/doc/halyard)
foreach(file CHANGELOG.md CONTRIBUTING.md LICENSE README.md)
  install(FILES ${PROJECT_SOURCE_DIR}/${file} DESTINATION share/doc/halyard)
endforeach()

include(Packages.cmake)
