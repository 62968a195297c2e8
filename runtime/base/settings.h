/* runtime/base/settings.h: the HALYARD_ environment variables, from one table.
 * Threads: values change only in hy_settings_load and hy_setting_parse; the caller holds all locks. */
#pragma once
#include <stdint.h>

typedef enum hy_setting_type {
  HY_SETTING_CHOICE, /* one of `choices`; the value is its position */
  HY_SETTING_FLAGS,  /* a comma list of `choices`; the value has a bit for each */
  HY_SETTING_NUMBER, /* zero or more, with an optional K, M or G for powers of 1024 */
  HY_SETTING_TEXT,   /* read with getenv where it is used; the value says whether it is set */
} hy_setting_type;

enum { HY_TRANSPORT_AUTO, HY_TRANSPORT_UCX };
enum { HY_LOG_PATHS = 1 };
enum { HY_GPU_ORDER_DEFAULT, HY_GPU_ORDER_NONE };
enum { HY_STREAM_COPIES_STREAM, HY_STREAM_COPIES_ENGINE };
enum { HY_GPU_IPC_ON, HY_GPU_IPC_OFF };
enum { HY_GPU_CPU_ACCESS_ON, HY_GPU_CPU_ACCESS_OFF };
enum { HY_WAITING_KERNELS_AUTO, HY_WAITING_KERNELS_YES, HY_WAITING_KERNELS_NO };
enum { HY_GPU_FALLBACK_WARN, HY_GPU_FALLBACK_QUIET, HY_GPU_FALLBACK_ERROR };
enum { HY_RDMA_WINDOWS_AUTO, HY_RDMA_WINDOWS_ALWAYS, HY_RDMA_WINDOWS_NEVER };
enum { HY_SHARED_AUTO, HY_SHARED_ALWAYS, HY_SHARED_NEVER };
enum { HY_NCCL_AUTO, HY_NCCL_ALWAYS, HY_NCCL_NEVER };

