"""The library's outside: exported names, the header, and which folders may include which."""
import json
import os
import re
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PREFIX = Path(os.environ["TEST_PREFIX"])
sys.path.insert(0, str(ROOT / "api/generator"))
import table  # noqa: E402

FUNCTIONS = [f for chapter in table.read_chapters(ROOT / "api/table") for f in chapter.functions]
BELOW_COLL = {"runtime", "gpu", "transports", "topo"}
MAY_INCLUDE = {
    "runtime": set(), "gpu": {"runtime"}, "transports": {"runtime", "gpu"}, "topo": {"runtime", "gpu"},
    "coll": BELOW_COLL, "rma": BELOW_COLL | {"coll"}, "io": BELOW_COLL | {"coll", "rma"},
    "api": BELOW_COLL | {"coll", "rma", "io"}, "tools": BELOW_COLL,
    "compat": {"runtime", "api"},
}
# Names, and the paths whose code may use them.
CONFINED = {
    r"\b(uc[pstm]_|UC[PSTM]_|hy_ucx(?!_network)|HY_UCX)|transports/ucx/": ("transports/ucx/",),
    r"\bhy_ucx_network\b": ("transports/",),
    r"\b(cu[A-Z]\w+|CU[a-z]\w+|CU_[A-Z_]+|CUDA_(SUCCESS|ERROR)|hy_cu\b|HY_CU\w*)|<cuda|gpu/driver": ("gpu/",),
}


def code_of(path):
    """Without comments, and without strings other than the paths of headers."""
    return re.sub(r"""(?s)/\*.*?\*/|//[^\n]*|'\\?.'|(#include "[^"]*")|"(\\.|[^"\\])*\"""",
                  lambda match: match[1] or " ", path.read_text())


def exports(library):
    listing = subprocess.check_output(["nm", "-D", "--defined-only", PREFIX / "lib" / library], text=True)
    return {name: kind for *_, kind, name in map(str.split, listing.splitlines()) if not name.startswith("_")}


class Exports(unittest.TestCase):
    def test_the_table_has_the_whole_standard(self):
        left_out_of_abi = re.compile(r"MPIX_.*|.*_(c|f|f08)2(c|f|f08)")
        current = {f.name for f in FUNCTIONS if "removed" not in f.flags}
        self.assertEqual(len({name for name in current if not left_out_of_abi.fullmatch(name)}), 664)

    def test_c_exports_the_rows_with_replaceable_names(self):
        want = {}
        for function in FUNCTIONS:
            if function.enabled:
                want.update({function.name: "W", "P" + function.name: "T"})
        want.update({f"MPI_{form}_{what}_IGNORE": "B" for form in ("F", "F08")
                     for what in ("STATUS", "STATUSES")})
        got = {name: kind for name, kind in exports("libmpi.so").items() if "halyard_fortran_" not in name}
        self.assertEqual(got, want)

    @unittest.skipUnless((PREFIX / "lib/libmpifort_abi.so").exists(), "no Fortran compiler")
    def test_fortran_exports_what_its_modules_declare(self):
        sources = "".join((PREFIX / "share/halyard/fortran" / name).read_text()
                          for name in ("mpi_base.F90", "mpi.F90", "mpi_f08.F90"))
        sources = re.sub(r"(?s)abstract interface.*?end interface", "", sources)
        declared = {name.lower() + "_" for name in re.findall(r"(?:subroutine|function) (P?MPI\w+)", sources)}
        self.assertGreater(len(declared), 2000)
        self.assertEqual(declared - exports("libmpifort_abi.so").keys(), set())


