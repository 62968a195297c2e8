"""The report on a hang, --check and --profile."""
import re
import signal
import unittest

from launching import MPIRUN, PREFIX, LaunchCase

MISTAKES = PREFIX / "tests/bin/diagnosis_mistakes"
SECONDS = r", for [\d.]+ s: "


class Hangs(LaunchCase):
    def first_report(self, ranks, mistake, *options):
        """A job whose report has begun, without being asked for."""
        job = self.start(MPIRUN, "-n", ranks, *options, MISTAKES, mistake,
                         env=dict(self.env, HALYARD_STALL_SECONDS="1"))
        self.assertRegex(job.stderr.readline(), f"seems to hang.* {ranks} of {ranks} ranks")
        return job

    def end(self, job):
        job.terminate()
        text = job.stderr.read()
        self.finish(job)
        return text

    def test_reports(self):
        cases = [
            (5, "ring", [
                f"ranks 0-4{SECONDS}MPI_Send on MPI_COMM_WORLD, sending 4194304 bytes of host memory "
                "with tag 7 to ranks 1, 2, 3, 4, 0 respectively",
                "cycle of waits: rank 0 -> 1 -> 2 -> 3 -> 4 -> 0"]),
            (3, "tag", [
                f"rank 0{SECONDS}MPI_Recv on MPI_COMM_WORLD, receiving 8 bytes .* tag 5 from rank 1",
                f"ranks 1-2{SECONDS}MPI_Finalize; not joined by rank 0",
                "unmatched at rank 0: 8 bytes from rank 1 with tag 4 on MPI_COMM_WORLD",
                "cycle of waits: rank 0 -> 1 -> 0"]),
            (2, "poll", [f"ranks 0-1{SECONDS}MPI_Test .* with any tag from any rank"]),
        ]
        for transport in "auto", "ucx":
            for ranks, mistake, patterns in cases:
                with self.subTest(mistake=mistake, transport=transport):
                    text = self.end(self.first_report(ranks, mistake, "-x", f"HALYARD_TRANSPORT={transport}"))
                    for pattern in patterns:
                        self.assertRegex(text, pattern)

    def test_a_hang_on_sizes_that_differ_ends_the_job(self):
        cases = {
            "empty": "MPI_Allreduce on MPI_COMM_WORLD: rank 0 passed 8 bytes, and rank 2 passed 0",
            "short": "MPI_Bcast on MPI_COMM_WORLD: rank 0 passed 4194304 bytes, and rank 2 passed 4",
            "gatherv": "MPI_Gatherv on MPI_COMM_WORLD: rank 2 sends nothing to rank 0, which expects a block",
            "scatterv": "MPI_Scatterv on .*: rank 0 sends a block to rank 2, which expects nothing",
            "alltoallw": "MPI_Alltoallw on .*: rank 0 waits, and the ranks' counts disagree in several",
            "allgatherv": "MPI_Allgatherv on .*: rank . waits, and the ranks' counts disagree in several",
            "neighbors": "MPI_Neighbor_alltoallv on .*: rank 2 sends nothing to rank 0, which expects",
            "persistent": "MPI_Wait on .* persistent collective request: rank 0 passed 4 bytes, and rank 2",
            "inter_bcast": "MPI_Bcast on .*: rank 0 passed 4 bytes, and rank 2 passed 0",
            "inter_allgather": "MPI_Allgather on .*: rank 1 sends nothing to rank 2, which expects a block",
        }
        env = dict(self.env, HALYARD_SIMULATED_NODE_SIZE="3", HALYARD_SHARED_COLLECTIVES="never")
        late = self.start(MPIRUN, "-n", 3, "--timeout", 4, MISTAKES, "late", env=env)
        jobs = {mistake: self.start(MPIRUN, "-n", 3, MISTAKES, mistake, env=env) for mistake in cases}
        for mistake, job in jobs.items():
            with self.subTest(mistake):
                status, _, err = self.finish(job)
                self.assertNotEqual(status, 0)
                self.assertRegex(err, f"mpirun: the job hung because the sizes differ in {cases[mistake]}")
        status, _, err = self.finish(late)
        self.assertEqual((status, "sizes differ" in err), (124, False), err)

    def test_a_collective_that_all_have_called_is_pointed_out(self):
        self.assertRegex(self.end(self.first_report(2, "roots", "-x", "HALYARD_SHARED_COLLECTIVES=never")),
                         f"ranks 0-1{SECONDS}MPI_Bcast on MPI_COMM_WORLD; no rank is missing, so the arg")

    def test_quit_reports_and_the_job_goes_on(self):
        job = self.first_report(2, "ring")
        job.send_signal(signal.SIGQUIT)
        self.assertIn("halyard: 2 of 2 ranks are waiting in MPI:\n", iter(job.stderr.readline, ""))
        self.assertRegex(self.end(job), "ended by signal 15")

    def test_timeout_names_who_has_not_joined(self):
        patterns = (f"ranks 0-1, 4{SECONDS}MPI_Allreduce on rows\\?; not joined by ranks 2-3",
                    "rank 3: not waiting in MPI", "cycle of waits: rank 0 -> 2 -> 0")
        for seconds in 3, 30:  # on a busy machine the first limit may pass before the job hangs
            status, _, err = self.mpirun("-n", 5, "--timeout", seconds, MISTAKES, "absent")
            self.assertEqual(status, 124)
            if all(re.search(pattern, err) for pattern in patterns):
                break
        for pattern in patterns:
            self.assertRegex(err, pattern)


