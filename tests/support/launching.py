"""What the launcher's tests share: running mpirun, and finding the processes that it leaves."""
import ctypes
import os
import pathlib
import signal
import subprocess
import tempfile
import time
import unittest

PREFIX = pathlib.Path(os.environ["TEST_PREFIX"])
MPIRUN = str(PREFIX / "bin/mpirun")
PROBE = str(PREFIX / "tests/bin/launch_probe")
PARTNER = str(PREFIX / "tests/bin/dynamic_partner")
LIFECYCLE = str(PREFIX / "tests/bin/lifecycle")
PATIENCE = 120
SKIPPED = 77
PR_SET_CHILD_SUBREAPER = 36

# The tests may themselves run under Slurm or another launcher.
LAUNCHER_PREFIXES = "SLURM", "PMI", "PBS_", "LSB_", "PE_", "FLUX_"
for name in [name for name in os.environ if name.startswith(LAUNCHER_PREFIXES)]:
    del os.environ[name]

# Orphans come to this process, so whatever a job leaves is among its descendants.
ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def descendants(root=None):
    """The living ones, as {pid: (name, state)}."""
    table = {}
    for pid in filter(str.isdigit, os.listdir("/proc")):
        try:
            head, _, tail = pathlib.Path("/proc", pid, "stat").read_text(errors="replace").rpartition(")")
        except OSError:
            continue
        state, parent = tail.split()[:2]
        table.setdefault(int(parent), []).append((int(pid), head.partition("(")[2], state))
    found, parents = {}, [root or os.getpid()]
    while parents:
        for pid, name, state in table.get(parents.pop(), []):
            parents.append(pid)
            if state != "Z":
                found[pid] = name, state
    return found


def eventually(condition, seconds=PATIENCE):
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.02)
    return condition()


class LaunchCase(unittest.TestCase):
    """Each test has its own folder, which is also the job's TMPDIR, and must leave no process."""

    lasting = ()  # names of the processes that outlive a test

    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = pathlib.Path(folder.name).resolve()
        self.env = dict(os.environ, TMPDIR=str(self.folder))
        self.addCleanup(self.assert_no_process)

    def leftovers(self):
        return {pid: name for pid, (name, _) in descendants().items() if name not in self.lasting}

    def assert_no_process(self, seconds=30):
        eventually(lambda: not self.leftovers(), seconds)
        left = self.leftovers()
        for pid in left:
            os.kill(pid, signal.SIGKILL)
        self.assertEqual(left, {})

    def write(self, name, text):
        path = self.folder / name
        path.write_bytes(text.encode())
        path.chmod(0o755)
        return str(path)

    def start(self, *words, **options):
        options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE,
                   "text": True, "errors": "surrogateescape", "cwd": self.folder, "env": self.env, **options}
        return subprocess.Popen([str(word) for word in words], **options)

    def finish(self, job, data=None):
        """Its status, output and error output."""
        with job:
            try:
                out, err = job.communicate(data, timeout=PATIENCE)
            finally:
                job.kill()
        return job.returncode, out, err

    def execute(self, *words, **options):
        return self.finish(self.start(*words, **options))

    def mpirun(self, *words, **options):
        return self.execute(MPIRUN, *words, **options)

    def lines(self, result):
        """The sorted output of a job that must have gone well."""
        status, out, err = result
        self.assertEqual((status, err), (0, ""), out + err)
        return sorted(out.splitlines())

    def await_ready(self, job, ranks):
        for _ in range(ranks):
            self.assertRegex(job.stdout.readline(), "^ready")
        return job

    def assert_failure(self, result, status, pattern):
        """mpirun says exactly one thing, and it matches."""
        said = [line for line in result[2].splitlines() if line.startswith("mpirun: ")]
        self.assertEqual((result[0], len(said)), (status, 1), result)
        self.assertRegex(said[0], pattern)
