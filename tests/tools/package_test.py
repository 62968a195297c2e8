"""Packs Halyard, unpacks it outside the checkout, moves it, and builds and runs programs as users do."""
import os
import shlex
import shutil
import subprocess
import tarfile
import tempfile
import unittest
from pathlib import Path

BUILD = Path(os.environ["TEST_PREFIX"])
FORTRAN = os.environ.get("TEST_FORTRAN", "")
SANITIZED = "-fsanitize" in (BUILD / "bin/mpicc").read_text()
NVCC = shutil.which("nvcc") or shutil.which(os.environ.get("TEST_NVCC", ""))

C_SOURCE = """#include <mpi.h>
#include <stdio.h>
int main(int argc, char **argv) {
  int one = 1, sum = 0;
  MPI_Init(&argc, &argv);
  MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  printf("%d\\n", sum);
  return MPI_Finalize();
}
"""
OLD_FORTRAN = """include 'mpif.h'
real x(2)
call mpi_init(ie)
call mpi_comm_size(mpi_comm_world, n, ie)
call mpi_bcast(x, 2, mpi_real, 0, mpi_comm_world, ie)
call mpi_bcast(n, 1, mpi_integer, 0, mpi_comm_world, ie)
print *, n
call mpi_finalize(ie)
end
"""
SOURCES = {
    "sum.c": C_SOURCE,
    "sum.cc": C_SOURCE,
    "sum.cu": "__global__ void kernel() {}\n" + C_SOURCE,
    "old.f": "".join(f"      {line}\n" for line in OLD_FORTRAN.splitlines()),
    "sum.f90": "program p\nuse mpi_f08\ninteger :: total\ncall MPI_Init()\n"
    "call MPI_Allreduce(1, total, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD)\n"
    "print '(i0)', total\ncall MPI_Finalize()\nend\n",
}
# source, CMake's name, compiler, wrapper, pkg-config's name
LANGUAGES = [("sum.c", "C", "cc", "mpicc", "halyard"), ("sum.cc", "CXX", "c++", "mpic++", "mpi-cxx")]
LANGUAGES += [("sum.f90", "Fortran", FORTRAN, "mpifort", "mpi-fort")] * bool(FORTRAN)
LANGUAGES += [("sum.cu", "CUDA", NVCC, "mpicxx", "halyard-cuda")] * bool(NVCC)


