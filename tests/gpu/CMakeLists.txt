if(NOT HALYARD_HAVE_GPU)
  return()
endif()

halyard_mpi_program(gpu_test transfer_test.cc matrix_test.cc stream_test.cc)
target_link_libraries(gpu_test PRIVATE test_cuda)

# NCCL has its own tests.
set(settings HALYARD_GPU_FALLBACK=quiet HALYARD_NCCL=never HALYARD_SHARED_COLLECTIVES=always)
halyard_mpi_test(gpu_test RANKS 4 ON shm ENV ${settings})
halyard_mpi_test(gpu_test RANKS 3 ON shm LABEL gpu_each ENV ${settings} TEST_GPU_EACH=1 STANDIN_GPUS=3)
halyard_mpi_test(gpu_test RANKS 2 ON ucx ENV ${settings})
halyard_mpi_test(gpu_test RANKS 3 ON shm nodes LABEL waiting FILTER *Stream*:*Allocators*:*Queued* ENV ${settings}
                 HALYARD_GPU_WAITING_KERNELS=yes STANDIN_CLIQUES=0,0 OWN_THREADS)
halyard_mpi_test(gpu_test RANKS 4 ON nodes LABEL defaults FILTER *Stream*:*Queued*:*Reused*:*Full* ENV STANDIN_GPUS=4
                 TEST_GPU_EACH=1 HALYARD_GPU_FALLBACK=quiet OWN_THREADS)

set(cpu_access STANDIN_GDRCOPY=1 STANDIN_COHERENT=1)
halyard_mpi_test(gpu_test RANKS 3 ON nodes LABEL cpu_access ENV ${settings} ${cpu_access})

# Two nodes of 8 GPUs.
halyard_mpi_program(gpu_counts_test counts_test.cc)
target_link_libraries(gpu_counts_test PRIVATE test_cuda)
set(cluster ${settings} TEST_GPU_EACH=1 STANDIN_GPUS=16 HALYARD_SIMULATED_NODE_SIZE=8 STANDIN_NVLINK=0,0,0,0,0,0,0,0,1,1,1,1,1,1,1,1
            STANDIN_PCIE_SWITCH=0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15)
halyard_mpi_test(gpu_counts_test RANKS 16 ON shm FILTER Cost.*:CpuAccess.* ENV ${cluster} ${cpu_access})
halyard_mpi_test(gpu_counts_test RANKS 9 ON shm LABEL large FILTER Cost.A*:CpuAccess.AShort* ENV ${cluster} ${cpu_access}
                 TEST_ARENA_GIB=40 STANDIN_MEMORY_MIB=81920 UNSANITIZED "the stand-in needs more addresses than a sanitizer leaves")
halyard_mpi_test(gpu_counts_test RANKS 4 ON nodes LABEL threads FILTER Cost.*:CpuAccess.AShort* ENV ${settings} ${cpu_access}
                 TEST_GPU_EACH=1 STANDIN_GPUS=4 THREADS)
halyard_mpi_test(gpu_counts_test RANKS 3 ON nodes LABEL pcie FILTER HostBridge.*:NoCpuAccess.* ENV ${settings} TEST_GPU_EACH=1
                 STANDIN_GPUS=3 STANDIN_PCIE_SWITCH=0,1)
halyard_mpi_test(gpu_counts_test RANKS 2 ON shm LABEL pcie FILTER HostBridge.* ENV ${settings} TEST_GPU_EACH=1 STANDIN_PCIE_SWITCH=0,1)
if(HALYARD_TEST_STANDIN)
  set(gpudirect ${settings} TEST_GPU_EACH=1 ${HALYARD_TEST_CUDA_UCX} STANDIN_RDMA=1)
  halyard_mpi_test(gpu_counts_test RANKS 2 ON ucx LABEL gpudirect FILTER GpuDirect.*-*AStream* ENV ${gpudirect})
  halyard_mpi_test(gpu_counts_test RANKS 16 ON shm LABEL cards FILTER Cards.* ENV ${cluster} ${gpudirect})
  halyard_mpi_test(gpu_counts_test RANKS 4 ON nodes LABEL cards_large FILTER Cards.* ENV ${gpudirect} STANDIN_GPUS=4 STANDIN_NVLINK=0,0,1,1
                   TEST_ARENA_GIB=40 STANDIN_MEMORY_MIB=81920 THREADS UNSANITIZED "the stand-in needs more addresses than a sanitizer leaves")
  halyard_mpi_test(gpu_counts_test RANKS 2 ON ucx LABEL queued FILTER GpuDirect.AStream* ENV ${gpudirect} OWN_THREADS)
  halyard_mpi_test(gpu_test RANKS 3 ON nodes LABEL gpudirect FILTER -*Long*Allocators* ENV ${gpudirect})
endif()

# With one hardware queue, a stream that waits holds up all later work of its process.
halyard_mpi_program(gpu_stream_test persistent_test.cc partitioned_test.cc)
target_link_libraries(gpu_stream_test PRIVATE test_cuda)
set(ptx ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/partition_kernel.ptx)
add_custom_command(
  OUTPUT ${ptx}
  COMMAND ${NVCC} --ptx --gpu-architecture=compute_80 -I${PROJECT_SOURCE_DIR} -I${PROJECT_BINARY_DIR}/include
          ${CMAKE_CURRENT_SOURCE_DIR}/partition_kernel.cu -o ${ptx}
  DEPENDS partition_kernel.cu partition_kernel.h ${PROJECT_BINARY_DIR}/include/mpi-ext.h mpi_abi
  VERBATIM)
