"""halyard-bench --survey on one host. tests/network has a host that is slowed.

A loaded machine may make anything slow, so no test here depends on that verdict.
"""
import os
import pathlib
import sys
import unittest

from launching import PREFIX, LaunchCase

SURVEY = PREFIX / "bin/halyard-bench", "--survey"
FINISHED = 0, 3
MACHINES = pathlib.Path(__file__).parent.parent / "topo/machines.py"


class Survey(LaunchCase):
    def test_wrong_data_is_traced_to_its_link(self):
        preload = f"LD_PRELOAD={PREFIX}/tests/diagnosis/libdiagnosis_lossy.so"
        status, out, _ = self.mpirun("-n", 3, "-x", "CUDA_VISIBLE_DEVICES=", "-x", preload, *SURVEY)
        self.assertEqual(status, 1, out)
        self.assertIn("Host memory inside nodes", out)
        self.assertRegex(out, r"WRONG DATA on the link of \S+ \(rank 0\), \S+ \(rank 2\)\n")
        self.assertEqual(out.count("WRONG DATA on"), 1)

    def test_it_takes_no_other_option(self):
        status, _, err = self.mpirun("-n", 1, *SURVEY, "latency")
        self.assertEqual(status, 2)
        self.assertIn("--survey takes no cases or other options", err)

    @unittest.skipUnless(os.environ.get("TEST_STANDIN") == "1", "needs the GPU stand-in")
    def test_flaws_of_gpus(self):
        self.env.update(STANDIN_GPUS="2", STANDIN_GDRCOPY="1", HALYARD_GPU_FALLBACK="quiet")
        # Each rank gets one of the machine's packages, and both GPUs are on the first.
        machine = self.write("machine.xml", self.execute(sys.executable, "-B", MACHINES, "switched")[1])
        status, out, err = self.mpirun("-n", 2, *SURVEY, env=dict(
            self.env, HWLOC_XMLFILE=machine, STANDIN_PCI="0000:13:00.0,0000:14:00.0"))
        self.assertIn(status, FINISHED, err)
        self.assertIn("Device memory inside nodes, 1 link", out)
        self.assertNotRegex(out, "GDRCopy|IPC|shares its GPU|WRONG")
        self.assertRegex(out, r"far from its GPU: \S+ \(rank 1, GPU 0000:14:00.0\)\n")

        self.env.update(HALYARD_GPU_CPU_ACCESS="off", HALYARD_GPU_IPC="off", HALYARD_SIMULATED_NODE_SIZE="3")
        status, out, err = self.mpirun("-n", 4, *SURVEY)
        self.assertIn(status, FINISHED, err)
        for pattern in ("Device memory between nodes", "No GDRCopy", "No CUDA IPC",
                        "No GPUDirect, because UCX",
                        r"shares its GPU with another: \S+ \(rank 2, GPU \S+\)\n"):
            self.assertRegex(out, pattern)


if __name__ == "__main__":
    unittest.main()
