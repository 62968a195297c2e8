"""Passes arrays on the GPU through mpi4py, for scripts/test-gpu. The argument is cupy or torch."""
import importlib
import sys

from mpi4py import MPI

world = MPI.COMM_WORLD
rank, size = world.Get_rank(), world.Get_size()
library = importlib.import_module(sys.argv[1])

if sys.argv[1] == "cupy":
    library.cuda.Device(rank % library.cuda.runtime.getDeviceCount()).use()
    placement = {}
else:
    library.cuda.set_device(rank % library.cuda.device_count())
    placement = {"device": "cuda"}


def filled(count, value):
    return library.full((count,), value, dtype=library.int32, **placement)


def expect(array, value, call):
    if not bool((array == value).all()):
        sys.exit(f"rank {rank}: {call} of {len(array)} ints did not give {value}")


assert "Halyard" in MPI.Get_library_version(), "mpi4py has loaded another MPI"
for ints in (2, 1000, 1 << 22):
    received = filled(ints, -1)
    world.Sendrecv(filled(ints, rank), (rank + 1) % size, recvbuf=received, source=(rank - 1) % size)
    expect(received, (rank - 1) % size, "Sendrecv")
    world.Allreduce(filled(ints, rank + 1), received)
    expect(received, size * (size + 1) // 2, "Allreduce")
    blocks = filled(ints * size, -1)
    world.Alltoall(filled(ints * size, rank), blocks)
    for peer in range(size):
        expect(blocks[peer * ints:(peer + 1) * ints], peer, "Alltoall")

    # With torch the process has loaded NCCL, so only persistent requests map the peers' arrays.
    sent = filled(ints, rank)
    requests = [world.Recv_init(received, (rank - 1) % size), world.Send_init(sent, (rank + 1) % size)]
    for _ in range(3):
        MPI.Prequest.Startall(requests)
        MPI.Request.Waitall(requests)
    for request in requests:
        request.Free()
    expect(received, (rank - 1) % size, "Send_init")