target_sources(gpu_stream_test PRIVATE ${ptx})
set(streams ${settings} TEST_PARTITION_KERNEL=${ptx})
set(one_queue ${streams} CUDA_DEVICE_MAX_CONNECTIONS=1 TEST_GPU_EACH=1 STANDIN_GPUS=4)
halyard_mpi_test(gpu_stream_test RANKS 1 3 ON shm ENV ${one_queue})
halyard_mpi_test(gpu_stream_test RANKS 2 ON shm LABEL threads ENV ${streams} THREADS)
halyard_mpi_test(gpu_test RANKS 3 ON nodes LABEL one_queue FILTER *Stream.*-*Ordinary* ENV ${one_queue} OWN_THREADS)
if(HALYARD_TEST_STANDIN)
  list(APPEND one_queue ${HALYARD_TEST_CUDA_UCX} STANDIN_RDMA=1)
endif()
halyard_mpi_test(gpu_stream_test RANKS 4 ON nodes ENV ${one_queue} OWN_THREADS)
halyard_script_test(gpu_hang hang_test.py ENV ${streams})

halyard_mpi_program(gpu_release_test release_test.cc)
target_link_libraries(gpu_release_test PRIVATE test_cuda)
list(APPEND settings HALYARD_GPU_SCRATCH_LIMIT=2M)
set(each TEST_GPU_EACH=1 STANDIN_GPUS=3)
halyard_mpi_test(gpu_release_test RANKS 2 ON shm FILTER Release.* ENV ${settings})
halyard_mpi_test(gpu_release_test RANKS 3 ON shm LABEL threads FILTER Release.* ENV ${settings} ${each} THREADS)
halyard_mpi_test(gpu_release_test RANKS 4 ON nodes LABEL fabric FILTER Fabric.* ENV ${settings} STANDIN_CLIQUES=0,0)
list(APPEND settings HALYARD_GPU_WAITING_KERNELS=yes)
halyard_mpi_test(gpu_release_test RANKS 2 ON shm LABEL waiting FILTER WaitingKernels.* ENV ${settings})
halyard_mpi_test(gpu_release_test RANKS 3 ON shm LABEL waiting FILTER WaitingKernels.* ENV ${settings} ${each} THREADS)

halyard_mpi_program(gpu_load_test load_test.cc)
target_link_libraries(gpu_load_test PRIVATE test_cuda)
halyard_mpi_test(gpu_load_test RANKS 2 ON shm LABEL lazy FILTER *Communicator* ENV ${settings} OWN_THREADS)
halyard_mpi_test(gpu_load_test RANKS 2 ON shm LABEL late FILTER *FirstNeed* ENV ${settings} OWN_THREADS)
halyard_mpi_test(gpu_load_test RANKS 2 ON shm LABEL eager FILTER *Eager* ENV ${settings} CUDA_MODULE_LOADING=EAGER)
halyard_mpi_test(gpu_load_test RANKS 2 LABEL unusable FILTER *CannotLoad* ENV ${settings})

add_executable(gpu_start start.c)
target_include_directories(gpu_start SYSTEM PRIVATE ${CUDA_INCLUDE_DIR})
target_link_libraries(gpu_start PRIVATE mpi_abi ${CMAKE_DL_LIBS})
halyard_script_test(gpu_start start_test.py)

if(HALYARD_TEST_STANDIN)
  set(runtime ${PROJECT_SOURCE_DIR}/tests/standin/runtime)
  add_custom_command(
    OUTPUT stencil.cc
    COMMAND ${CMAKE_COMMAND} -DINPUT=${PROJECT_SOURCE_DIR}/examples/stencil.cu -DOUTPUT=stencil.cc -P ${runtime}/Translate.cmake
    DEPENDS ${PROJECT_SOURCE_DIR}/examples/stencil.cu ${runtime}/Translate.cmake
    VERBATIM)
  add_executable(gpu_stencil_on_standin ${CMAKE_CURRENT_BINARY_DIR}/stencil.cc)
  target_include_directories(gpu_stencil_on_standin PRIVATE ${runtime})
  target_link_libraries(gpu_stencil_on_standin PRIVATE mpi_abi test_cuda)
  halyard_test(gpu_stencil_on_standin ENV ${HALYARD_TEST_ENV_nodes} ${one_queue} UNSANITIZED "its kernels switch stacks"
               COMMAND ${PROJECT_BINARY_DIR}/bin/mpirun -n 4 $<TARGET_FILE:gpu_stencil_on_standin> 32 4)
endif()

halyard_test(gpu_stencil_builds ENV HALYARD_CXX=${NVCC} UNSANITIZED "nvcc does not take the wrapper's -fsanitize"
             COMMAND ${PROJECT_BINARY_DIR}/bin/mpicxx ${PROJECT_SOURCE_DIR}/examples/stencil.cu
                     -o ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/stencil)
set_tests_properties(gpu_stencil_builds PROPERTIES FIXTURES_SETUP stencil)
if(NOT HALYARD_TEST_STANDIN AND NOT HALYARD_SANITIZE)
  add_test(NAME gpu_stencil COMMAND ${PROJECT_BINARY_DIR}/bin/mpirun -n 4 ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/stencil 64 20)
  set_tests_properties(gpu_stencil PROPERTIES TIMEOUT 120 FIXTURES_REQUIRED stencil)
endif()