@unittest.skipIf(SANITIZED, "a sanitized build is not for packing")
class Package(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        folder = tempfile.TemporaryDirectory()
        cls.addClassCleanup(folder.cleanup)
        cls.folder = Path(folder.name).resolve()
        cls.prefix = cls.folder / "moved"
        cls.run_in_folder("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", cls.folder)
        with tarfile.open(next(cls.folder.glob("halyard-*.tar.gz"))) as archive:
            archive.extractall(cls.folder / "unpacked")
        next((cls.folder / "unpacked").iterdir()).rename(cls.prefix)
        for name, text in SOURCES.items():
            (cls.folder / name).write_text(text)

    @classmethod
    def run_in_folder(cls, *command, **variables):
        done = subprocess.run(
            command, cwd=cls.folder, env={**os.environ, **variables}, capture_output=True, text=True
        )
        if done.returncode != 0:
            raise AssertionError(f"{command} failed:\n{done.stdout}{done.stderr}")
        return done.stdout

    def check(self, program):
        self.assertEqual(
            self.run_in_folder(self.prefix / "bin/mpiexec", "-n", "2", program).split(), ["2", "2"]
        )
        library = self.run_in_folder("ldd", program).split("libmpi_abi.so.1 => ")[1].split(" (")[0]
        self.assertEqual(Path(library).resolve().parent, self.prefix / "lib")

    def test_wrappers(self):
        for source, name, compiler, wrapper, _ in LANGUAGES:
            choice = {"HALYARD_CXX": compiler} if name == "CUDA" else {}
            self.run_in_folder(self.prefix / "bin" / wrapper, source, "-o", "wrapped", **choice)
            self.check("./wrapped")

    @unittest.skipUnless(FORTRAN, "needs Fortran")
    def test_mpif_h_takes_buffers_of_any_type(self):
        self.run_in_folder(self.prefix / "bin/mpif77", "old.f", "-o", "old")
        self.check("./old")

    def test_pkg_config(self):
        for source, _, compiler, _, name in LANGUAGES:
            path = str(self.prefix / "lib/pkgconfig")
            flags = self.run_in_folder("pkg-config", "--cflags", "--libs", name, PKG_CONFIG_PATH=path)
            self.run_in_folder(compiler, source, "-o", "configured", *shlex.split(flags))
            self.check("./configured")

    def test_find_package(self):
        languages = " ".join(row[1] for row in LANGUAGES)
        lines = [
            "cmake_minimum_required(VERSION 3.22)",
            f"project(user {languages})",
            "find_package(MPI 5.0 REQUIRED)",
        ]
        for source, name, *_ in LANGUAGES:
            target = "MPI::MPI_CXX" if name == "CUDA" else f"MPI::MPI_{name}"
            lines += [f"add_executable({name} {source})", f"target_link_libraries({name} {target})"]
        (self.folder / "CMakeLists.txt").write_text("\n".join(lines))
        self.run_in_folder(
            "cmake", "-S", ".", "-B", "user", "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={self.prefix}",
            *(f"-DCMAKE_{name}_COMPILER={compiler}" for _, name, compiler, *_ in LANGUAGES)
        )
        self.run_in_folder("cmake", "--build", "user")
        for _, name, *_ in LANGUAGES:
            self.check(f"user/{name}")

    @unittest.skipIf(shutil.which("dpkg-deb") is None, "needs dpkg")
    def test_the_deb_keeps_to_its_own_folder(self):
        listing = self.run_in_folder("dpkg-deb", "--contents", next(self.folder.glob("halyard_*.deb")))
        paths = {line.split()[5] for line in listing.splitlines()}
        self.assertEqual(
            {path for path in paths if not path.startswith("./opt/halyard/")} - {"./"}, {"./opt/"}
        )
        self.assertIn("./opt/halyard/lib/libmpi_abi.so.1", paths)

    @unittest.skipIf(shutil.which("dpkg-deb") is None, "needs dpkg")
    def test_the_deb_names_the_versions_that_it_needs(self):
        needs = self.run_in_folder("dpkg-deb", "--field", next(self.folder.glob("halyard_*.deb")), "Depends")
        for need in needs.strip().split(", "):
            self.assertRegex(need, r"^\S+ \(>= \d+\.\d+\)$")

    @unittest.skipIf(shutil.which("rpm") is None, "needs rpm")
    def test_the_rpm_keeps_to_its_own_folder_and_names_versions(self):
        def query(option):
            return self.run_in_folder("rpm", "--dbpath", self.folder / "rpmdb", "--query", option,
                                      "--package", next(self.folder.glob("halyard-*.rpm")))

        paths = query("--list").splitlines()
        self.assertEqual([path for path in paths if not path.startswith("/opt/halyard")], [])
        self.assertIn("/opt/halyard/lib/libmpi_abi.so.1", paths)
        self.assertRegex(query("--requires"), r"ucx >= 1\.\d+")
        self.assertNotIn("libmpi", query("--provides"))

    def test_the_conda_recipe_has_this_version(self):
        version = self.run_in_folder(self.prefix / "bin/halyard-info", "--version").split()[1]
        recipe = Path(__file__).resolve().parents[2] / "packaging/conda/recipe.yaml"
        self.assertIn(f'version: "{version}"', recipe.read_text())

    def test_the_calls_have_pages(self):
        self.assertIn("int MPI_Send(", (self.prefix / "share/man/man3/MPI_Send.3").read_text())

    def test_every_command_has_a_page_with_its_options(self):
        for command in (self.prefix / "bin").iterdir():
            page = (self.prefix / f"share/man/man1/{command.name}.1").read_text().replace("\\-", "-")
            if command.name in ("mpirun", "halyard-info", "halyard-bench"):
                words = self.run_in_folder(command, "--help").replace(",", " ").replace(";", " ").split()
                options = {word.rstrip(":.") for word in words if word.startswith("-") and "=" not in word}
                self.assertEqual({option for option in options if option not in page}, set(), command.name)

    @unittest.skipIf(shutil.which("tclsh") is None, "needs Tcl")
    def test_the_module_file_finds_its_prefix(self):
        link = self.folder / "linked-module"
        link.symlink_to(next((self.prefix / "share/modulefiles/halyard").iterdir()))
        script = f"proc unknown args {{puts $args}}\nset ModulesCurrentModulefile {link}\nsource {link}\n"
        (self.folder / "load.tcl").write_text(script)
        self.assertIn(f"prepend-path PATH {self.prefix}/bin\n", self.run_in_folder("tclsh", "load.tcl"))


if __name__ == "__main__":
    unittest.main()
