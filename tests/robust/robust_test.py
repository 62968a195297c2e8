"""Halyard in hard surroundings, and when things fail.

By hand, `robust_test.py --kills 500 --depth 8 [unittest's arguments]` goes further than CI does.
"""
import argparse
import concurrent.futures
import itertools
import os
import pathlib
import random
import re
import shutil
import signal
import sys
import time
import unittest

from launching import MPIRUN, PREFIX, LaunchCase, descendants, eventually

STRESS, SITUATIONS, GUEST, STARVE, DIE = (
    PREFIX / "tests/bin" / name
    for name in ("robust_stress", "robust_situations", "robust_guest", "librobust_starve.so",
                 "librobust_die.so"))
LIBRARY = PREFIX / "lib/libmpi_abi.so.1"
SANITIZED = "-fsanitize" in (PREFIX / "bin/mpicc").read_text()
HAS_STANDIN = (PREFIX / "tests/standin/lib/libcuda.so.1").exists()
SETUPS = {"shm": {}, "ucx": {"HALYARD_TRANSPORT": "ucx"}, "nodes": {"HALYARD_SIMULATED_NODE_SIZE": "2"}}
NOBODY = 65534

parser = argparse.ArgumentParser(add_help=False)
parser.add_argument("--kills", type=int, default=20, help="how many jobs lose a rank")
parser.add_argument("--depth", type=int, default=1, help="how many calls fail in turn at each place")
OPTIONS, UNITTEST_ARGUMENTS = parser.parse_known_args()


def one_pass(*options, seed=1):
    return [STRESS, "-l", 15, "-s", 1, *options, seed, 0]


class Case(LaunchCase):
    def setUp(self):
        super().setUp()
        self.env["HALYARD_GPU_FALLBACK"] = "quiet"

    def on(self, setup):
        return {**self.env, **SETUPS[setup]}

    def assert_clean_end(self, result):
        """The job did its work, or Halyard ended it and said why."""
        status, out, err = result
        self.assertNotRegex(err, r"test failed|GPU stand-in:|Sanitizer|runtime error|[Aa]ssert|signal \d|SIG")
        self.assertIn(status, range(124), result)
        if status == 0:
            self.assertIn("rounds", out)
        else:
            self.assertRegex(err, r"(?mi)^(halyard|mpirun)\b")


