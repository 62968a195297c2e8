"""The ways out of a process that has finalized, and processes whose standard streams are closed."""
import itertools
import unittest

from launching import MPIRUN, PREFIX, LaunchCase

EXITS = PREFIX / "tests/bin/launch_exits"
USES = "session", "world", "both"


class Exits(LaunchCase):
    def test_every_way_out_is_clean(self):
        ways = "handler", "destructor", "_exit", "quick_exit"
        cases = [*itertools.product(USES, ways, (-1, 1), ["auto"]),
                 *itertools.product(["session"], ways, [1], ["ucx"]), ("session", "exec", 1, "auto")]
        for use, way, rank, transport in cases:
            with self.subTest(use=use, way=way, rank=rank, transport=transport):
                self.env["HALYARD_TRANSPORT"] = transport
                self.assertEqual(self.lines(self.mpirun("-n", 3, EXITS, use, way, rank)), [])

    def test_failures_are_still_reported(self):
        for use in USES:
            with self.subTest(use):
                self.assert_failure(self.mpirun("-n", 2, EXITS, use, "unfinalized", -1), 1,
                                    "without calling MPI_Finalize")
                self.assert_failure(self.mpirun("-n", 2, EXITS, use, "failure", 1), 5, "rank 1 .* status 5")

    def test_closed_streams_are_not_reused(self):
        self.assertEqual(self.execute(EXITS, "streams")[0], 0)
        for transport in "auto", "ucx":
            self.env["HALYARD_TRANSPORT"] = transport
            closing = "sh", "-c", 'exec "$@" <&- >&- 2>&-', "sh"
            result = self.execute(*closing, MPIRUN, "-n", 2, EXITS, "streams")
            self.assertEqual(result[0], 0)


if __name__ == "__main__":
    unittest.main()