class Checks(LaunchCase):
    def test_a_right_program_passes(self):
        self.assertEqual(self.lines(self.mpirun("-n", 3, "--check", MISTAKES, "none")), ["ready"] * 3)

    def test_a_switch_takes_the_usual_words(self):
        for word, on in zip(["1", "Yes", "TRUE", "0", "no", "false"], [True] * 3 + [False] * 3):
            self.env.update(HALYARD_CHECK=word, HALYARD_NCCL=word, HALYARD_GPU_IPC=word, HALYARD_LOG="0")
            self.env["LSAN_OPTIONS"] = "detect_leaks=0"
            status, _, err = self.mpirun("-n", 1, MISTAKES, "leak")
            self.assertEqual((status, "not freed" in err), (0, on), err)

    def test_mistakes_are_named(self):
        cases = {
            "call": ["called MPI_Allreduce", "called MPI_Barrier"],
            "root": ["MPI_Bcast with root 0", "MPI_Bcast with root 1"],
            "op": ["MPI_Iallreduce with MPI_MAX", "MPI_Iallreduce with MPI_SUM"],
            "size": ["MPI_Gather with 4 bytes", "MPI_Gather with 5 bytes"],
            "extra": ["called MPI_Ibcast"],
        }
        for mistake, phrases in cases.items():
            with self.subTest(mistake):
                status, _, err = self.mpirun("-n", 3, "--check", MISTAKES, mistake)
                self.assertNotEqual(status, 0)
                for phrase in phrases:
                    self.assertIn(phrase, err)

    def test_leaks_are_warnings(self):
        status, _, err = self.mpirun("-n", 1, "--check", MISTAKES, "leak")
        self.assertEqual(status, 0)
        for leak in ("2 requests from MPI_Recv_init", "1 datatype from MPI_Type_vector",
                     "1 communicator from MPI_Comm_dup", "1 window from MPI_Win_create_dynamic"):
            self.assertRegex(err, f"warning: not freed: {leak}\n.*process.*\n +in handles at .*mistakes.c:")

    def test_profile_counts_calls_bytes_and_paths(self):
        status, _, err = self.mpirun("-n", 3, "--profile", MISTAKES, "none")
        self.assertEqual(status, 0)
        for pattern in r"MPI_Sendrecv +9 +360 ", r"MPI_Bcast +3 +120 ", r"shm-eager +\d+ +\d+", "Imbalance: ":
            self.assertRegex(err, pattern)


if __name__ == "__main__":
    unittest.main()
