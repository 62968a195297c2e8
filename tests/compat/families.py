"""What these tests share: building programs with the real MPICH and the real Open MPI."""
import atexit
import functools
import os
import pathlib
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import unittest

from launching import SKIPPED

HERE = pathlib.Path(__file__).resolve().parent
ROOT = HERE.parent.parent
ARCHITECTURE = sysconfig.get_config_var("MULTIARCH")
UNPACKED = ROOT / "build-packages/usr"
INSTALLED = pathlib.Path(f"/usr/lib/{ARCHITECTURE}")
SANITIZE = [f"-fsanitize={os.environ['TEST_SANITIZE']}"] if os.environ.get("TEST_SANITIZE") else []
BUILT = pathlib.Path(tempfile.mkdtemp())
atexit.register(shutil.rmtree, BUILT)


class Family:
    def __init__(self, name, headers, libraries):
        self.name = name
        self.headers = UNPACKED / headers
        self.libraries = [INSTALLED / library for library in libraries]  # the C library is the last
        modules = UNPACKED.glob(f"lib/{ARCHITECTURE}/fortran/*/{name}")
        self.includes = [f"-I{folder}" for folder in (self.headers, *modules)]

    @functools.cache
    def build(self, source, *options, linked=True):
        output = tempfile.mkdtemp(dir=BUILT)
        compiler = [os.environ["TEST_CC"], "-Wall", "-Werror"] if source.endswith(".c") else \
            ["gfortran", "-cpp", "-w", "-fallow-argument-mismatch", f"-J{output}"]
        libraries = ["-Wl,--as-needed,--allow-shlib-undefined", *self.libraries] * linked
        subprocess.run([*compiler, *SANITIZE, *self.includes, HERE / "programs" / source, *options,
                        *libraries, "-o", f"{output}/{self.name}"], check=True)
        return f"{output}/{self.name}"


MPICH = Family("mpich", f"include/{ARCHITECTURE}/mpich", ["libmpichfort.so.12", "libmpich.so.12"])
OPEN_MPI = Family("openmpi", f"lib/{ARCHITECTURE}/openmpi/include",
                  [f"libmpi{part}.so.40" for part in ("_usempif08", "_usempi_ignore_tkr", "_mpifh", "")])


def for_each_family(test):
    @functools.wraps(test)
    def run(self):
        for family in MPICH, OPEN_MPI:
            with self.subTest(family=family.name):
                test(self, family)
    return run


def main():
    if not UNPACKED.exists():
        print("Skipped: scripts/unpack-packages has not unpacked MPICH and Open MPI")
        sys.exit(SKIPPED)
    unittest.main()
