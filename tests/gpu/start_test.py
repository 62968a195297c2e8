"""When CUDA starts, machines without a GPU, and the warning about data that goes through the host."""
import os
import subprocess
import tempfile
import unittest
from pathlib import Path

PREFIX = Path(os.environ["TEST_PREFIX"])
PAIR = [PREFIX / "bin/mpirun", "-n", "2", PREFIX / "tests/bin/gpu_start"]
STANDIN = "standin" in os.environ.get("LD_LIBRARY_PATH", "")
on_standin = unittest.skipUnless(STANDIN, "describes a machine to the stand-in")


def launch(command, **environment):
    environment = {**os.environ, **environment}
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=100)


def run(when, *options, ranks=2, **environment):
    command = [PREFIX / "bin/mpirun", "-n", str(ranks), *options, PREFIX / "tests/bin/gpu_start", when]
    return launch(command, **environment)


class Start(unittest.TestCase):
    maxDiff = None

    def check(self, result, output):
        self.assertEqual((result.returncode, result.stderr, result.stdout), (0, "", output + "\n"))

    def test_cuda_starts_before_or_after_mpi(self):
        for when in ("early", "late"):
            self.check(run(when), "1 1 mpi,system,cuda")
            over_ucx = run(when, HALYARD_TRANSPORT="ucx", HALYARD_GPU_FALLBACK="quiet")
            self.check(over_ucx, "1 1 mpi,system,cuda")

    def test_a_requested_kind_is_repeated(self):
        self.check(run("never", "-memory-alloc-kinds", "cuda:device"), "1 1 cuda:device,mpi,system,cuda")

    def test_no_visible_device(self):
        for options in ([], ["-memory-alloc-kinds", "cuda"]):
            self.check(run("never", *options, CUDA_VISIBLE_DEVICES=""), "0 0 mpi,system")

    @on_standin
    def test_no_driver(self):
        self.check(run("never", "-memory-alloc-kinds", "cuda", LD_LIBRARY_PATH=""), "0 0 mpi,system")

    def test_an_old_driver_is_named_once(self):
        with tempfile.TemporaryDirectory() as folder:
            subprocess.run(["cc", "-shared", "-x", "c", "-", "-o", f"{folder}/libcuda.so.1"], check=True,
                           input=b"int cuInit(unsigned flags) { return 0; }")
            result = run("never", LD_LIBRARY_PATH=folder)
        self.assertEqual((result.returncode, result.stdout), (0, "0 0 mpi,system\n"))
        self.assertRegex(result.stderr, r"\Ahalyard: device memory cannot be used.* too old.*CUDA 12.4.*\n\Z")

    def test_the_device_may_be_reset_before_mpi_ends(self):
        self.check(launch([*PAIR, "late", "reset"]), "1 1 mpi,system,cuda")

    @on_standin
    def test_the_job_says_once_why_data_goes_through_the_host(self):
        cases = [
            ({"STANDIN_IPC": "0"}, "CUDA_ERROR_NOT_SUPPORTED"),
            ({"STANDIN_PEER_ACCESS": "0"}, "CUDA_ERROR_PEER_ACCESS_UNSUPPORTED"),
            ({"HALYARD_TRANSPORT": "ucx"}, "UCX has no CUDA support"),
        ]
        for environment, cause in cases:
            result = run("late", ranks=4, **environment)
            self.assertEqual(result.returncode, 0, result.stderr)
            self.assertEqual(len(result.stderr.splitlines()), 1, result.stderr)
            self.assertRegex(result.stderr, f"through host memory.*{cause}.*To avoid that")

    @on_standin
    def test_the_warning_can_be_hidden_or_fatal(self):
        self.check(run("late", STANDIN_IPC="0", HALYARD_GPU_FALLBACK="quiet"), "1 1 mpi,system,cuda")
        self.check(run("late", HALYARD_GPU_IPC="off"), "1 1 mpi,system,cuda")
        result = run("late", STANDIN_IPC="0", HALYARD_GPU_FALLBACK="error")
        self.assertNotEqual(result.returncode, 0)
        self.assertIn("through host memory", result.stderr)

    @on_standin
    def test_messages_pass_a_waiting_stream(self):
        for settings in ({"HALYARD_GPU_WAITING_KERNELS": "yes"}, {"TEST_LOAD": "libnccl.so.2"}):
            for when in ("never", "late"):
                self.check(launch([*PAIR, when, "waiting"], **settings), "1 1 mpi,system,cuda")

    def test_the_job_says_once_that_it_waits_for_the_default_stream(self):
        result = launch([*PAIR, "late", "busy"])
        self.assertEqual(result.returncode, 0, result.stderr)
        self.assertRegex(result.stderr, r"\Ahalyard: .*default stream.* \d+% of the run.*ORDER=none.*\n\Z")
        self.check(launch([*PAIR, "late", "busy"], HALYARD_GPU_FALLBACK="quiet"), "1 1 mpi,system,cuda")

    @on_standin
    def test_the_script_for_hardware_reports_what_ran(self):
        script = [Path(__file__).parents[2] / "scripts/test-gpu", PREFIX]
        script += ["--only", "^(kernels-load|bench-one-gpu)$"]
        with tempfile.TemporaryDirectory() as folder:
            result = launch(script, TMPDIR=folder)
            self.assertRegex(result.stdout, r"(?s)kernels-load .* passed\n.*latency.*2 passed, 0 failed")
            self.assertEqual(result.returncode, 0)
            result = launch(script, TMPDIR=folder, STANDIN_FAIL="cuMemAlloc:1:2")
            self.assertEqual((result.returncode, result.stdout.count("FAILED")), (1, 2))
            self.assertIn("lists no GPU", launch(script, TMPDIR=folder, STANDIN_GPUS="0").stderr)

    @on_standin
    def test_each_rank_sees_only_its_own_gpu(self):
        program = [PREFIX / "tests/bin/gpu_start", "late"]
        for name, values, warnings in (("STANDIN_HIDDEN", "10", 1), ("CUDA_VISIBLE_DEVICES", "01", 0)):
            first, second = (["-n", "1", "-env", name, value, *program] for value in values)
            result = launch([PREFIX / "bin/mpirun", *first, ":", *second])
            self.assertEqual(result.returncode, 0, result.stderr)
            self.assertEqual(len(result.stderr.splitlines()), warnings, result.stderr)


if __name__ == "__main__":
    unittest.main()
