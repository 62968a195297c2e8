"""Mistakes that run as they do on other MPI libraries, and that --check reports."""
import os
import subprocess
import tempfile
import unittest

from launching import MPIRUN, PREFIX

REPORTS = {
    "request_in_a_fence_epoch": "is not locked, as a call with a request needs",
    "large_count_in_gather": "recvcount stands for 8 bytes, and sendcount for 4",
    "large_count_in_scatter": "recvcount stands for 8 bytes, and sendcount for 4",
    "own_block_as_send_buffer": "pass MPI_IN_PLACE instead",
    "barrier_out_of_order": "disagree: .*MPI_Ibarrier",
    "stale_request": "MPI_Wait.*request is",
    "sum_of_bytes": "MPI_SUM does not apply to MPI_BYTE",
    "sync_on_one_rank": "did not call MPI_File_sync equally often",
}


def run(ranks, options, cases, **variables):
    with tempfile.TemporaryDirectory() as folder:
        return subprocess.run([MPIRUN, "-n", str(ranks), *options, PREFIX / "tests/bin/diagnosis_tolerated",
                               *cases], cwd=folder, env={**os.environ, **variables}, capture_output=True,
                              text=True, timeout=100)


class Tolerated(unittest.TestCase):
    def test_they_run(self):
        for ranks, variables in ((2, {}), (9, {}), (3, {"HALYARD_TRANSPORT": "ucx"}),
                                 (9, {"HALYARD_SIMULATED_NODE_SIZE": "3"})):
            with self.subTest(ranks=ranks, **variables):
                done = run(ranks, [], [*REPORTS, "removed_name"], **variables)
                self.assertEqual((done.returncode, done.stderr), (0, ""))

    def test_large_counts_run_with_each_algorithm(self):
        for algorithm in ("tree", "leaders", "rails"):
            with self.subTest(algorithm):
                done = run(6, [], ["large_count_in_gather", "large_count_in_scatter"],
                           HALYARD_COLLECTIVE_ALGORITHM=algorithm, HALYARD_SIMULATED_NODE_SIZE="3")
                self.assertEqual((done.returncode, done.stderr), (0, ""))

    def test_check_ends_the_job_with_the_cause(self):
        for case, report in REPORTS.items():
            with self.subTest(case):
                done = run(2, ["--check"], [case])
                self.assertNotEqual(done.returncode, 0)
                self.assertRegex(done.stderr, report)

    def test_check_warns_once_of_a_removed_name(self):
        done = run(1, ["--check"], ["removed_name"])
        self.assertEqual((done.returncode, done.stderr),
                         (0, "halyard: MPI-3.0 removed MPI_Type_extent; use MPI_Type_get_extent\n"))


if __name__ == "__main__":
    unittest.main()
