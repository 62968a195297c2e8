add_executable(halyard-info json.c main.c settings.c software.c topology.c)
target_link_libraries(halyard-info PRIVATE halyard_core)
install(TARGETS halyard-info RUNTIME DESTINATION bin)
