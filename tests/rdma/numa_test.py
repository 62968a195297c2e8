"""Binding, and where memory lands, in a guest (guest.py) with two NUMA nodes of two cores each."""
import unittest

import guest
from launching import PREFIX, LaunchCase

PLACEMENT = PREFIX / "tests/bin/rdma_placement"


class Numa(LaunchCase):
    def test_ranks_are_bound_as_asked(self):
        show = "sh", "-c", "echo $PMI_RANK $(taskset --cpu-list --pid $$ | cut -d: -f2)"
        for options, cpus in (("--map-by numa --bind-to numa", ["0,1", "2,3", "0,1", "2,3"]),
                              ("--map-by numa --bind-to core", ["0", "2", "1", "3"]),
                              ("--map-by core --bind-to core", ["0", "1", "2", "3"])):
            with self.subTest(options):
                self.assertEqual(self.lines(self.mpirun("-n", 4, *options.split(), *show)),
                                 [f"{rank} {cpus[rank]}" for rank in range(4)])

    def test_memory_is_on_the_node_of_its_rank(self):
        result = self.mpirun("-n", 2, "--map-by", "numa", "--bind-to", "numa", PLACEMENT)
        line = "rank {0} on {1}: Alloc_mem {1}, Win_allocate {1}, Win_allocate_shared {1}"
        self.assertEqual(self.lines(result), [line.format(0, "0x1"), line.format(1, "0x2")])


if __name__ == "__main__":
    guest.enter(numa_nodes=2)
    unittest.main()
