"""Programs that were built with MPICH and Open MPI get their own constants back from Halyard."""
import os
import re
import unittest

from families import MPICH, SANITIZE, for_each_family, main
from launching import PREFIX, LaunchCase


class Calls(LaunchCase):
    def assert_done(self, *words):
        self.assertEqual(self.lines(self.mpirun("-n", 3, *words)), ["done"] * 3)

    @for_each_family
    def test_c(self, family):
        for transport in "auto", "ucx":
            self.assert_done("-x", f"HALYARD_TRANSPORT={transport}", family.build("calls.c", "-fPIC"))

    @for_each_family
    def test_program_with_its_own_copy_of_the_objects(self, family):
        self.assertEqual(self.lines(self.mpirun("-n", 2, family.build("hello.c", "-fno-pie", "-no-pie"))),
                         ["Halyard 2"] * 2)

    @for_each_family
    def test_spawn(self, family):
        self.assert_done(family.build("spawn.c"))

    @for_each_family
    def test_fortran(self, family):
        self.assert_done(family.build("legacy.f90"))
        self.assert_done(family.build("legacy.f90", "-DMODULE"))
        self.assert_done(family.build("modern.f90"))

    @for_each_family
    def test_call_sites_lie_in_the_program(self, family):
        for program in family.build("calls.c", "-fPIC"), family.build("legacy.f90"):
            status, _, err = self.mpirun("-n", 3, "--trace", "t.json", program)
            self.assertEqual(status, 0, err)
            sites = set(re.findall(r'"from":"([^"]*)"', (self.folder / "t.json").read_text()))
            self.assertTrue(sites)
            self.assertEqual([site for site in sites if f"({family.name}+0x" not in site], [])

    @for_each_family
    def test_fortran_plugins_with_their_own_common_blocks(self, family):
        first, second = (family.build("legacy.f90", "-shared", "-fPIC", f"-DCOPY={i}") for i in (1, 2))
        self.assert_done(MPICH.build("host.c", linked=False), first, "start", first, "in_place",
                         second, "in_place", second, "finish")

    @for_each_family
    def test_profiling_tool(self, family):
        """It sees Fortran's calls where the family's own Fortran library calls the MPI_ names."""
        tool = f"LD_PRELOAD={family.build('tool.c', '-shared', '-fPIC')}"
        programs = {family.build("calls.c", "-fPIC"): True, family.build("legacy.f90"): family is MPICH}
        for program, sees in programs.items():
            self.assertEqual(self.lines(self.mpirun("-n", 3, "-x", tool, program)),
                             ["barriers 1"] * 3 * sees + ["done"] * 3)

    @unittest.skipUnless(os.environ.get("TEST_STANDIN") == "1", "needs the GPU stand-in")
    @for_each_family
    def test_device_memory(self, family):
        self.env["LD_LIBRARY_PATH"] = str(PREFIX / "tests/standin/lib")
        self.assertEqual(self.lines(self.mpirun("-n", 2, family.build("device.c", "-fPIC"))), ["6 8"] * 2)

    @unittest.skipIf(SANITIZE, "it replaces malloc")
    @for_each_family
    def test_waitall_allocates_nothing(self, family):
        self.assertEqual(self.lines(self.mpirun("-n", 1, family.build("allocations.c"))), ["allocations 0"])


if __name__ == "__main__":
    main()
