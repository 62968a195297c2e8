"""Hangs, errors and crashes name the process and the line, and debuggers reach the ranks."""
import itertools
import os
import pathlib
import re
import resource
import shutil
import signal
import subprocess
import sys
import unittest

from launching import MPIRUN, PREFIX, LaunchCase, descendants, eventually

PLACES = PREFIX / "tests/bin/diagnosis_places"
SOURCE = pathlib.Path(__file__).with_name("places.c").read_text().splitlines()
HOST = os.uname().nodename
SANITIZED = "ASAN_OPTIONS" in os.environ or "TSAN_OPTIONS" in os.environ


def place(function, mark):
    line, = (number for number, text in enumerate(SOURCE, 1) if f"/* {mark} */" in text)
    return rf"in {function} at \S*places.c:{line}\n"


def processes(out):
    return {int(line.split()[1]): line.split()[2] for line in out.splitlines() if line.startswith("ready")}


class Places(LaunchCase):
    def report(self, way):
        job = self.start(MPIRUN, "-n", 3, PLACES, way, env=dict(self.env, HALYARD_STALL_SECONDS="1"))
        self.assertIn("seems to hang", job.stderr.readline())
        job.terminate()
        err, out = job.stderr.read(), job.stdout.read()
        self.finish(job)
        return err, processes(out)

    def test_a_hang_groups_equal_stacks(self):
        err, pids = self.report("hang")
        self.assertRegex(err, f"ranks 1-2: processes {pids[1]} on {HOST}, {pids[2]} on {HOST}\n +"
                              f"{place('exchange', 'hang')} +{place('main', 'main')}")
        self.assertRegex(err, f"rank 0: process {pids[0]} on {HOST}\n +{place('exchange', 'barrier')}")
        self.assertRegex(err, f"the communicator was made by MPI_Comm_dup\n +{place('exchange', 'made')}")

    def test_a_rank_outside_mpi_gives_its_stack_and_goes_on(self):
        wrapper = self.write("wrapper", '#!/bin/sh\n"$@"\nexit\n')
        job = self.start(MPIRUN, "-n", 2, wrapper, PLACES, "outside")
        pid = processes("".join(job.stdout.readline() for _ in range(3)))[0]
        status, report = pathlib.Path(f"/proc/{pid}/status"), ""
        while "in spin at" not in report:
            job.send_signal(signal.SIGQUIT)
            self.assertTrue(any("are not waiting are here" in line for line in job.stderr))
            report = "".join(itertools.takewhile(lambda line: "in main at" not in line, job.stderr))
        self.assertRegex(report, f"(?s)rank 0: process {pid} on {HOST}\n.*in spin at .*places.c:")
        self.assertTrue(eventually(lambda: re.search(r"(?s)State:\t[RS].*TracerPid:\t0", status.read_text())))
        job.terminate()
        self.finish(job)

    def test_exited_ranks_leave_the_stacks_to_one_before_mpi_init(self):
        last = "echo ready; until [ -e go ]; do sleep 0.05; done; echo ready; exec sleep 600"
        job = self.await_ready(self.start(MPIRUN, "-n", 256, "true", ":", "-n", 1, "sh", "-c", last), 1)
        self.assertTrue(eventually(lambda: len(descendants(job.pid)) < 5))
        self.write("go", "")
        self.await_ready(job, 1)  # mpirun has heard of the exits before this line
        job.send_signal(signal.SIGQUIT)
        job.terminate()
        self.assertRegex(self.finish(job)[2], r"are here:\n +rank 256: process \d+ on ")

    def test_a_rank_that_cannot_be_stopped_costs_its_host_nothing(self):
        """A process is stuck in the kernel while the child of its vfork waits to open a FIFO."""
        os.mkfifo(self.folder / "fifo")
        stuck = ("import os; print('ready', os.getpid(), flush=True); "
                 "os.posix_spawn('/bin/true', ['true'], {}, "
                 "file_actions=[(os.POSIX_SPAWN_OPEN, 0, 'fifo', os.O_RDONLY, 0)])")
        saving = "trap 'echo saved; : <>fifo; exit' TERM; sleep 600 & echo ready; wait"
        shell = self.write("shell", '#!/bin/sh\nexec sh -c "$2"\n')
        job = self.start(MPIRUN, "--remote-shell", shell, "-H", "a:2", "-n", 1, sys.executable, "-Sc", stuck,
                         ":", "-n", 1, "sh", "-c", saving)
        pid = int(max(job.stdout.readline() for _ in range(2)).split()[1])
        self.assertTrue(eventually(lambda: descendants(pid)))
        job.send_signal(signal.SIGQUIT)
        job.terminate()
        _, out, err = self.finish(job)
        self.assertEqual(out, "saved\n", err)
        self.assertRegex(err, r"are here:\n +rank 1: process \d+ on a\n")

    def test_rank_0_reports_a_hang_under_another_launcher(self):
        self.env["HALYARD_STALL_SECONDS"] = "1"
        job = self.start(PREFIX / "tests/bin/pmix_server", 2, 2, PLACES, "hang")
        report = ""
        for line in job.stderr:
            report += line
            if "a cycle of waits" in line:
                break
        for pid, (name, _) in descendants(job.pid).items():
            if name.startswith("diagnosis_"):
                os.kill(pid, signal.SIGKILL)
        self.finish(job)
        self.assertRegex(report, "^halyard: the job seems to hang.* 4 of 4 ranks")
        self.assertRegex(report, f"ranks 1-3: processes .* on {HOST}\n +{place('exchange', 'hang')}")

    def test_mistakes_with_buffers_and_types(self):
        for ranks, transport in (1, "auto"), (2, "auto"), (2, "ucx"):
            self.env["HALYARD_TRANSPORT"] = transport
            self.assertEqual(self.mpirun("-n", ranks, "--check", PLACES, "fine")[::2], (0, ""))
            for way, message in [("type", "was sent as MPI_INT and is received as MPI_FLOAT"),
                                 ("overlap", "(?s)MPI_Irecv: the buffer overlaps.*made by MPI_Recv_init"),
                                 ("change", "(?s)MPI_Wait: .* has changed.*made by MPI_Isend")]:
                with self.subTest(way=way, ranks=ranks, transport=transport):
                    status, _, err = self.mpirun("-n", ranks, "--check", PLACES, way)
                    self.assertNotEqual(status, 0)
                    self.assertRegex(err, message)
                    self.assertRegex(err, place("pass_columns", way))

    def test_errors_and_failed_checks(self):
        for way, options in ("error", []), ("check", ["--check"]):
            _, out, err = self.mpirun("-n", 2, *options, PLACES, way)
            self.assertRegex(err, f"process.* on {HOST}\n +{place('exchange', way)} +{place('main', 'main')}")
            self.assertEqual(err.count("in main at"), 1)
            self.assertRegex(err, place("exchange", "made"))

    def test_a_stripped_program_gives_offsets(self):
        subprocess.run(["strip", "-o", self.folder / "a program", PLACES], check=True)
        self.assertRegex(self.mpirun("-n", 2, "./a program", "error")[2], r"in /.*/a program\+0x[0-9a-f]+\n")


