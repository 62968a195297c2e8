# The .deb, the RPM and the archive, which `cpack` makes.
set(CPACK_GENERATOR DEB TGZ)
find_program(RPMBUILD rpmbuild)
if(RPMBUILD)
  list(APPEND CPACK_GENERATOR RPM)
endif()
set(CPACK_PACKAGE_NAME halyard)
set(CPACK_PACKAGE_VENDOR "The Halyard contributors")
set(CPACK_PACKAGE_CONTACT ${CPACK_PACKAGE_VENDOR})
set(CPACK_PACKAGE_FILE_NAME halyard-${PROJECT_VERSION}-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PACKAGE_DESCRIPTION "It installs in /opt/halyard, so it shares no file with another MPI.")
set(CPACK_RESOURCE_FILE_LICENSE ${PROJECT_SOURCE_DIR}/LICENSE)
set(CPACK_STRIP_FILES ON)
set(CPACK_PROJECT_CONFIG_FILE ${CMAKE_CURRENT_SOURCE_DIR}/Generators.cmake)

# halyard_header_version(VARIABLE HEADER MAJOR MINOR): sets it to "major.minor", from two macros of the header.
function(halyard_header_version variable header major minor)
  file(READ ${header} text)
  foreach(macro ${major} ${minor})
    string(REGEX MATCH "#[ \t]*define[ \t]+${macro}[ \t]+([0-9]+)" line "${text}")
    list(APPEND parts ${CMAKE_MATCH_1})
  endforeach()
  list(JOIN parts . version)
  set(${variable} ${version} PARENT_SCOPE)
endfunction()

# Each library promises to run what was built against an older version of it, and nothing about a newer one.
find_file(GLIBC_FEATURES features.h HINTS ${CMAKE_C_IMPLICIT_INCLUDE_DIRECTORIES} REQUIRED)
halyard_header_version(glibc ${GLIBC_FEATURES} __GLIBC__ __GLIBC_MINOR__)
halyard_header_version(ucx ${UCX_INCLUDE_DIR}/ucp/api/ucp_version.h UCP_API_MAJOR UCP_API_MINOR)
halyard_header_version(pmix ${PMIX_INCLUDE_DIR}/pmix_version.h PMIX_VERSION_MAJOR PMIX_VERSION_MINOR)
string(REGEX MATCH "^[0-9]+\\.[0-9]+" hwloc ${HWLOC_VERSION})

set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "libc6 (>= ${glibc}), libgcc-s1 (>= 4.2), libhwloc15 (>= ${hwloc}), libucx0 (>= ${ucx})")
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "gcc, libc6-dev, libdw1, libpmix2 (>= ${pmix})")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "g++, gfortran, openssh-client")

set(CPACK_RPM_FILE_NAME RPM-DEFAULT)
set(CPACK_RPM_PACKAGE_LICENSE BSD-3-Clause)
set(CPACK_RPM_PACKAGE_DESCRIPTION ${CPACK_PACKAGE_DESCRIPTION})
set(CPACK_RPM_COMPRESSION_TYPE gzip)
# The libraries are outside the loader's path, so they must not satisfy another package's need for an MPI.
set(CPACK_RPM_PACKAGE_AUTOREQPROV no)
# Red Hat's name comes first, then SUSE's.
set(CPACK_RPM_PACKAGE_REQUIRES "glibc >= ${glibc}, (libgcc or libgcc_s1), (elfutils-libs or libdw1), \
(hwloc-libs >= ${hwloc} or libhwloc15 >= ${hwloc}), (ucx >= ${ucx} or libucp0 >= ${ucx})")
set(CPACK_RPM_EXCLUDE_FROM_AUTO_FILELIST_ADDITION /opt)
# Links under /usr/lib/.build-id would be its only files outside its folder.
set(CPACK_RPM_SPEC_MORE_DEFINE "%define _build_id_links none")
include(CPack)