class Header(unittest.TestCase):
    PROGRAM = """#include <mpi.h>
#include <mpi-ext.h>
#if defined(OPEN_MPI) || defined(MPICH) || !defined(HALYARD_VERSION) || !OMPI_HAVE_MPI_EXT_CUDA
#error
#endif
#if MPI_VERSION != 5 || MPI_ABI_VERSION != 1 || MPIX_GPU_SUPPORT_CUDA != 0 || MPIX_CUDA_AWARE_SUPPORT > 1
#error
#endif
typedef char status_has_eight_ints[sizeof(MPI_Status) == 8 * sizeof(MPI_Fint) ? 1 : -1];
MPI_Comm world = MPI_COMM_WORLD;
int main(void) { return MPIX_Query_cuda_support() + MPI_Comm_c2f(world); }
"""

    def test_compiles_without_warnings(self):
        for language, standard in (("c", "c99"), ("c++", "c++11"), ("c++", "c++20")):
            with self.subTest(standard):
                result = subprocess.run(
                    ["cc", "-x", language, f"-std={standard}", "-Wall", "-Wextra", "-Wundef", "-pedantic",
                     "-fsyntax-only", "-I", PREFIX / "include", "-"],
                    input=self.PROGRAM, capture_output=True, text=True)
                self.assertEqual((result.returncode, result.stderr), (0, ""))


class Table(unittest.TestCase):
    def test_a_bad_row_is_named(self):
        for row, cause in (("Foo(colour x)", "unknown kind 'colour'"),
                           ("Foo(int x) fast", "unknown flag 'fast'"),
                           ("Foo(int x y)", "cannot read the parameter"), ("Foo int", "cannot read the row")):
            with self.subTest(row), tempfile.TemporaryDirectory() as folder:
                path = Path(folder) / "chapter.rows"
                path.write_text(row + "\n")
                self.assertRaisesRegex(SystemExit, f"chapter.rows: {cause}.*Foo", table.read_chapter, path)


class Layers(unittest.TestCase):
    def test_a_folder_includes_only_those_below_it(self):
        for folder, allowed in MAY_INCLUDE.items():
            sources = [path for path in (ROOT / folder).rglob("*") if path.suffix in (".c", ".h", ".cu")]
            self.assertTrue(sources, folder)
            for path in sources:
                included = set(re.findall(r'(?m)^\s*#\s*include "([^"/]+)/', path.read_text()))
                self.assertLessEqual(included, allowed | {folder}, path)

    def test_a_dependency_is_named_only_by_the_folder_that_wraps_it(self):
        for names, folders in CONFINED.items():
            users = {path for folder in MAY_INCLUDE for path in (ROOT / folder).rglob("*")
                     if path.suffix in (".c", ".h", ".cu") and re.search(names, code_of(path))}
            self.assertTrue(users, names)
            strays = [path for path in users if not str(path.relative_to(ROOT)).startswith(folders)]
            self.assertEqual(strays, [], names)

    def test_a_folder_uses_only_the_symbols_of_those_below_it(self):
        """A declaration can be written anywhere, so this looks at what the objects define and need."""
        owners, needs = {}, []
        for entry in json.loads((PREFIX / "compile_commands.json").read_text()):
            source = Path(os.path.relpath(entry["file"], ROOT))
            built = Path(entry["directory"], re.search(r" -o (\S+)", entry["command"])[1])
            if source.parts[0] not in MAY_INCLUDE or not built.exists():
                continue
            for line in subprocess.check_output(["nm", "--extern-only", built], text=True).splitlines():
                kind, symbol = line.split()[-2:]
                if kind == "U":
                    needs.append((source, symbol))
                elif symbol.startswith("hy_") and source.parts[0] != "compat":  # which is linked apart
                    owners[symbol] = source
        self.assertIn("hy_transports_start", owners)
        for source, symbol in needs:
            folder = source.parts[0]
            self.assertNotRegex(symbol, r"^(uc[pstm]_|cu[A-Z]|cuda[A-Z]|nccl|nvml|PMIx_)", source)
            if symbol in owners:
                self.assertIn(owners[symbol].parts[0], MAY_INCLUDE[folder] | {folder}, (source, symbol))


if __name__ == "__main__":
    unittest.main()
