"""halyard-model, which also checks that the ranks' schedules fit together on machines too large to run."""
import os
import pathlib
import subprocess
import unittest

MODEL = pathlib.Path(os.environ["TEST_PREFIX"]) / "bench/halyard-model"


def run(arguments):
    return subprocess.run([MODEL, *arguments.split()], capture_output=True, text=True, timeout=250)


class CostModel(unittest.TestCase):
    def lines(self, arguments):
        result = run(arguments)
        self.assertEqual(result.returncode, 0, result.stderr)
        return [line.split() for line in result.stdout.splitlines()]

    def microseconds(self, arguments):
        return float(self.lines(f"--each {arguments}")[0][2])

    def test_each_collective_stays_near_the_published_cost_and_has_no_step(self):
        lines = self.lines("--nodes 2,3,11 --ranks 4,7")
        self.assertEqual(len(lines), 10 * 6)
        for words in lines:
            with self.subTest(" ".join(words)):
                self.assertLessEqual(float(words[5]), 1.5)
                self.assertLessEqual(float(words[10]), 1.25)

    def test_short_blocks_from_8192_ranks_take_no_ring(self):
        for machine in ("--nodes 1024 --ranks 8", "--nodes 64 --ranks 128"):
            self.assertLess(self.microseconds(f"{machine} --bytes 64 allgather"), 150)

    def test_a_long_sum_on_gpus_takes_less_than_one_card_would(self):
        one_card = 2**26 / 25e3
        case = "--device --nodes 100 --ranks 8 --bytes 67108864 allreduce"
        self.assertLess(self.microseconds(case), one_card)

    def test_a_case_worked_out_by_hand(self):
        # Rank 0 sends 8 bytes to the other node, whose first rank passes them on.
        expected = (100 + 0.5) + (0.3 + 0.1)
        case = "--nodes 2 --ranks 2 --latency 100 --bytes 8 bcast"
        self.assertAlmostEqual(self.microseconds(case), expected)

    def test_a_sample_of_equal_nodes_takes_as_long_as_all(self):
        case = "--nodes 16 --ranks 8 --bytes 1048576 allreduce"
        self.assertAlmostEqual(self.microseconds(f"--sample {case}") / self.microseconds(case), 1, delta=0.05)

    def test_bad_input_is_named(self):
        for arguments in ("--nodes 1", "--ranks 4,", "--bytes 1G", "allsum"):
            result = run(arguments)
            self.assertEqual(result.returncode, 1)
            self.assertIn(arguments.split()[-1], result.stderr)


if __name__ == "__main__":
    unittest.main()