/* field, name after HALYARD_, type, choices, default, help */
// clang-format off
#define HY_SETTINGS(X) \
  X(transport, "TRANSPORT", CHOICE, "auto,ucx", "auto", \
    "auto: shared memory inside a node and UCX between nodes. ucx: UCX between all ranks. Set it on all ranks.") \
  X(simulated_node_size, "SIMULATED_NODE_SIZE", NUMBER, "", "0", \
    "For tests: treat each run of this many ranks on a host as a node. 0: the whole host.") \
  X(log, "LOG", FLAGS, "paths", "", \
    "paths: print which path carried each operation, and why a faster one was not taken.") \
  X(check, "CHECK", CHOICE, "off,on", "off", \
    "Make errors of mismatched collectives and types and of misused buffers, and warn of leaked handles. Set it on all ranks.") \
  X(keep_mpi, "KEEP_MPI", CHOICE, "off,on", "off", \
    "on: mpirun leaves a program that was built for MPICH or Open MPI on its own library, and does not put Halyard in its place.") \
  X(profile, "PROFILE", CHOICE, "off,on", "off", \
    "Print time and bytes for each call and path at the end. Set it on all ranks.") \
  X(profile_page, "PROFILE_PAGE", TEXT, "", "", \
    "The file to which rank 0 also writes the profile, as an HTML page. Set it on all ranks.") \
  X(trace, "TRACE", TEXT, "", "", \
    "The file to which rank 0 writes a timeline for Perfetto at the end. Set it on all ranks.") \
  X(trace_events, "TRACE_EVENTS", NUMBER, "", "2M", \
    "Events that the timeline holds. Each rank has an equal share, and keeps its latest.") \
  X(reorder, "REORDER", CHOICE, "off,on", "off", \
    "Whether topology constructors may move ranks when their reorder argument allows it. Set it on all ranks.") \
  X(crash_stack, "CRASH_STACK", CHOICE, "off,on", "on", \
    "Whether a program that has no handler for a fatal signal says where it crashed.") \
  X(debug, "DEBUG", CHOICE, "off,on", "off", \
    "Whether a fatal error or MPI_Abort first raises SIGTRAP, to stop in a debugger. mpirun --debug sets it.") \
  X(stall_seconds, "STALL_SECONDS", NUMBER, "", "60", \
    "mpirun says once what the ranks wait for when all have waited this long with no traffic. 0: never.") \
  X(unexpected_limit, "UNEXPECTED_LIMIT", NUMBER, "", "32M", \
    "Bytes of messages that may wait for a receive before their senders are slowed.") \
  X(workers, "WORKERS", NUMBER, "", "0", \
    "Workers that communicators are dealt to, up to 16; rank 0's value counts. 0: 16 under MPI_THREAD_MULTIPLE, and else 1.") \
  X(gpu_order, "GPU_ORDER", CHOICE, "default,none", "default", \
    "default: a call on device memory follows the work queued in the default stream. none: it does not.") \
  X(gpu_fallback, "GPU_FALLBACK", CHOICE, "warn,quiet,error", "warn", \
    "What to do when the set-up forces device data through host memory.") \
  X(gpu_stream_copies, "GPU_STREAM_COPIES", CHOICE, "stream,engine", "stream", \
    "Who copies the device data of a stream-ordered call that is not matched once. stream: the program's stream, " \
    "through pinned memory. engine: Halyard's own streams, which is faster for long data in a node, and " \
    "deadlocks if CUDA serialises the streams.") \
  X(gpu_ipc, "GPU_IPC", CHOICE, "on,off", "on", "Whether ranks of a node map each other's device memory.") \
  X(gpu_cpu_access, "GPU_CPU_ACCESS", CHOICE, "on,off", "on", \
    "Whether the CPU copies short device data itself, through GDRCopy or coherent memory.") \
  X(gpu_scratch_limit, "GPU_SCRATCH_LIMIT", NUMBER, "", "256M", \
    "Bytes of Halyard's own long buffers that are kept for reuse on each GPU.") \
  X(gpu_waiting_kernels, "GPU_WAITING_KERNELS", CHOICE, "auto,yes,no", "auto", \
    "Whether the program has kernels that wait for other ranks. auto: if it has loaded NCCL or NVSHMEM.") \
  X(rdma_windows, "RDMA_WINDOWS", CHOICE, "auto,always,never", "auto", \
    "When a window that spans nodes is registered, and reached by UCX's puts, gets and atomics. auto: on RDMA.") \
  X(shared_collectives, "SHARED_COLLECTIVES", CHOICE, "auto,always,never", "auto", \
    "When a communicator's collectives use shared slots inside a node. auto: once it has seen some use. Set it on all ranks.") \
  X(collective_algorithm, "COLLECTIVE_ALGORITHM", CHOICE, "auto,direct,tree,pipeline,doubling,halving,leaders,rails,bundled", "auto", \
    "The algorithm that collectives prefer where it applies, in place of the cost model's choice. Set it on all ranks.") \
  X(nccl, "NCCL", CHOICE, "auto,always,never", "auto", \
    "When collectives on device memory are offloaded to NCCL.") \
  X(nccl_move_bytes, "NCCL_MOVE_BYTES", NUMBER, "", "1M", \
    "auto offloads a collective in which some rank sends or receives this much. See halyard-bench --calibrate.") \
  X(nccl_reduce_bytes, "NCCL_REDUCE_BYTES", NUMBER, "", "1M", \
    "auto offloads an integer reduction whose input is this long.") \
  X(nccl_communicators, "NCCL_COMMUNICATORS", NUMBER, "", "8", \
    "How many NCCL communicators a rank may hold. Collectives that need another are not offloaded.") \
  X(assigned_gpu, "ASSIGNED_GPU", TEXT, "", "", "The UUID of this rank's GPU. mpirun --map-by gpu sets it.") \
  X(assigned_nvlink, "ASSIGNED_NVLINK", TEXT, "", "", "Names that GPU's NVLink domain. mpirun sets it too.") \
  X(recorded_cpus, "RECORDED_CPUS", TEXT, "", "", \
    "This rank's CPUs on a recorded machine (HWLOC_XMLFILE), such as 0-3,8. mpirun sets it.") \
  X(remote_shell, "REMOTE_SHELL", TEXT, "", "", \
    "The command with which mpirun reaches other hosts, in place of srun or ssh.") \
  X(host_timeout, "HOST_TIMEOUT", NUMBER, "", "20", \
    "Seconds of silence after which mpirun gives a host up and ends the job.") \
  X(network_timeout, "NETWORK_TIMEOUT", NUMBER, "", "6", \
    "Seconds without an answer from a peer's host after which a rank ends the job. 0: no limit.") \
  X(grace_seconds, "GRACE_SECONDS", NUMBER, "", "15", \
    "Seconds that ranks get to checkpoint when mpirun gets SIGTERM or reaches --timeout, before they are killed.") \
  X(connect_timeout, "CONNECT_TIMEOUT", NUMBER, "", "180", \
    "Seconds that MPI_Comm_connect waits for the other side to accept. 0: no limit.") \
  X(cc, "CC", TEXT, "", "", "The compiler that mpicc runs.") \
  X(cxx, "CXX", TEXT, "", "", "The compiler that mpicxx runs.") \
  X(fc, "FC", TEXT, "", "", "The compiler that mpifort runs.")
// clang-format on

#define HY_SETTING_FIELD(field, ...) int64_t field;
typedef struct hy_setting_values {
  HY_SETTINGS(HY_SETTING_FIELD)
} hy_setting_values;
extern hy_setting_values hy_settings;

typedef struct hy_setting {
  const char *name, *choices, *preset, *help;
  hy_setting_type type;
  int64_t *value;
} hy_setting;
extern const hy_setting hy_setting_rows[];
extern const int hy_setting_count;

/* Reads the environment; later calls repeat the first one's result. A bad value fails with MPI_ERR_ARG. */
int hy_settings_load(void);
/* Reads one setting ahead of that, given its field. A bad value is left for hy_settings_load to report. */
int64_t hy_setting_peek(int64_t *field);

/* The values of the settings that decide what ranks say to each other, and so must be equal on all. */
enum { HY_COMMON_SETTINGS = 9 };
typedef struct hy_common_settings {
  int32_t values[HY_COMMON_SETTINGS];
} hy_common_settings;
hy_common_settings hy_settings_get_common(void);
/* Fails with MPI_ERR_ARG, and names the setting, unless this rank's are those of rank 0. */
int hy_settings_compare(const hy_common_settings *of_rank_0);

/* Prints a line for each HALYARD_ variable that is no setting, with the nearest name. */
void hy_settings_warn_unknown(void);
int hy_setting_parse(const hy_setting *setting, const char *text);
