target_sources(halyard_core PRIVATE absent.c)
if(HALYARD_HAVE_GPU)
  target_include_directories(halyard_core SYSTEM PUBLIC ${CUDA_INCLUDE_DIR} ${NCCL_INCLUDE_DIR})
endif()
