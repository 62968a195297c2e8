// Heat diffusion on a periodic 2-D grid in device memory, with a halo exchange by subarray datatypes.
// It runs the same steps four ways and times them: with ordinary calls, from a stream, from a graph, and with
// a kernel that sends and receives by itself. Each must give the exact answer, and all the same bits.
//
//   HALYARD_CXX=nvcc mpicxx -O2 examples/stencil.cu -o stencil
//   mpirun -n 4 ./stencil [cells per side of each rank's tile] [steps]
#include <cuda_runtime.h>
#include <mpi-ext.h>
#include <mpi.h>

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <vector>

static void check(cudaError_t result) {
  if (result == cudaSuccess) return;
  std::fprintf(stderr, "stencil: %s\n", cudaGetErrorString(result));
  MPI_Abort(MPI_COMM_WORLD, 1);
}

// A tile has n by n cells inside a halo that is one cell wide. A block of threads updates a square of it.
constexpr int kBlock = 16;

__device__ void update(double *next, const double *now, int n) {
  size_t pitch = n + 2,
         at = (blockIdx.y * kBlock + threadIdx.y + 1) * pitch + blockIdx.x * kBlock + threadIdx.x + 1;
  next[at] = now[at] / 2 + (now[at - 1] + now[at + 1] + now[at - pitch] + now[at + pitch]) / 8;
}

__global__ void diffuse(double *next, const double *now, int n) { update(next, now, n); }

// A request for each side. Each block along that side has one partition.
struct Sides {
  MPIX_Prequest of[4];
};

// The partition that this block has on a side, or -1.
__device__ int partition_on(int side) {
  unsigned across = side < 2 ? blockIdx.y : blockIdx.x, along = side < 2 ? blockIdx.x : blockIdx.y;
  return across == (side % 2 ? gridDim.x - 1 : 0) ? static_cast<int>(along) : -1;
}

// A block waits only for what the neighbours' kernels of the step before have sent, so no two need to run
// together.
__global__ void diffuse_and_exchange(double *next, const double *now, int n, Sides halos, Sides edges) {
  for (int side = 0; side < 4; side++)
    for (int arrived = partition_on(side) < 0; !arrived;)
      MPIX_Parrived_block(halos.of[side], partition_on(side), &arrived);
  update(next, now, n);
  for (int side = 0; side < 4; side++)
    if (partition_on(side) >= 0) MPIX_Pready_block(partition_on(side), edges.of[side]);
}

struct Tile {
  int n, dims[2], coords[2];
  int neighbors[4];  // below and above in each dimension
  MPI_Datatype edges[4], halos[4];
  double *cells[2];
  cudaStream_t stream;
  MPI_Comm grid, queue;
  // For each of the two arrays: four receives, and then four sends.
  MPI_Request persistent[2][8], partitioned[2][8];
  Sides receives[2], sends[2];
};

static MPI_Datatype line(int n, int dimension, int position) {
  int sizes[] = {n + 2, n + 2}, lengths[] = {n, n}, starts[] = {1, 1};
  lengths[dimension] = 1;
  starts[dimension] = position;
  MPI_Datatype type;
  MPI_Type_create_subarray(2, sizes, lengths, starts, MPI_ORDER_C, MPI_DOUBLE, &type);
  MPI_Type_commit(&type);
  return type;
}

static dim3 blocks_of(const Tile &t) { return dim3(t.n / kBlock, t.n / kBlock); }

static void launch(const Tile &t, int from) {
  diffuse<<<blocks_of(t), dim3(kBlock, kBlock), 0, t.stream>>>(t.cells[1 - from], t.cells[from], t.n);
}

// Ordinary calls wait for the kernel before them, because the stream is a blocking one.
static void run_ordinary(Tile &t, int steps) {
  for (int step = 0; step < steps; step++) {
    MPI_Request requests[8];
    double *cells = t.cells[step % 2];
    for (int side = 0; side < 4; side++) {
      MPI_Irecv(cells, 1, t.halos[side], t.neighbors[side], side ^ 1, t.grid, &requests[side]);
      MPI_Isend(cells, 1, t.edges[side], t.neighbors[side], side, t.grid, &requests[4 + side]);
    }
    MPI_Waitall(8, requests, MPI_STATUSES_IGNORE);
    launch(t, step % 2);
  }
}

static void queue_exchange(Tile &t, int array) {
  MPIX_Startall_enqueue(8, t.persistent[array]);
  MPIX_Waitall_enqueue(8, t.persistent[array], MPI_STATUSES_IGNORE);
}

