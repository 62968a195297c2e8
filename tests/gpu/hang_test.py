"""The report on a hang names what streams and kernels wait for."""
import unittest

from launching import MPIRUN, PREFIX, LaunchCase


class Hang(LaunchCase):
    def test_waits_outside_mpi_are_reported(self):
        job = self.start(MPIRUN, "-n", 3, PREFIX / "tests/bin/gpu_stream_test",
                         "--gtest_also_run_disabled_tests", "--gtest_filter=*DISABLED_Hang",
                         env=dict(self.env, HALYARD_STALL_SECONDS="1"))
        self.assertRegex(job.stderr.readline(), "seems to hang.* 3 of 3 ranks")
        job.terminate()
        report = job.stderr.read()
        self.finish(job)
        waits = ("MPIX_Wait_enqueue", 5), ("MPIX_Recv_enqueue", 6), ("MPIX_Parrived", 7)
        for rank, (call, tag) in enumerate(waits):
            self.assertRegex(report, f"rank {rank}, for .*: {call} on .*, receiving 8 bytes of "
                                     f"device memory with tag {tag} from rank {(rank + 2) % 3}")


if __name__ == "__main__":
    unittest.main()
