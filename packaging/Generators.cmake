# CPack reads this once for each kind of package. The archive holds a bare prefix.
if(CPACK_GENERATOR MATCHES "DEB|RPM")
  set(CPACK_PACKAGING_INSTALL_PREFIX /opt/halyard)
endif()
