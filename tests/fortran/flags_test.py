"""Programs that are compiled with flags that change the default kinds, or are loaded as plug-ins."""
import os
import platform
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

HERE = Path(__file__).resolve().parent
BIN = Path(os.environ["TEST_PREFIX"]) / "bin"
INTERFACES = {"mpif.h": [], "mpi": ["-DUSE_MPI=use mpi"], "mpi_f08": ["-DUSE_MPI=use mpi_f08", "-DF08"]}
IS_GNU = "GNU" in subprocess.run([BIN / "mpifort", "--version"], capture_output=True, text=True).stdout


@unittest.skipUnless(IS_GNU, "the flags are gfortran's")
class Flags(unittest.TestCase):
    def setUp(self):
        self.folder = tempfile.mkdtemp()
        self.addCleanup(shutil.rmtree, self.folder)

    def attempt(self, *command):
        return subprocess.run(command, cwd=self.folder, capture_output=True, text=True, timeout=200)

    def succeed(self, *command):
        result = self.attempt(*command)
        self.assertEqual(result.returncode, 0, result.stdout + result.stderr)
        return result.stdout

    def run_kinds(self, mpifort, *flags):
        self.succeed(mpifort, *flags, HERE / "kinds.F90", "-o", "kinds")
        self.succeed(BIN / "mpirun", "-n", "2", "./kinds")

    def test_the_clock_is_right_and_sizes_stay_under_default_real_8(self):
        for name, defines in INTERFACES.items():
            with self.subTest(name):
                self.run_kinds(BIN / "mpifort", "-fdefault-real-8", *defines)

    def test_mpif_h_follows_flags_that_replace_a_kind(self):
        extended = ["-freal-8-real-10"] * (platform.machine() == "x86_64")
        for flag in ["-freal-4-real-8", "-freal-8-real-4", "-freal-8-real-16", *extended]:
            with self.subTest(flag):
                self.run_kinds(BIN / "mpifort", flag, "-DFOLLOWS")

    def test_modules_follow_the_flags_that_they_are_built_with(self):
        flags = ["-fdefault-real-8", "-fdefault-double-8", "-freal-8-real-16"]
        compiler = self.succeed(BIN / "mpifort", "-showme:command").split()[0]
        self.succeed(BIN / "halyard-fortran-modules", "promoted", compiler, *flags)
        for name, defines in INTERFACES.items():
            with self.subTest(name):
                self.run_kinds("promoted/mpifort", *flags, "-DFOLLOWS", *defines)

    def test_what_cannot_work_does_not_compile(self):
        compiler = self.succeed(BIN / "mpifort", "-showme:command").split()[0]
        cases = [([BIN / "mpifort", "-fdefault-integer-8"], "mpi_needs_4_byte_integers"),
                 ([BIN / "mpifort", "-finteger-4-integer-8"], "mpi_needs_4_byte_integers"),
                 ([BIN / "mpifort", "-fdefault-integer-8", *INTERFACES["mpi"]], "INTEGER(8) to INTEGER(4)"),
                 ([compiler, f"-I{BIN.parent}/include", "-freal-8-real-4"], "use_mpifort_with_freal_8")]
        for command, cause in cases:
            with self.subTest(command[1:]):
                result = self.attempt(*command, "-c", HERE / "kinds.F90")
                self.assertNotEqual(result.returncode, 0)
                self.assertIn(cause, result.stderr)

    def test_plug_ins_know_every_sentinel(self):
        linkers = {"bfd": ["-Wl,-Bsymbolic"], **({"gold": []} if shutil.which("ld.gold") else {})}
        self.succeed(BIN / "mpicc", HERE / "plugin_host.c", "-o", "host", "-ldl")
        for name, defines in INTERFACES.items():
            self.succeed(BIN / "mpifort", "-c", "-fPIC", *defines, HERE / "plugin.F90", "-o", f"{name}.o")
            for linker, flags in linkers.items():
                self.succeed(BIN / "mpifort", "-shared", f"-fuse-ld={linker}", *flags, f"{name}.o",
                             "-o", f"{linker}-{name}.so")
        plugins = [f"./{linker}-{name}.so" for linker in linkers for name in INTERFACES]
        for order in (plugins, plugins[::-1]):
            with self.subTest(order[0]):
                self.succeed(BIN / "mpirun", "-n", "2", "./host", *order)


if __name__ == "__main__":
    unittest.main()
