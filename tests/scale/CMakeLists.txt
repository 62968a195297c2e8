add_executable(scale_large_job large_job.c ${PROJECT_SOURCE_DIR}/api/environment.c ${PROJECT_SOURCE_DIR}/api/startup.c)
target_link_libraries(scale_large_job PRIVATE halyard_core)
target_link_options(scale_large_job PRIVATE LINKER:--wrap=hy_transfer_try_send,--wrap=hy_transfer_receive)
halyard_test(scale_large_job COMMAND scale_large_job UNSANITIZED "it measures the heap")
