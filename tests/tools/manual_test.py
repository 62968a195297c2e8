"""The manual pages of the MPI calls."""
import os
import re
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

PREFIX = Path(os.environ["TEST_PREFIX"])
DOCS = Path(__file__).resolve().parents[2] / "docs"
PAGES = {path.stem: path.read_text() for path in (PREFIX / "share/man/man3").glob("*.3")}


def listing(page, heading):
    found = re.search(rf"(?s)\.SS {heading}\n\.nf\n(.*?)\.fi", page)
    return found[1].replace("\\-", "-") if found else ""


class Pages(unittest.TestCase):
    def test_each_call_has_one(self):
        symbols = subprocess.check_output(["nm", "-D", "--defined-only", PREFIX / "lib/libmpi.so"], text=True)
        self.assertEqual(set(re.findall(r" T P(MPI\w+)", symbols)) - PAGES.keys(), set())

    def test_the_c_forms_agree_with_the_header(self):
        with tempfile.TemporaryDirectory() as folder:
            source = Path(folder) / "forms.c"
            source.write_text("".join(listing(page, "C") for page in PAGES.values()))
            self.assertGreater(source.read_text().count(";"), 600)
            subprocess.run([PREFIX / "bin/mpicc", "-fsyntax-only", "-Werror", source], check=True)

    def test_a_page_has_each_form(self):
        page = PAGES["MPI_Irecv"]
        self.assertEqual(PAGES["MPI_Irecv_c"], ".so man3/MPI_Irecv.3\n")
        self.assertIn("int MPI_Irecv_c(void *buf, MPI_Count count,", listing(page, "C"))
        self.assertIn("integer(MPI_COUNT_KIND), intent(in) :: count", listing(page, "Fortran 2008"))
        self.assertIn("type(MPI_Request) :: request", listing(page, "Fortran 2008"))
        self.assertIn("integer :: request", listing(page, "Fortran"))
        self.assertIn(".BR MPI_Recv_init (3)", page)
        self.assertEqual(listing(PAGES["MPI_Type_struct"], "Fortran 2008"), "")
        self.assertIn("Use MPI_Type_create_struct.", PAGES["MPI_Type_struct"])

    def test_references_lead_somewhere(self):
        text = "".join(PAGES.values()).replace("\\-", "-")
        self.assertEqual(set(re.findall(r"(?m)^\.(?:BR |so man3/)(MPI\w+)", text)) - PAGES.keys(), set())
        files = set(re.findall(r"(?m)^\.I (\S+\.md)$", text))
        self.assertIn("gpu.md", files)
        self.assertEqual({name for name in files if not (DOCS / name).exists()}, set())

    @unittest.skipIf(shutil.which("groff") is None, "needs groff")
    def test_they_format_without_warnings(self):
        text = "".join(page for page in PAGES.values() if not page.startswith(".so"))
        done = subprocess.run(["groff", "-man", "-Tutf8", "-ww", "-z"], input=text, capture_output=True,
                              text=True)
        self.assertEqual((done.returncode, done.stderr), (0, ""))


if __name__ == "__main__":
    unittest.main()
