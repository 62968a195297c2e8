"""The families' facts agree with the real headers, and the layers export what the real libraries do."""
import os
import re
import subprocess
import sys
import unittest

from families import ROOT, for_each_family, main
from launching import PREFIX

sys.path += [str(ROOT / "api/generator"), str(ROOT / "compat/generator")]
from family import read_family  # noqa: E402

HEADER = "#define OMPI_OMIT_MPI1_COMPAT_DECLS 0\n#include <mpi.h>\n"
# These differ between a family's versions, or are variables or our own choice.
VARYING = r"MPI_(VERSION|SUBVERSION|INTEGER16|REAL2|COMPLEX4|UNWEIGHTED|WEIGHTS_EMPTY|T_PVAR_ALL_HANDLES)"
# What the real libraries export for their own use, and Fortran's bindings of extensions.
PRIVATE = r"(?i).*_f(08|90_*)?|p?mpix.*|mpi[ior]_.*|mpii_.*|mpirinitc_|mpi_f_.*|mpi(dbg|ext|msgq)_.*|" \
    r"__mpi_c_interface.*|.*_MOD_mpi_\w+_(c2f|f2c|assign_\w+)"


def first_facts(family):
    facts = read_family(ROOT / f"compat/families/{family.name}.facts").facts
    return {fact.name: fact for fact in reversed(facts) if not re.fullmatch(VARYING, fact.name)}


def exports(*libraries):
    listed = subprocess.check_output(["nm", "-D", "--defined-only", *libraries], text=True)
    return set(re.findall(r"(?m)^\w+ \w (\w+)$", listed))


class Facts(unittest.TestCase):
    maxDiff = None

    @for_each_family
    def test_c_constants(self, family):
        def compile_text(text, *options):
            return subprocess.run([os.environ["TEST_CC"], *family.includes, *options, "-xc", "-"], text=True,
                                  input=HEADER + text, capture_output=True)

        known = set(re.findall(r"\w+", compile_text("", "-E", "-dD").stdout))
        claims = [f"(void *){name} == &{fact.c}" if fact.is_object
                  else f"(int)(long){name} == {fact.numbers[0]}"
                  for name, fact in first_facts(family).items() if name in known]
        self.assertGreater(len(claims), 250)
        result = compile_text("".join(f'_Static_assert({claim}, "{claim}");\n' for claim in claims), "-w",
                              "-fsyntax-only")
        self.assertEqual(result.stderr, "")

    @for_each_family
    def test_fortran_constants(self, family):
        text = "".join(path.read_text() for path in family.headers.glob("mpif*.h"))
        statements = re.findall(r"(?i)parameter *\((\w+) *= *(-?\d+)\)", text)
        real = {name.upper(): int(value) for name, value in statements}
        ours = {name: fact.numbers[-1] for name, fact in first_facts(family).items()
                if name in real and not name.startswith("MPI_MAX_")}
        self.assertGreater(len(ours), 200)
        self.assertEqual(ours, {name: real[name] for name in ours})

    @for_each_family
    def test_exports(self, family):
        wanted = {name for name in exports(*family.libraries)
                  if re.match(r"(?i)(p|__)?mpi", name) and not re.fullmatch(PRIVATE, name)}
        self.assertGreater(len(wanted), 3000)
        ours = exports(PREFIX / f"lib/halyard/libhalyard_{family.name}.so")
        self.assertEqual(" ".join(sorted(wanted - ours)), "")
        self.assertEqual("MPI_Send_c" in ours, "MPI_Send_c" in wanted)


if __name__ == "__main__":
    main()