class Surroundings(Case):
    def confinement(self, mounting):
        """The start of a command that runs in a mount namespace of its own."""
        confined = ["unshare", "--mount", *(["--map-root-user"] if os.getuid() != 0 else []), "sh", "-c",
                    f'{mounting} && exec "$@"', "sh"]
        if self.execute(*confined, "true")[0] != 0:
            self.skipTest("this user cannot make a mount namespace")
        return confined

    def test_a_small_dev_shm_limits_nothing(self):
        confined = self.confinement("mount -t tmpfs -o size=64m tmpfs /dev/shm")
        self.assertEqual(self.lines(self.execute(*confined, MPIRUN, "-n", 16, SITUATIONS, "alltoall")), [])
        self.assertEqual(self.lines(self.execute(*confined, MPIRUN, "-n", 2, SITUATIONS, "window")), [])

    def test_a_mask_or_a_quota_of_one_core_is_noticed(self):
        """Ranks that know that they share a core send the long blocks of an alltoall as messages."""
        self.env.update(HALYARD_LOG="paths", HALYARD_SHARED_COLLECTIVES="always")
        if len(os.sched_getaffinity(0)) > 1:
            self.assertNotIn("by shm-ring", self.execute(MPIRUN, "-n", 2, SITUATIONS, "alltoall")[2])
        quota = "mount -t tmpfs tmpfs /sys/fs/cgroup && echo 100000 100000 > /sys/fs/cgroup/cpu.max"
        for limit in "mask", "quota":
            with self.subTest(limit):
                confined = (["taskset", "-c", min(os.sched_getaffinity(0))] if limit == "mask"
                            else self.confinement(quota))
                status, _, err = self.execute(*confined, MPIRUN, "-n", 2, SITUATIONS, "alltoall")
                self.assertEqual((status, len(re.findall("65536 bytes .* by shm-ring", err))), (0, 2), err)

    def test_signal_handlers_and_mmap_stay_the_programs(self):
        for setup in "shm", "ucx":
            with self.subTest(setup):
                result = self.mpirun("-n", 2, GUEST, LIBRARY, env=self.on(setup))
                self.assertEqual(self.lines(result), ["2", "2"])

    def test_ranks_may_have_children(self):
        self.env["LSAN_OPTIONS"] = "detect_leaks=0"  # in a forked child it misses the parent's threads
        commands = {"true": [], f"{MPIRUN} -n 2 {SITUATIONS} size": ["0 of 2", "1 of 2"]}
        for setup, (command, want) in itertools.product(("shm", "ucx"), commands.items()):
            with self.subTest(setup, command=command):
                result = self.mpirun("-n", 2, SITUATIONS, "children", command, env=self.on(setup))
                self.assertEqual(self.lines(result), want)

    def test_a_plain_user_needs_nothing(self):
        # The build tree may be closed to other users.
        mpirun, program, _ = (shutil.copy(path, self.folder) for path in (MPIRUN, STRESS, LIBRARY))
        self.folder.chmod(0o755)
        user = {"user": NOBODY, "group": NOBODY, "extra_groups": []} if os.getuid() == 0 else {}
        env = {"PATH": os.defpath, "LD_LIBRARY_PATH": str(self.folder), "HOME": "/nonexistent"}
        self.lines(self.execute(mpirun, "-n", 3, program, "-H", 1, 0, env=env, **user))

    def test_signals_may_interrupt_every_system_call(self):
        for setup in "shm", "nodes":
            with self.subTest(setup):
                self.lines(self.mpirun("-n", 3, STRESS, "-i", "-l", 16, 2, 0.3, env=self.on(setup)))

    def test_a_job_may_be_stopped_and_continued(self):
        # The leak checker stops threads with SIGSTOP, and waits for ever for one that SIGCONT has discarded.
        self.env["LSAN_OPTIONS"] = "detect_leaks=0"
        job = self.start(MPIRUN, "-n", 3, STRESS, "-l", 16, 3, 0.3, env=self.on("nodes"))
        chance = random.Random(3)
        for _ in range(40):
            pid = chance.choice([job.pid, *descendants(job.pid)])
            for number in signal.SIGSTOP, signal.SIGCONT:
                send(pid, number)
                time.sleep(0.004)
        self.lines(self.finish(job))

    def under_limit(self, limit, ranks, setup):
        return self.execute("prlimit", limit, MPIRUN, "-n", ranks, *one_pass("-H"), env=self.on(setup))

    def test_a_limit_on_file_size_does_not_end_a_long_job(self):
        self.lines(self.execute("prlimit", f"--fsize={64 << 20}", MPIRUN, "-n", 2, SITUATIONS, "churn"))

    def test_few_open_files_work_or_are_named(self):
        self.assert_failure(self.under_limit("--nofile=12", 2, "shm"), 1, "open files is 12")
        for setup, ranks in ("shm", 8), ("nodes", 3):
            self.lines(self.under_limit("--nofile=32", ranks, setup))
        for setup, files in ("shm", 5), ("shm", 6), ("shm", 7), ("ucx", 8), ("ucx", 11), ("ucx", 22):
            with self.subTest(setup, files=files):
                program = ["prlimit", f"--nofile={files}", *one_pass("-H")]
                result = self.mpirun("-n", 2, *program, env=self.on(setup))
                self.assert_clean_end(result)
                self.assertTrue(result[0] == 0 or "open files" in result[1] + result[2], result)

    @unittest.skipIf(SANITIZED, "sanitizers reserve terabytes of addresses")
    def test_a_small_address_space_works_or_ends_cleanly(self):
        for mib in 16, 24, 32, 64, 128:
            with self.subTest(mib=mib):
                result = self.under_limit(f"--as={mib << 20}", 4, "shm")
                if "the program itself is out of memory" not in result[2]:
                    self.assert_clean_end(result)
        for setup in "shm", "nodes":
            self.lines(self.under_limit(f"--as={512 << 20}", 4, setup))


def send(pid, number):
    try:
        os.kill(pid, number)
    except ProcessLookupError:
        pass


def rank_of(pid):
    """None for a process that is gone, or still inside exec."""
    try:
        match = re.search(rb"\bPMI_RANK=(\d+)", pathlib.Path(f"/proc/{pid}/environ").read_bytes())
    except OSError:
        return None
    return match and int(match[1])