// The host only queues the work.
static void run_stream(Tile &t, int steps) {
  for (int step = 0; step < steps; step++) {
    queue_exchange(t, step % 2);
    launch(t, step % 2);
  }
}

static void run_graph(Tile &t, int steps) {
  cudaGraph_t graph;
  cudaGraphExec_t two_steps;
  check(cudaStreamBeginCapture(t.stream, cudaStreamCaptureModeGlobal));
  run_stream(t, 2);
  check(cudaStreamEndCapture(t.stream, &graph));
  check(cudaGraphInstantiate(&two_steps, graph, 0));
  for (int step = 0; step < steps; step += 2) check(cudaGraphLaunch(two_steps, t.stream));
  check(cudaGraphExecDestroy(two_steps));  // once its launches have ended
  check(cudaGraphDestroy(graph));
}

// A step's kernel sends the edges that it makes, and the next one takes the halos. The first has nothing to
// wait for.
static void run_fused(Tile &t, int steps) {
  queue_exchange(t, 0);
  for (int step = 0; step < steps; step++) {
    int from = step % 2, to = 1 - from;
    MPIX_Startall_enqueue(8, t.partitioned[to]);
    diffuse_and_exchange<<<blocks_of(t), dim3(kBlock, kBlock), 0, t.stream>>>(
        t.cells[to], t.cells[from], t.n, step > 0 ? t.receives[from] : Sides{}, t.sends[to]);
    if (step > 0) MPIX_Waitall_enqueue(8, t.partitioned[from], MPI_STATUSES_IGNORE);
  }
  MPIX_Waitall_enqueue(8, t.partitioned[steps % 2], MPI_STATUSES_IGNORE);
}

// One period of a wave in each dimension keeps its shape, and fades by the same factor in every step.
static std::vector<double> wave(const Tile &t, int steps) {
  double ky = 2 * M_PI / (t.n * t.dims[0]), kx = 2 * M_PI / (t.n * t.dims[1]);
  double height = std::pow(0.5 + (std::cos(ky) + std::cos(kx)) / 4, steps);
  std::vector<double> cells;
  for (int y = 0; y < t.n + 2; y++) {
    for (int x = 0; x < t.n + 2; x++) {
      bool inside = x >= 1 && x <= t.n && y >= 1 && y <= t.n;
      cells.push_back(inside * height * std::cos(ky * (t.coords[0] * t.n + y)) *
                      std::cos(kx * (t.coords[1] * t.n + x)));
    }
  }
  return cells;
}

// The first run's result goes into `first`, and the later ones are compared with that.
static bool measure(Tile &t, const char *name, void run(Tile &, int), int steps, std::vector<double> &first) {
  std::vector<double> got = wave(t, 0), want = wave(t, steps);
  size_t bytes = got.size() * sizeof(double), pitch = t.n + 2;
  run(t, 2);  // loads the kernels, and maps what it needs
  check(cudaMemcpy(t.cells[0], got.data(), bytes, cudaMemcpyHostToDevice));
  MPI_Barrier(t.grid);
  double start = MPI_Wtime();
  run(t, steps);
  double queueing = MPI_Wtime() - start;
  check(cudaStreamSynchronize(t.stream));
  double seconds = MPI_Wtime() - start, worst[2] = {0, 0};  // the error, and the difference from the first
  check(cudaMemcpy(got.data(), t.cells[0], bytes, cudaMemcpyDeviceToHost));
  if (first.empty()) first = got;
  for (int y = 1; y <= t.n; y++) {
    for (size_t at = y * pitch + 1; at <= y * pitch + t.n; at++) {
      worst[0] = std::fmax(worst[0], std::fabs(got[at] - want[at]));
      worst[1] = std::fmax(worst[1], got[at] != first[at]);
    }
  }
  MPI_Allreduce(MPI_IN_PLACE, worst, 2, MPI_DOUBLE, MPI_MAX, t.grid);
  if (t.coords[0] + t.coords[1] == 0)
    std::printf("%-8s %9.1f us a step, %9.1f of them on the host; error %.1e, %s\n", name,
                1e6 * seconds / steps, 1e6 * queueing / steps, worst[0],
                worst[1] == 0 ? "equal" : "DIFFERENT");
  return worst[0] < 1e-9 && worst[1] == 0;
}

static void choose_gpu() {
  MPI_Comm node;
  int local_rank, gpus;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
  MPI_Comm_rank(node, &local_rank);
  MPI_Comm_free(&node);
  check(cudaGetDeviceCount(&gpus));
  check(cudaSetDevice(local_rank % gpus));
}

