"""Other MPIs' launchers, where they are on PATH. Slurm is in cluster_test.py."""
import shutil
import unittest

from launching import PARTNER, PROBE, LaunchCase

HYDRA, PRRTE = shutil.which("mpiexec.hydra"), shutil.which("prterun")


class Launchers(LaunchCase):
    def check(self, *launcher):
        lines = self.lines(self.execute(*launcher, "-n", 3, PROBE, "exchange"))
        self.assertEqual([line.split()[::2] for line in lines], [[rank, "3"] for rank in "012"])
        lines = self.lines(self.execute(*launcher, "-n", 1, PROBE, "describe", ":", "-n", 1, PROBE,
                                        "describe"))
        self.assertEqual([line.split()[1] for line in lines], ["0", "1"])
        self.assertEqual(self.lines(self.execute(*launcher, "-n", 2, PROBE, "system", 1, PROBE)),
                         ["hello 0 of 1"])
        self.assertIn("cannot spawn", self.execute(*launcher, "-n", 1, PARTNER, "spawn", 1, "where")[2])
        self.assertEqual(self.execute(*launcher, "-n", 3, PROBE, "abort", 1, 7)[0], 7)

    @unittest.skipUnless(HYDRA, "mpiexec.hydra is not on PATH")
    def test_hydra(self):
        self.check(HYDRA, "-iface", "lo")
        self.check(HYDRA, "-iface", "lo", "-pmi-port")

    @unittest.skipUnless(PRRTE, "prterun is not on PATH")
    def test_prrte(self):
        self.check(PRRTE, "--allow-run-as-root", "--map-by", ":oversubscribe")

    def test_a_launcher_that_cannot_be_used_is_an_error(self):
        for variables, pattern in [
            ({"SLURM_STEP_NUM_TASKS": "4"}, "--mpi=pmix"),
            ({"PMI_FD": "99", "PMI_RANK": "0", "PMI_SIZE": "2"}, "PMI_FD is \"99\""),
            ({"PMI_FD": "0", "PMI_RANK": "2", "PMI_SIZE": "2"}, "PMI_RANK"),
        ]:
            status, out, err = self.execute(PROBE, env={**self.env, **variables})
            self.assertEqual((status != 0, out), (True, ""))
            self.assertRegex(err, pattern)


if __name__ == "__main__":
    unittest.main()
