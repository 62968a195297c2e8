/* The list of cases. It was fixed before any tuning: add to it, but do not trim it or move its sizes.
 * A name that ends in /touch rewrites the send buffer and reads the receive buffer in each round. */
#include "../app/patterns.h"
#include "kinds.h"

#define WIDE "8,56,200,1K,3001,16K,48K,200003,1M,4M,16000057,64M"
#define SOME "8,1000,48K,3M"
#define LARGE SOME ",24M"
#define TYPED "200,24K,800K,12M"

// clang-format off
#define COLLECTIVE(name, which, sizes) \
  {"coll/" name, sizes, &bench_collective, which, BLOCKING, MICROSECONDS}, \
  {"coll/i" name, sizes, &bench_collective, which, NONBLOCKING, MICROSECONDS}, \
  {"coll/" name "_init", sizes, &bench_collective, which, PERSISTENT, MICROSECONDS}

#define WINDOW(name, flavour) \
  {"rma/" name "/put", SOME, &bench_rma, PUT, flavour, MICROSECONDS}, \
  {"rma/" name "/get", SOME, &bench_rma, GET, flavour, MICROSECONDS}, \
  {"rma/" name "/accumulate", "8,1000,800K", &bench_rma, ACCUMULATE, flavour, MICROSECONDS}, \
  {"rma/" name "/fetch_and_op", "8", &bench_rma, FETCH_AND_OP, flavour, MICROSECONDS}, \
  {"rma/" name "/compare_and_swap", "8", &bench_rma, COMPARE_AND_SWAP, flavour, MICROSECONDS}, \
  {"rma/" name "/put_strided", "24K", &bench_rma, PUT_STRIDED, flavour, MICROSECONDS}, \
  {"rma/" name "/get_strided", "24K", &bench_rma, GET_STRIDED, flavour, MICROSECONDS}, \
  {"rma/" name "/put_rate", "8", &bench_rma, PUT_MANY, flavour, MILLIONS_PER_SECOND}, \
  {"rma/" name "/lock", "8", &bench_rma, LOCK, flavour, MICROSECONDS}, \
  {"rma/" name "/fence", "8,48K", &bench_rma, FENCE, flavour, MICROSECONDS}, \
  {"rma/" name "/pscw", "8", &bench_rma, PSCW, flavour, MICROSECONDS}

#define APP(name, sizes) {"app/" #name, sizes, &app_##name.kind, 0, 0, MICROSECONDS}

