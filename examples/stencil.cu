// Heat diffusion on a periodic 2-D grid in device memory, with a halo exchange by subarray datatypes.
// It runs the same steps three ways, times them, and checks each against the exact answer.
//
//   HALYARD_CXX=nvcc mpicxx -O2 examples/stencil.cu -o stencil
//   mpirun -n 4 ./stencil [cells per side of each rank's tile] [steps]
#include <cuda_runtime.h>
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

// A tile has n by n cells inside a halo that is one cell wide.
__global__ void diffuse(double *next, const double *now, int n) {
  int x = blockIdx.x * blockDim.x + threadIdx.x + 1, y = blockIdx.y + 1;
  size_t pitch = n + 2, at = y * pitch + x;
  if (x <= n) next[at] = now[at] / 2 + (now[at - 1] + now[at + 1] + now[at - pitch] + now[at + pitch]) / 8;
}

struct Tile {
  int n, dims[2], coords[2];
  int neighbors[4];  // below and above in each dimension
  MPI_Datatype edges[4], halos[4];
  double *cells[2];
  cudaStream_t stream;
  MPI_Comm grid, queue;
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

static void launch(const Tile &t, int from) {
  diffuse<<<dim3((t.n + 255) / 256, t.n), 256, 0, t.stream>>>(t.cells[1 - from], t.cells[from], t.n);
}

// Ordinary calls wait for the kernel before them, because the stream is a blocking one.
static void run_plain(const Tile &t, int steps) {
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

// The host only queues the work.
static void run_enqueued(const Tile &t, int steps) {
  for (int step = 0; step < steps; step++) {
    MPI_Request requests[8];
    double *cells = t.cells[step % 2];
    for (int side = 0; side < 4; side++) {
      MPIX_Irecv_enqueue(cells, 1, t.halos[side], t.neighbors[side], side ^ 1, t.queue, &requests[side]);
      MPIX_Isend_enqueue(cells, 1, t.edges[side], t.neighbors[side], side, t.queue, &requests[4 + side]);
    }
    MPIX_Waitall_enqueue(8, requests, MPI_STATUSES_IGNORE);
    launch(t, step % 2);
  }
}

static void run_graph(const Tile &t, int steps) {
  cudaGraph_t graph;
  cudaGraphExec_t two_steps;
  check(cudaStreamBeginCapture(t.stream, cudaStreamCaptureModeGlobal));
  run_enqueued(t, 2);
  check(cudaStreamEndCapture(t.stream, &graph));
  check(cudaGraphInstantiate(&two_steps, graph, 0));
  for (int step = 0; step < steps; step += 2) check(cudaGraphLaunch(two_steps, t.stream));
  check(cudaStreamSynchronize(t.stream));
  check(cudaGraphExecDestroy(two_steps));
  check(cudaGraphDestroy(graph));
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

static bool measure(const Tile &t, const char *name, void run(const Tile &, int), int steps) {
  std::vector<double> got = wave(t, 0), want = wave(t, steps);
  size_t bytes = got.size() * sizeof(double), pitch = t.n + 2;
  check(cudaMemcpy(t.cells[0], got.data(), bytes, cudaMemcpyHostToDevice));
  MPI_Barrier(t.grid);
  double start = MPI_Wtime();
  run(t, steps);
  check(cudaStreamSynchronize(t.stream));
  double seconds = MPI_Wtime() - start, error = 0;
  check(cudaMemcpy(got.data(), t.cells[0], bytes, cudaMemcpyDeviceToHost));
  for (int y = 1; y <= t.n; y++)
    for (int x = 1; x <= t.n; x++)
      error = std::fmax(error, std::fabs(got[y * pitch + x] - want[y * pitch + x]));
  MPI_Allreduce(MPI_IN_PLACE, &error, 1, MPI_DOUBLE, MPI_MAX, t.grid);
  if (t.coords[0] + t.coords[1] == 0)
    std::printf("%-8s %9.1f us a step, error %.1e\n", name, 1e6 * seconds / steps, error);
  return error < 1e-9;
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

static Tile make_tile(int n) {
  Tile t = {n};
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
  MPI_Info_free(&info);
  return t;
}

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  int n = argc > 1 ? std::atoi(argv[1]) : 1024, steps = argc > 2 ? std::atoi(argv[2]) : 1000;
  if (n < 1 || n > 65535 || steps < 2 || steps % 2 != 0) {
    std::fprintf(stderr, "usage: stencil [cells per side, 1 to 65535] [an even number of steps]\n");
    MPI_Abort(MPI_COMM_WORLD, 2);
  }
  choose_gpu();
  Tile tile = make_tile(n);
  bool right = measure(tile, "plain", run_plain, steps);
  right &= measure(tile, "enqueued", run_enqueued, steps);
  right &= measure(tile, "graph", run_graph, steps);
  MPI_Finalize();
  return right ? 0 : 1;
}