def ranks_of(job):
    """Those that have started, as (rank, pid)."""
    found = [(rank_of(pid), pid) for pid, (name, _) in descendants(job.pid).items() if name == STRESS.name]
    return sorted((rank, pid) for rank, pid in found if rank is not None)


class Failures(Case):
    def test_a_killed_rank_ends_the_job(self):
        for seed in range(OPTIONS.kills):
            chance, setup = random.Random(seed), list(SETUPS)[seed % len(SETUPS)]
            with self.subTest(setup, seed=seed):
                job = self.start(MPIRUN, "-n", 3, STRESS, "-s", 1, "-t", 1 + seed % 2, seed, 600,
                                 env=self.on(setup))
                eventually(lambda: ranks_of(job))
                time.sleep(chance.random() ** 2 * 0.3)
                rank, pid = chance.choice(ranks_of(job))
                send(pid, signal.SIGKILL)
                self.assert_failure(self.finish(job), 128 + signal.SIGKILL, f"rank {rank} on .* signal 9")
                self.assert_no_process()
                self.assertEqual(list(self.folder.iterdir()), [])

    def with_one_rank_changed(self, setup, ranks, rank, variables, seed):
        words = []
        for other in range(ranks):
            words += [":", "-n", 1, "env", *(variables if other == rank else []), *one_pass(seed=seed)]
        return self.mpirun("--timeout", 60, *words[1:], env=self.on(setup))

    def test_a_rank_that_dies_while_others_join_it_is_named(self):
        result = self.with_one_rank_changed("shm", 3, 0, [f"LD_PRELOAD={DIE}"], seed=1)
        self.assert_failure(result, 128 + signal.SIGKILL, "rank 0 on .* signal 9")

    def starve_in_turn(self, setup, ranks, rank):
        results = []
        while not results or "starved" in results[-1][1]:
            variables = [f"LD_PRELOAD={STARVE}", f"STARVE_AT={len(results) + 1}",
                         f"STARVE_CALLS_PER_SITE={OPTIONS.depth}"]
            results.append(self.with_one_rank_changed(setup, ranks, rank, variables, seed=OPTIONS.depth))
        return results

    def test_each_allocation_may_fail(self):
        jobs = [("shm", 2, 0), ("shm", 2, 1)] + [("nodes", 3, 0), ("nodes", 3, 2)] * (OPTIONS.depth > 1)
        with concurrent.futures.ThreadPoolExecutor(2) as pool:
            for job, results in zip(jobs, pool.map(lambda job: self.starve_in_turn(*job), jobs)):
                self.assertGreater(len(results), 20, results[-1])
                self.lines(results[-1])
                for at, result in enumerate(results, 1):
                    with self.subTest(job=job, at=at):
                        self.assert_clean_end(result)

    @unittest.skipUnless(HAS_STANDIN, "only the stand-in fails on request")
    def test_each_cuda_call_may_fail(self):
        calls = re.findall(r"X\((cu\w+)\)", (pathlib.Path(__file__).parents[2] / "gpu/driver.h").read_text())
        out_of_memory, unknown = 2, 999
        plans = [(nth % 2, [f"STANDIN_FAIL={call}:{nth}:{out_of_memory if 'Alloc' in call else unknown}"])
                 for call in calls for nth in range(1, OPTIONS.depth + 1)]
        for _, variables in plans:
            if "Destroy" in variables[0]:
                variables.append("LSAN_OPTIONS=detect_leaks=0")  # the driver keeps what it refuses to destroy
        # The first few of these ask about host memory.
        plans += [(1, [f"STANDIN_FAIL=cuPointerGetAttributes:{nth}:{unknown}"]) for nth in range(2, 7)]
        with concurrent.futures.ThreadPoolExecutor(2) as pool:
            results = list(pool.map(lambda plan: self.with_one_rank_changed("shm", 2, *plan, seed=1), plans))
        for plan, result in zip(plans, results):
            with self.subTest(plan):
                self.assert_clean_end(result)
        # Which calls meet a failure that Halyard cannot work round depends on the ranks' timing.
        self.assertTrue(any("CUDA_ERROR" in err for _, _, err in results))


if __name__ == "__main__":
    unittest.main(argv=[sys.argv[0], *UNITTEST_ARGUMENTS])
