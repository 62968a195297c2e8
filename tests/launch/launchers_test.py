"""Other launchers: a plain one, and other MPIs' where they are on PATH. Slurm is in cluster_test.py."""
import os
import shutil
import socket
import threading
import unittest

from launching import LIFECYCLE, PARTNER, PATIENCE, PREFIX, PROBE, LaunchCase

EXITS = PREFIX / "tests/bin/launch_exits"
CURRENT_PMIX = os.getenv("TEST_PMIX_LIBRARY_DIR", str(PREFIX.parent / "build-test/guest/pmix/alone"))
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
        result = self.execute(*launcher, "-n", 3, "env", "HALYARD_TRANSPORT=ucx", LIFECYCLE,
                              "sessions_after_world")
        self.assertEqual(self.lines(result), ["3"] * 9)
        for use, way in ("world", "_exit"), ("session", "handler"), ("both", "quick_exit"):
            self.assertEqual(self.lines(self.execute(*launcher, "-n", 2, EXITS, use, way, -1)), [])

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

    def test_a_program_typed_into_an_interactive_step_is_one_rank(self):
        self.env.update(SLURM_STEP_NUM_TASKS="4", SLURM_PTY_PORT="4000", SLURM_TASK_PID=str(os.getpid()))
        pmi2 = {"PMI_FD": "9", "PMI_RANK": "0", "PMI_SIZE": "4"}
        for plugin in {}, {"PMIX_NAMESPACE": "slurm.pmix.1.0"}, pmi2:
            typed = {"env": {**self.env, **plugin}, "start_new_session": True}
            self.assertEqual(self.lines(self.execute(PROBE, **typed)), ["hello 0 of 1"])
            self.assertEqual(self.lines(self.mpirun("-n", 2, PROBE, "sum", **typed)), ["2 ranks"])
        self.assertIn("--mpi=pmix", self.execute(PROBE)[2])  # the step's own task


class SlurmsPmix(LaunchCase):
    """Two nodes of two ranks, under a stand-in for Slurm's server."""

    def srun(self, *words):
        result = self.execute(PREFIX / "tests/bin/pmix_server", 2, 2, *words)
        self.fences = [int(line.split()[1]) for line in result[1].splitlines() if line.startswith("fence")]
        return [line for line in self.lines(result) if not line.startswith("fence")]

    def test_ranks_know_their_nodes(self):
        for variables in {}, {"TEST_PMIX_WITHOUT_MAP": "1"}:
            self.env.update(variables)
            lines = self.srun(PROBE, "exchange")
            self.assertEqual([line.split()[::2] for line in lines], [[rank, "2"] for rank in "0123"])

    def test_leaving_collects_no_addresses(self):
        self.srun(PROBE)
        self.assertLess(4 * max(self.fences[-2:]), self.fences[-3], self.fences)

    def test_a_first_session_may_follow_finalize(self):
        self.assertEqual(self.srun(LIFECYCLE, "sessions_after_world"), ["4"] * 12)

    def test_closed_streams_are_not_reused(self):
        self.assertEqual(self.srun(EXITS, "streams"), [])


@unittest.skipUnless(os.path.isdir(CURRENT_PMIX), "scripts/install-guest has fetched no current PMIx")
class SlurmsCurrentPmix(SlurmsPmix):
    def setUp(self):
        super().setUp()
        self.env["LD_LIBRARY_PATH"] = CURRENT_PMIX
        self.env["LSAN_OPTIONS"] = "detect_leaks=0"  # its plug-ins leak, and are unloaded before the report


class PlainLauncher(LaunchCase):
    """The least that a PMI-1 server can be: it does not say where ranks are, and hangs up on them."""

    def serve(self, end, name, store, fence):
        with end, end.makefile("rw") as stream:
            for line in stream:
                request = dict(word.split("=", 1) for word in line.split())
                reply = "cmd=reply rc=" + ("0" if request["cmd"] in ("init", "put", "finalize") else "-1")
                if request["cmd"] == "put":
                    store[request["key"]] = request["value"]
                elif request["cmd"] == "get" and request["key"] in store:
                    reply = "cmd=get_result rc=0 value=" + store[request["key"]]
                elif request["cmd"] == "get_my_kvsname":
                    reply = "cmd=my_kvsname kvsname=" + name
                elif request["cmd"] == "barrier_in":
                    fence.wait(PATIENCE)
                    reply = "cmd=barrier_out"
                if request["cmd"] not in ("stall", "started"):
                    print(reply, file=stream, flush=True)
                if request["cmd"] == "finalize":
                    return

    def launch(self, names, *words):
        shared, ranks = ({}, threading.Barrier(len(names))), []
        for rank, name in enumerate(names):
            own, theirs = socket.socketpair()
            threading.Thread(target=self.serve, args=(own, name, *shared), daemon=True).start()
            self.env.update(PMI_FD=str(theirs.fileno()), PMI_RANK=str(rank), PMI_SIZE=str(len(names)))
            with theirs:
                ranks.append(self.start(*words, pass_fds=[theirs.fileno()]))
        return ranks

    def test_ranks_find_their_hosts_by_name(self):
        for rank in self.launch(["job", "job"], PROBE, "exchange"):
            self.assertEqual(self.lines(self.finish(rank))[0].split()[2], "2")

    def test_a_first_session_may_follow_finalize(self):
        self.env["HALYARD_TRANSPORT"] = "ucx"
        for rank in self.launch(["job"] * 5, LIFECYCLE, "sessions_after_world"):
            self.assertEqual(self.lines(self.finish(rank)), ["5"] * 3)

    def test_messages_of_another_job_are_not_taken(self):
        """Two jobs are given each other's addresses, as if a port had been reused. They are named as
        mpirun's are, since MPI_Finalize would otherwise wait for a message."""
        self.env["HALYARD_TRANSPORT"] = "ucx"
        for second, seconds, want in ("job", PATIENCE, "1 arrived"), ("other", 1, "0 arrived"):
            ranks = self.launch(["halyard-job", "halyard-" + second], PROBE, "listen", seconds)
            self.assertEqual([self.lines(self.finish(rank)) for rank in ranks], [[], [want]])


if __name__ == "__main__":
    unittest.main()
