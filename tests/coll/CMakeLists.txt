halyard_mpi_program(coll_test model_test.cc calls_test.cc comm_test.cc levels_test.cc)
# The naive model would otherwise take most of the time.
set_source_files_properties(model_test.cc PROPERTIES COMPILE_OPTIONS -O1)

set(apart Huge.*:Many.*:Crowded.*:Threads.*:Domains.*:Cards.*:Rings.*)
set(quiet HALYARD_GPU_FALLBACK=quiet)
halyard_mpi_test(coll_test RANKS 1 2 3 4 7 ON shm FILTER -${apart})
# These runs hide the stand-in, as a machine without a GPU driver plans its calls otherwise.
halyard_mpi_test(coll_test LABEL host RANKS 2 9 ON shm FILTER -${apart} ENV LD_LIBRARY_PATH=)
halyard_mpi_test(coll_test LABEL host RANKS 4 ON nodes FILTER -${apart} ENV LD_LIBRARY_PATH=)
halyard_mpi_test(coll_test LABEL rings RANKS 24 ON shm FILTER Rings.* ENV LD_LIBRARY_PATH=)
halyard_mpi_test(coll_test LABEL wide RANKS 35 ON shm FILTER Wide.* ENV LD_LIBRARY_PATH=)
halyard_unit_test(butterfly_test butterfly_test.cc)
halyard_mpi_test(coll_test LABEL rings RANKS 24 ON nodes FILTER Rings.* ENV HALYARD_SIMULATED_NODE_SIZE=23 LD_LIBRARY_PATH=)
halyard_mpi_test(coll_test RANKS 3 ON ucx FILTER -${apart} ENV ${quiet})
halyard_mpi_test(coll_test RANKS 5 ON nodes FILTER -${apart} ENV ${quiet})
halyard_mpi_test(coll_test LABEL model RANKS 6 ON nodes FILTER Model.* ENV HALYARD_SIMULATED_NODE_SIZE=3 ${quiet})
# Ranks of a simulated node count as having a core each, and so choose other algorithms.
halyard_mpi_test(coll_test LABEL roomy RANKS 9 ON nodes FILTER Model.*:Bits.* ENV HALYARD_SIMULATED_NODE_SIZE=9)
halyard_mpi_test(coll_test LABEL flat RANKS 8 ON nodes FILTER Model.*:Bits.* ENV HALYARD_SIMULATED_NODE_SIZE=1 ${quiet})
# The cost model would choose some algorithms only for more ranks. Seven of them make unequal nodes.
function(algorithm_test algorithm ranks node_size)
  halyard_mpi_test(coll_test LABEL ${algorithm} RANKS ${ranks} ON nodes FILTER Model.World:Model.ShuffledRanks:Bits.*
                   ENV HALYARD_COLLECTIVE_ALGORITHM=${algorithm} HALYARD_SIMULATED_NODE_SIZE=${node_size} COLL_TEST_ROUNDS=3 ${quiet})
endfunction()
algorithm_test(direct 10 9)
algorithm_test(tree 7 1)
algorithm_test(pipeline 7 1)
algorithm_test(doubling 7 1)
algorithm_test(halving 7 1)
algorithm_test(leaders 7 3)
algorithm_test(rails "6;8" 3)
algorithm_test(bundled 6 2)
# More than 16 ranks take a direct reduce-scatter in several rounds. A board must give the same bits.
halyard_mpi_test(coll_test LABEL rounds RANKS 19 ON nodes FILTER Bits.* ENV HALYARD_COLLECTIVE_ALGORITHM=direct
                 HALYARD_SIMULATED_NODE_SIZE=19 LD_LIBRARY_PATH=)
# Two nodes of eight GPUs, as the stand-in describes them.
halyard_mpi_test(coll_test LABEL cards RANKS 16 ON nodes FILTER Cards.*:Model.World
                 ENV HALYARD_SIMULATED_NODE_SIZE=8 STANDIN_GPUS=16 STANDIN_NVLINK=0,0,0,0,0,0,0,0,1,1,1,1,1,1,1,1
                     HALYARD_NCCL=never COLL_TEST_ROUNDS=2 ${quiet})
halyard_mpi_test(coll_test LABEL many RANKS 2 ON shm FILTER Many.*:Huge.Broadcast*)
halyard_mpi_test(coll_test LABEL huge RANKS 4 ON shm FILTER Huge.Gather*)
halyard_mpi_test(coll_test LABEL crowded RANKS 8 ON shm FILTER Crowded.*)
halyard_mpi_test(coll_test LABEL threads RANKS 3 ON shm FILTER Threads.* THREADS)

# Rank r uses GPU r. The tests read the domains from the same variables as the stand-in.
function(domains_test label ranks setup)
  halyard_mpi_test(coll_test LABEL ${label} RANKS ${ranks} ON ${setup} FILTER Domains.*:Model.World:Bits.*
                   ENV STANDIN_GPUS=${ranks} HALYARD_NCCL=never COLL_TEST_ROUNDS=3 ${quiet} ${ARGN})
endfunction()
if(HALYARD_HAVE_GPU)
  domains_test(islands 4 shm STANDIN_NVLINK=0,0,1,1)
  domains_test(interleaved 5 shm STANDIN_NVLINK=0,1,0,1,0)
  domains_test(fabric 7 nodes STANDIN_NVLINK=0,0,0,0,0,0,0 STANDIN_NVSWITCH=1 STANDIN_CLIQUES=1,1,2,2,1,2,1)
endif()
halyard_script_test(coll_cost_model cost_model_test.py)
