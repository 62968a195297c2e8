"""halyard-bench --calibrate, on the stand-in."""
import os
import re
import subprocess
import unittest

BIN = os.path.join(os.environ["TEST_PREFIX"], "bin")


def calibrate(option="--calibrate=16K", **environment):
    command = [f"{BIN}/mpirun", "-n", "2", f"{BIN}/halyard-bench", option, "--time", "0.001"]
    environment = {**os.environ, **environment}
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=60)


class Calibrate(unittest.TestCase):
    def test_prints_settings_that_the_library_accepts(self):
        result = calibrate()
        self.assertEqual((result.returncode, result.stderr), (0, ""))
        self.assertEqual(len(re.findall(r"^(4096|16384) +[\d.]+ +[\d.]+$", result.stdout, re.M)), 8)
        settings = dict(re.findall(r"^export (HALYARD_NCCL\w*)=(\w+)", result.stdout, re.M))
        self.assertTrue(settings)
        command = [f"{BIN}/mpirun", "-n", "1", f"{BIN}/halyard-bench", "--startup"]
        started = subprocess.run(command, env={**os.environ, **settings}, capture_output=True, timeout=60)
        self.assertEqual((started.returncode, started.stderr), (0, b""))

    def test_says_why_it_cannot(self):
        for result, cause in [(calibrate(STANDIN_GPUS="1"), "NCCL was not used"),
                              (calibrate("--calibrate=big"), "a size from 4K to 1G")]:
            self.assertNotEqual(result.returncode, 0)
            self.assertIn(cause, result.stderr)
            self.assertNotIn("export", result.stdout)


if __name__ == "__main__":
    unittest.main()