const bench_case bench_cases[] = {
  APP(shift, "200,7K,70K,300K,2M"),
  APP(swap, "1500,22K"),
  APP(migrate, "2K"),
  APP(halo_26, "24K,1100K"),
  APP(multigrid, "10K"),
  APP(many_requests, "100K"),
  APP(reshape, "120K"),
  APP(krylov, "4K"),
  APP(graph, "12K"),
  APP(wavefront, "16K"),
  APP(sparse_consensus, "1500"),
  APP(sparse_counted, "6K"),
  APP(objects, "300,100K"),
  APP(task_farm, "1K"),
  APP(idle_probe, "0"),
  APP(idle_test, "0"),
  APP(queries, "0"),
  APP(norms, "32"),
  APP(pipelined, "4K"),
  APP(field_sum, "6K,600K"),
  APP(user_op, "48,160K"),
  APP(pivot, "2K"),
  APP(panel_sum, "28K"),
  APP(subgroup, "1K"),
  APP(panel, "3K,250K"),
  APP(announce, "1K"),
  APP(redistribute, "4K,400K"),
  APP(fft_packed, "1M"),
  APP(collect, "10K"),
  APP(replicate, "40K"),
  APP(indexed_once, "40K"),
  APP(struct_once, "8K"),
  APP(panel_typed, "1500,64K"),
  APP(panel_packed, "1200"),
  APP(fft_typed, "500K"),
  APP(columns, "8K"),
  APP(counter, "4K"),
  APP(fenced_puts, "20K"),
  APP(window_once, "8K"),

  {"p2p/latency", WIDE, &bench_ping_pong, BLOCKING, 0, MICROSECONDS},
  {"p2p/latency/touch", "8,1K,16K,48K,200003,1M,4M,64M", &bench_ping_pong, BLOCKING, 0, MICROSECONDS},
  {"p2p/nonblocking", "8,48K", &bench_ping_pong, NONBLOCKING, 0, MICROSECONDS},
  {"p2p/persistent", "8,48K", &bench_ping_pong, PERSISTENT, 0, MICROSECONDS},
  {"p2p/bandwidth", WIDE, &bench_stream, ONE_WAY, 64, MEGABYTES_PER_SECOND},
  {"p2p/bandwidth/touch", "1K,48K,4M", &bench_stream, ONE_WAY, 64, MEGABYTES_PER_SECOND},
  {"p2p/bibandwidth", "8,1K,3001,48K,200003,4M,64M", &bench_stream, BOTH_WAYS, 64, MEGABYTES_PER_SECOND},
  {"p2p/bibandwidth/touch", "48K,4M", &bench_stream, BOTH_WAYS, 64, MEGABYTES_PER_SECOND},
  {"p2p/rate", "8,100", &bench_stream, ONE_WAY, 256, MILLIONS_PER_SECOND},

  {"queue/posted_100", "8", &bench_queue, POSTED, 100, MICROSECONDS},
  {"queue/posted_4000", "8,1000", &bench_queue, POSTED, 4000, MICROSECONDS},
  {"queue/any_source_1000", "8", &bench_queue, POSTED_ANY_SOURCE, 1000, MICROSECONDS},
  {"queue/unexpected_100", "8", &bench_queue, UNEXPECTED, 100, MICROSECONDS},
  {"queue/unexpected_4000", "8,1000", &bench_queue, UNEXPECTED, 4000, MICROSECONDS},

  {"type/strided_8", TYPED, &bench_typed, STRIDED, 8, MICROSECONDS},
  {"type/strided_8/touch", "24K,800K", &bench_typed, STRIDED, 8, MICROSECONDS},
  {"type/strided_200", "24K,800K,12M", &bench_typed, STRIDED, 200, MICROSECONDS},
  {"type/indexed", TYPED, &bench_typed, INDEXED, 0, MICROSECONDS},
  {"type/structs", "24K,800K", &bench_typed, STRUCTS, 0, MICROSECONDS},

  COLLECTIVE("barrier", BARRIER, "0"),
  COLLECTIVE("bcast", BCAST, LARGE),
  COLLECTIVE("gather", GATHER, SOME),
  COLLECTIVE("gatherv", GATHERV, SOME),
  COLLECTIVE("scatter", SCATTER, SOME),
  COLLECTIVE("scatterv", SCATTERV, SOME),
  COLLECTIVE("allgather", ALLGATHER, SOME),
  COLLECTIVE("allgatherv", ALLGATHERV, SOME),
  COLLECTIVE("alltoall", ALLTOALL, SOME),
  COLLECTIVE("alltoallv", ALLTOALLV, SOME),
  COLLECTIVE("alltoallw", ALLTOALLW, SOME),
  COLLECTIVE("reduce", REDUCE, SOME),
  COLLECTIVE("allreduce", ALLREDUCE, LARGE),
  COLLECTIVE("reduce_scatter_block", REDUCE_SCATTER_BLOCK, SOME),
  COLLECTIVE("reduce_scatter", REDUCE_SCATTER, SOME),
  COLLECTIVE("scan", SCAN, SOME),
  COLLECTIVE("exscan", EXSCAN, SOME),
  COLLECTIVE("neighbor_allgather", NEIGHBOR_ALLGATHER, "8,48K"),
  COLLECTIVE("neighbor_allgatherv", NEIGHBOR_ALLGATHERV, "8,48K"),
  COLLECTIVE("neighbor_alltoall", NEIGHBOR_ALLTOALL, "8,48K"),
  COLLECTIVE("neighbor_alltoallv", NEIGHBOR_ALLTOALLV, "8,48K"),
  COLLECTIVE("neighbor_alltoallw", NEIGHBOR_ALLTOALLW, "8,48K"),
  {"coll/bcast/touch", "48K,3M", &bench_collective, BCAST, BLOCKING, MICROSECONDS},
  {"coll/allgather/touch", "48K,3M", &bench_collective, ALLGATHER, BLOCKING, MICROSECONDS},
  {"coll/alltoall/touch", "48K,3M", &bench_collective, ALLTOALL, BLOCKING, MICROSECONDS},
  {"coll/allreduce/touch", SOME ",64M", &bench_collective, ALLREDUCE, BLOCKING, MICROSECONDS},

  {"transpose/alltoallw", "32K,2M,57M", &bench_transpose, 0, BLOCKING, MICROSECONDS},
  {"transpose/ialltoallw", "32K,2M,57M", &bench_transpose, 0, NONBLOCKING, MICROSECONDS},
  {"transpose/ialltoallw/touch", "32K,2M", &bench_transpose, 0, NONBLOCKING, MICROSECONDS},
  {"transpose/alltoallw_init", "32K,2M,57M", &bench_transpose, 0, PERSISTENT, MICROSECONDS},
  {"halo/isend", "512,7200,128K", &bench_halo, HALO_ISEND, 0, MICROSECONDS},
  {"halo/isend/touch", "7200", &bench_halo, HALO_ISEND, 0, MICROSECONDS},
  {"halo/persistent", "512,7200", &bench_halo, HALO_PERSISTENT, 0, MICROSECONDS},
  {"halo/neighbor", "512,7200", &bench_halo, HALO_NEIGHBOR, 0, MICROSECONDS},

  WINDOW("allocated", ALLOCATED),
  WINDOW("created", CREATED),
  WINDOW("dynamic", DYNAMIC),
  {"rma/dynamic/attach", "48K", &bench_rma, ATTACH, DYNAMIC, MICROSECONDS},

  {"io/write_all/blocks", "32K,2M,57M", &bench_file, FILE_WRITE, MPI_ORDER_FORTRAN, MICROSECONDS},
  {"io/read_all/blocks", "32K,2M,57M", &bench_file, FILE_READ, MPI_ORDER_FORTRAN, MICROSECONDS},
  {"io/write_all/slabs", "32K,57M", &bench_file, FILE_WRITE, MPI_ORDER_C, MICROSECONDS},
  {"io/read_all/slabs", "32K,57M", &bench_file, FILE_READ, MPI_ORDER_C, MICROSECONDS},

  {"comm/dup", "0", &bench_communicator, DUP, 0, MICROSECONDS},
  {"comm/idup", "0", &bench_communicator, IDUP, 0, MICROSECONDS},
  {"comm/dup_and_use", "0", &bench_communicator, DUP_AND_USE, 0, MICROSECONDS},
  {"comm/split", "0", &bench_communicator, SPLIT, 0, MICROSECONDS},
  {"comm/split_shared", "0", &bench_communicator, SPLIT_SHARED, 0, MICROSECONDS},
  {"comm/create_group", "0", &bench_communicator, CREATE_GROUP, 0, MICROSECONDS},
  {"comm/cart_create", "0", &bench_communicator, CART_CREATE, 0, MICROSECONDS},

  {"overlap/sender_computes", "48K,3M", &bench_overlap, SENDER_COMPUTES, 0, MICROSECONDS},
  {"overlap/receiver_computes", "48K,3M", &bench_overlap, RECEIVER_COMPUTES, 0, MICROSECONDS},
  {"overlap/iallreduce", "8,48K,3M", &bench_overlap, OVERLAP_ALLREDUCE, 0, MICROSECONDS},
  {"overlap/ialltoall", "48K,3M", &bench_overlap, OVERLAP_ALLTOALL, 0, MICROSECONDS},

  {"threads/latency", "8,48K", &bench_ping_pong, BLOCKING, 0, MICROSECONDS},
  {"threads/rate_1", "8", &bench_threads, 1, 256, MILLIONS_PER_SECOND},
  {"threads/rate_2", "8", &bench_threads, 2, 256, MILLIONS_PER_SECOND},
  {"threads/bandwidth_2", "48K", &bench_threads, 2, 16, MEGABYTES_PER_SECOND},
};
// clang-format on

const int bench_case_count = sizeof bench_cases / sizeof *bench_cases;
