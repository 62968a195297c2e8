"""The compiler wrappers and halyard-info."""
import json
import os
import shlex
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

PREFIX = Path(os.environ["TEST_PREFIX"]).resolve()
ROOT = Path(__file__).resolve().parents[2]


def run(*command, **variables):
    return subprocess.run(
        command, env={**os.environ, **variables}, capture_output=True, text=True, timeout=60
    )


class Wrappers(unittest.TestCase):
    """In a prefix whose name needs quoting, with a compiler that prints its arguments."""

    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.prefix = Path(folder.name).resolve() / 'a $b "c"'
        (self.prefix / "bin").mkdir(parents=True)
        self.mpicc = Path(folder.name) / "link"
        self.mpicc.symlink_to(shutil.copy(PREFIX / "bin/mpicc", self.prefix / "bin"))
        self.compile = [f"-I{self.prefix}/include"]
        self.link = [f"-Wl,-rpath,{self.prefix}/lib", f"-L{self.prefix}/lib", "-lmpi_abi"]

    def words(self, arguments, compiler="printf %s\\n"):
        """What the compiler gets, or what a shell makes of the answer to a query."""
        output = run(self.mpicc, *arguments, HALYARD_CC=compiler).stdout
        if any("show" in word or "info" in word for word in arguments):
            output = run("sh", "-c", f"printf '%s\\n' {output}").stdout
        return [word for word in output.splitlines() if not word.startswith("-fsanitize")]

    def test_arguments_pass_unchanged(self):
        for given, links in (
            ("a.c -o a", True),
            ("-c a.c", False),
            ("a.c -E", False),
            ("-S a.c", False),
            ("-MM a.c", False),
            ("-MD a.c", True),
            ("'*' '' '-DX=a b'", True),
            ("-v", False),
        ):
            with self.subTest(given):
                arguments = shlex.split(given)
                self.assertEqual(self.words(arguments), arguments + self.compile + self.link * links)

    def test_queries(self):
        for query, want in (
            ("-show", ["cc", *self.compile, *self.link]),
            ("-showme -c a.c", ["cc", "-c", "a.c", *self.compile]),
            ("-link-info", ["cc", *self.compile, *self.link]),
            ("-compile-info", ["cc", *self.compile]),
            ("-showme:compile", self.compile),
            ("-show-compile-info", self.compile),
            ("-showme:link", self.link),
            ("-show-link-info", self.link),
            ("-showme:incdirs", [f"{self.prefix}/include"]),
            ("-showme:libdirs", [f"{self.prefix}/lib"]),
            ("-showme:libs", ["mpi_abi"]),
            ("-cc=clang -compile-info", ["clang", *self.compile]),
        ):
            for dash in ("", "-"):
                with self.subTest(dash + query):
                    self.assertEqual(self.words((dash + query).split(), ""), want)
        self.assertRegex(run(self.mpicc, "--showme:version").stdout, r"^mpicc: Halyard \d+\.\d+\.\d+ ")

    def test_variables_choose_the_compiler(self):
        for wrapper, variables, want in (
            ("mpicc", {"OMPI_CC": "ccache gcc"}, "ccache gcc"),
            ("mpicc", {"MPICH_CC": "clang", "MPICH_CXX": "other"}, "clang"),
            ("mpicc", {"HALYARD_CC": "own", "OMPI_CC": "other"}, "own"),
            ("mpicc", {"OMPI_CC": "", "I_MPI_CC": "icx"}, "icx"),
            ("mpicc", {"MPICH_CC": str(PREFIX / "bin/mpicc")}, "cc"),
            ("mpic++", {"OMPI_CXX": "nvcc_wrapper"}, "nvcc_wrapper"),
            ("mpif90", {"MPICH_F90": "flang"}, "flang"),
        ):
            if (PREFIX / "bin" / wrapper).exists():
                answer = run(PREFIX / "bin" / wrapper, "-showme:command", **variables)
                self.assertEqual((answer.stdout, answer.stderr), (want + "\n", ""), variables)

    def test_nvcc_gets_flags_that_it_takes(self):
        want = ["-Xlinker", "-rpath", "-Xlinker", f"{self.prefix}/lib", *self.link[1:]]
        self.assertEqual(self.words(["-showme:link"], "/opt/cuda/bin/nvcc -arch=sm_90"), want)

    def test_mistakes_are_named(self):
        for arguments, words in (
            (["a.c"], '"no-such-cc" was not found'),
            (["-showme:all"], "-showme:all is unknown"),
        ):
            done = run(self.mpicc, *arguments, HALYARD_CC="no-such-cc")
            self.assertNotEqual(done.returncode, 0)
            self.assertIn(words, done.stderr)


class Info(unittest.TestCase):
    INFO = PREFIX / "bin/halyard-info"

    def test_the_manual_has_the_settings_table(self):
        self.assertEqual(
            (ROOT / "docs/settings.md").read_text(),
            run(self.INFO, "--markdown").stdout,
            "run: build-test/bin/halyard-info --markdown > docs/settings.md",
        )

    def test_the_report(self):
        done = run(self.INFO, HALYARD_NCCL="never")
        self.assertEqual((done.returncode, done.stderr), (0, ""))
        self.assertRegex(done.stdout, r"^Halyard \S+ MPI 5\.0")
        self.assertRegex(done.stdout, r"\n  UCX +1\.\d+\.\d+ +/")
        self.assertIn("HALYARD_NCCL: auto, always, never; default auto; now never", done.stdout)

    def test_json(self):
        odd = 'a"b\\c\n\u00e9\U0001f600'
        text_setting = next(line.split(":")[0].strip() for line in run(self.INFO).stdout.splitlines()
                            if ": text; default" in line)
        done = run(self.INFO, "--json", HALYARD_NCCL="never", **{text_setting: odd + "\udcff"})
        report = json.loads(done.stdout)
        self.assertEqual((report["mpi_version"], report["transports"]), ("5.0", ["shm", "ucx"]))
        self.assertIn(f"Halyard {report['version']}: ", run(self.INFO).stdout)
        self.assertRegex(report["libraries"]["UCX"]["version"], r"^1\.\d+\.\d+$")
        nccl = report["settings"]["HALYARD_NCCL"]
        self.assertEqual((nccl["default"], nccl["value"]), ("auto", "never"))
        self.assertEqual(report["settings"][text_setting]["value"], odd + "\ufffd")

    def test_mistakes_are_named(self):
        for arguments, variables, status, words in (
            ([], {"HALYARD_TRANSPORT": "tpc"}, 1, 'HALYARD_TRANSPORT is "tpc"'),
            ([], {"HALYARD_TRANSPROT": "ucx"}, 0, "the nearest is HALYARD_TRANSPORT"),
            (["--colour"], {}, 2, "--colour"),
            (["topology"], {}, 1, '"topology" is not an option'),
        ):
            done = run(self.INFO, *arguments, **variables)
            self.assertEqual(done.returncode, status)
            self.assertIn(words, done.stderr)


if __name__ == "__main__":
    unittest.main()