static void make_requests(Tile &t, int array) {
  int pitch = t.n + 2, parts = t.n / kBlock;
  double *cells = t.cells[array];
  MPI_Datatype in_column;
  MPI_Type_create_resized(MPI_DOUBLE, 0, pitch * sizeof(double), &in_column);
  MPI_Type_commit(&in_column);
  for (int side = 0; side < 4; side++) {
    int other = t.neighbors[side];
    MPI_Recv_init(cells, 1, t.halos[side], other, side ^ 1, t.queue, &t.persistent[array][side]);
    MPI_Send_init(cells, 1, t.edges[side], other, side, t.queue, &t.persistent[array][4 + side]);

    size_t across = side < 2 ? pitch : 1, along = side < 2 ? 1 : pitch;
    double *halo = cells + along + across * (side % 2 ? t.n + 1 : 0),
           *edge = side % 2 ? halo - across : halo + across;
    MPI_Datatype type = side < 2 ? MPI_DOUBLE : in_column;
    MPI_Precv_init(halo, parts, kBlock, type, other, side ^ 1, t.queue, MPI_INFO_NULL,
                   &t.partitioned[array][side]);
    MPI_Psend_init(edge, parts, kBlock, type, other, side, t.queue, MPI_INFO_NULL,
                   &t.partitioned[array][4 + side]);
  }
  MPI_Type_free(&in_column);
  for (int side = 0; side < 4; side++) {
    MPIX_Prequest_create(t.partitioned[array][side], &t.receives[array].of[side]);
    MPIX_Prequest_create(t.partitioned[array][4 + side], &t.sends[array].of[side]);
  }
}

static void free_requests(Tile &t, int array) {
  for (MPIX_Prequest &prequest : t.receives[array].of) MPIX_Prequest_free(&prequest);
  for (MPIX_Prequest &prequest : t.sends[array].of) MPIX_Prequest_free(&prequest);
  for (MPI_Request &request : t.persistent[array]) MPI_Request_free(&request);
  for (MPI_Request &request : t.partitioned[array]) MPI_Request_free(&request);
}

static Tile make_tile(int n) {
  Tile t = {};
  t.n = n;
  int size, rank, periodic[] = {1, 1};
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  MPI_Dims_create(size, 2, t.dims);
  MPI_Cart_create(MPI_COMM_WORLD, 2, t.dims, periodic, 1, &t.grid);
  MPI_Comm_rank(t.grid, &rank);
  MPI_Cart_coords(t.grid, rank, 2, t.coords);
  for (int side = 0; side < 4; side++) {
    MPI_Cart_shift(t.grid, side / 2, 1, &t.neighbors[side & 2], &t.neighbors[side | 1]);
    t.edges[side] = line(n, side / 2, side % 2 ? n : 1);
    t.halos[side] = line(n, side / 2, side % 2 ? n + 1 : 0);
  }
  for (double *&cells : t.cells) check(cudaMalloc(&cells, sizeof(double) * (n + 2) * (n + 2)));
  check(cudaStreamCreate(&t.stream));

  MPI_Info info;
  MPIX_Stream stream;
  MPI_Info_create(&info);
  MPI_Info_set(info, "type", "cudaStream_t");
  MPIX_Info_set_hex(info, "value", &t.stream, sizeof t.stream);
  MPIX_Stream_create(info, &stream);
  MPIX_Stream_comm_create(t.grid, stream, &t.queue);
  MPIX_Stream_free(&stream);
  MPI_Info_set(info, "halyard_match_once", "true");
  MPI_Comm_set_info(t.queue, info);
  MPI_Info_free(&info);
  return t;
}

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  int n = argc > 1 ? std::atoi(argv[1]) : 1024, steps = argc > 2 ? std::atoi(argv[2]) : 1000;
  if (n < kBlock || n > 65536 || n % kBlock != 0 || steps < 2 || steps % 2 != 0) {
    std::fprintf(
        stderr, "usage: stencil [cells per side: a multiple of 16, up to 65536] [an even number of steps]\n");
    MPI_Abort(MPI_COMM_WORLD, 2);
  }
  choose_gpu();
  Tile tile = make_tile(n);
  std::vector<double> first;
  bool right = measure(tile, "ordinary", run_ordinary, steps, first);
  for (int array = 0; array < 2; array++) make_requests(tile, array);
  right &= measure(tile, "stream", run_stream, steps, first);
  right &= measure(tile, "graph", run_graph, steps, first);
  right &= measure(tile, "fused", run_fused, steps, first);
  for (int array = 0; array < 2; array++) free_requests(tile, array);
  MPI_Finalize();
  return right ? 0 : 1;
}
