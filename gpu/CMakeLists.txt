target_sources(halyard_core PRIVATE ipc/place.c)
if(NOT HALYARD_HAVE_GPU)
  target_sources(halyard_core PRIVATE absent.c)
  return()
endif()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX "/gpu/(absent|ipc/place)\\.c$")
target_sources(halyard_core PRIVATE ${sources})
target_include_directories(halyard_core SYSTEM PUBLIC ${CUDA_INCLUDE_DIR} ${NCCL_INCLUDE_DIR})

# Machine code for one GPU of a generation runs on the rest of it. The PTX serves all others, once the driver
# has compiled it, and is all that a debug build carries.
set(code --generate-code=arch=compute_80,code=compute_80)
if(NOT CMAKE_BUILD_TYPE STREQUAL "Debug")
  execute_process(COMMAND ${NVCC} --list-gpu-code OUTPUT_VARIABLE supported)
  string(REGEX MATCHALL "sm_([89]|[1-9][0-9])0" generations "${supported}")
  list(JOIN generations "," generations)
  set(code --gpu-architecture=compute_80 --gpu-code=compute_80,${generations})
endif()

# Without fused multiply-adds, a complex product has the same bits as on the host.
add_custom_command(
  OUTPUT kernel_image.c
  COMMAND ${NVCC} --fatbin ${code} --fmad=false --std=c++17 -I${PROJECT_SOURCE_DIR}
          -MD -MF kernels.d -MT ${CMAKE_CURRENT_BINARY_DIR}/kernel_image.c
          ${CMAKE_CURRENT_SOURCE_DIR}/kernels/kernels.cu -o kernels.fatbin
  COMMAND ${CMAKE_COMMAND} -DINPUT=kernels.fatbin -DOUTPUT=${CMAKE_CURRENT_BINARY_DIR}/kernel_image.c
          -P ${CMAKE_CURRENT_SOURCE_DIR}/kernels/Embed.cmake
  DEPENDS kernels/kernels.cu kernels/Embed.cmake kernels/image.c.in
  DEPFILE kernels.d
  COMMENT "Building the GPU kernels"
  VERBATIM)
add_library(halyard_kernels OBJECT ${CMAKE_CURRENT_BINARY_DIR}/kernel_image.c)
target_sources(halyard_core PRIVATE $<TARGET_OBJECTS:halyard_kernels>)
