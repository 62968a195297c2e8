/* What is set up wrongly, from what Linux says and from the paths that the measurements took. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <glob.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "survey.h"

static const rlim_t ENOUGH_LOCKED_BYTES = (rlim_t)4 << 30;

static const struct {
  bool of_ranks; /* otherwise of hosts */
  const char *fault, *remedy;
} flaws[SURVEY_FLAWS] = {
    [SURVEY_NO_GPU] =
        {false, "No GPU works, though other ranks have one",
         "Device memory was not surveyed. Check nvidia-smi there, and what the job was granted."},
    [SURVEY_SHARED_GPU] = {true, "A rank shares its GPU with another",
                           "Start one for each GPU, with mpirun --map-by gpu."},
    [SURVEY_FAR_FROM_GPU] = {true, "A rank may run on cores far from its GPU",
                             "Bind it with mpirun --map-by gpu, or srun --gpu-bind=closest."},
    [SURVEY_NO_GDRCOPY] = {false, "No GDRCopy, so each short device message needs a copy by the GPU",
                           "Install GDRCopy, load its module gdrdrv, and leave HALYARD_GPU_CPU_ACCESS on."},
    [SURVEY_NO_IPC] =
        {false, "No CUDA IPC, so device data inside the node goes through host memory",
         "Leave HALYARD_GPU_IPC on, let each rank reach all GPUs of its node, and in a container "
         "share the IPC and PID namespaces."},
    [SURVEY_UCX_LACKS_CUDA] = {false, "No GPUDirect, because UCX does not take device memory",
                               "Use a UCX that was built with CUDA, and keep cuda in UCX_TLS."},
    [SURVEY_NO_PEER_MEMORY] =
        {false, "No GPUDirect, because the kernel gives network cards no access to GPUs",
         "Load the module nvidia-peermem, or use NVIDIA's open modules, which have DMA-BUF."},
    [SURVEY_NO_RDMA] = {false, "No RDMA device, so messages between nodes use TCP",
                        "If there is such a card, load its driver, and give containers /dev/infiniband."},
    [SURVEY_PORTS_DOWN] = {false, "Fewer RDMA ports are up than on other nodes, or none",
                           "See ibstat there."},
    [SURVEY_RDMA_UNUSED] = {false, "An RDMA port is up, but MPI does not use it",
                            "Check UCX_TLS and UCX_NET_DEVICES, and that ucx_info -d lists the card."},
    [SURVEY_LOCK_LIMIT] =
        {false, "The limit on locked memory is below 4 GiB, which RDMA needs for large buffers",
         "Make it unlimited: memlock in limits.conf, LimitMEMLOCK for slurmd, or docker --ulimit."},
    [SURVEY_SHARED_CORE] = {false, "Ranks outnumber the CPUs that they may use",
                            "Start fewer, or ask the scheduler for more. The figures above are too low."},
};

/* Counts the files that match and pass the test, which may be NULL. */
static int count_files(const char *pattern, bool (*test)(const char *path)) {
  glob_t found;
  int count = 0;
  if (glob(pattern, 0, NULL, &found) != 0) return 0;
  for (size_t i = 0; i < found.gl_pathc; i++) count += test == NULL || test(found.gl_pathv[i]);
  globfree(&found);
  return count;
}

static bool says_active(const char *path) {
  char text[32] = "";
  FILE *file = fopen(path, "r");
  bool active = file != NULL && fgets(text, sizeof text, file) != NULL && strstr(text, ": ACTIVE") != NULL;
  if (file != NULL) fclose(file);
  return active;
}

static bool leads_to_rdma_device(const char *path) {
  char target[64] = "";
  return readlink(path, target, sizeof target - 1) > 0 && strstr(target, "/dev/infiniband/uverbs") == target;
}

static bool has_peer_memory(const bench_gpu *gpu) {
  return gpu->has_dma_buf || access("/sys/module/nvidia_peermem", F_OK) == 0 ||
         access("/sys/module/nv_peer_mem", F_OK) == 0 || access("/sys/module/efa_nv_peermem", F_OK) == 0;
}

static void note(survey *s, survey_flaw flaw, bool found) { s->flaws |= (unsigned)found << flaw; }

static void check_network(survey *s) {
  static const char ports[] = "/sys/class/infiniband/*/ports/*/state";
  int all = count_files(ports, NULL), up = count_files(ports, says_active), most_up = 0;
  MPI_Allreduce(&up, &most_up, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
  struct rlimit limit = {0};
  getrlimit(RLIMIT_MEMLOCK, &limit);
  bool measured = s->nodes[s->ranks[s->rank].node].lanes[0] == s->rank;
  note(s, SURVEY_NO_RDMA, all == 0);
  note(s, SURVEY_PORTS_DOWN, all > 0 && (up == 0 || up < most_up));
  note(s, SURVEY_RDMA_UNUSED,
       up > 0 && measured && count_files("/proc/self/fd/*", leads_to_rdma_device) == 0);
  note(s, SURVEY_LOCK_LIMIT, all > 0 && limit.rlim_max < ENOUGH_LOCKED_BYTES);
  note(s, SURVEY_NO_PEER_MEMORY, up > 0 && s->gpus && !has_peer_memory(&s->ranks[s->rank].gpu));
}

static void check_cpus(survey *s) {
  cpu_set_t cpus;
  MPI_Comm node;
  int ranks = 0;
  if (sched_getaffinity(0, sizeof cpus, &cpus) != 0) memset(&cpus, 0xff, sizeof cpus);
  MPI_Comm_split(MPI_COMM_WORLD, s->ranks[s->rank].node, 0, &node);
  MPI_Comm_size(node, &ranks);
  MPI_Allreduce(MPI_IN_PLACE, &cpus, sizeof cpus, MPI_BYTE, MPI_BOR, node);
  MPI_Comm_free(&node);
  note(s, SURVEY_SHARED_CORE, CPU_COUNT(&cpus) < ranks);
}

static bool is_far_from_gpu(void) {
  char value[8] = "";
#if MPI_VERSION >= 5
  int length = sizeof value, found = 0;
  MPI_Info info;
  MPI_Get_hw_resource_info(&info);
  MPI_Info_get_string(info, "gpu://Locality", &length, value, &found);
  MPI_Info_free(&info);
#endif
  return strcmp(value, "false") == 0;
}

static void print_flaws(const survey *s, const unsigned *all) {
  int *ranks = bench_allocate(s->size * sizeof *ranks), total = 0;
  printf("\nSet-up\n");
  for (int flaw = 0; flaw < SURVEY_FLAWS; flaw++) {
    int count = 0;
    for (int rank = 0; rank < s->size; rank++)
      if ((all[rank] >> flaw & 1) != 0) ranks[count++] = rank;
    if (count == 0) continue;
    total++;
    printf("  %s: ", flaws[flaw].fault);
    survey_print_ranks(s, ranks, count, flaws[flaw].of_ranks);
    printf("\n    %s\n", flaws[flaw].remedy);
  }
  if (total == 0) printf("  Nothing is amiss.\n");
  free(ranks);
}

void survey_check_setup(survey *s) {
  if (s->node_count > 1) check_network(s);
  check_cpus(s);
  note(s, SURVEY_FAR_FROM_GPU, s->gpus && is_far_from_gpu());
  unsigned *all = bench_allocate(s->size * sizeof *all);
  MPI_Gather(&s->flaws, 1, MPI_UNSIGNED, all, 1, MPI_UNSIGNED, 0, MPI_COMM_WORLD);
  if (s->rank == 0) print_flaws(s, all);
  free(all);
}