@unittest.skipIf(SANITIZED, "sanitizers have their own handlers")
class Crashes(LaunchCase):
    def setUp(self):
        super().setUp()
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_STACK, (8 << 20, 8 << 20))

    def test_with_and_without_mpirun(self):
        for way, function in ("crash", "store"), ("overflow", "descend"):
            for launcher, status in ([MPIRUN, "-n", 1], 128 + signal.SIGSEGV), ([], -signal.SIGSEGV):
                with self.subTest(way=way, launcher=launcher):
                    got, out, err = self.execute(*launcher, PLACES, way)
                    self.assertEqual(got, status)
                    self.assertRegex(err, f"process {processes(out)[0]} on {HOST}\n")
                    self.assertRegex(err, place(function, way))

    def test_what_is_left_alone(self):
        self.assertEqual(self.execute(PLACES, "own")[::2], (signal.SIGSEGV, ""))
        self.assertEqual(self.execute(PLACES, "child")[::2], (0, ""))
        self.env["HALYARD_CRASH_STACK"] = "off"
        self.assertEqual(self.execute(PLACES, "crash")[::2], (-signal.SIGSEGV, ""))


@unittest.skipIf(SANITIZED or not shutil.which("gdb"), "needs gdb, beside which the leak checker cannot run")
class Debuggers(LaunchCase):
    def setUp(self):
        super().setUp()
        self.env["DEBUGINFOD_URLS"] = ""

    def test_a_fatal_error_stops_in_gdb(self):
        job = self.start(MPIRUN, "-n", 2, "--debug", 1, PLACES, "error", stdin=subprocess.PIPE)
        self.assertRegex(self.finish(job, "bt\nquit\n")[1], r"(?s)SIGTRAP.* in exchange \(\) at \S*places.c")

    def test_a_parallel_debugger_finds_the_ranks_before_they_go_on(self):
        commands = ["break MPIR_Breakpoint", "run", "echo stopped\\n", "print MPIR_proctable_size",
                    "print MPIR_proctable[1]", "continue"]
        words = [word for command in commands for word in ("-ex", command)]
        out = self.execute("gdb", "-batch", *words, "--args", MPIRUN, "-n", 2, PLACES, "fine")[1]
        self.assertLess(out.index("stopped"), out.index("ready"))
        self.assertRegex(out, f'(?s)= 2\n.*"{HOST}".*diagnosis_places".*pid = {processes(out)[1]}}}')


if __name__ == "__main__":
    unittest.main()
