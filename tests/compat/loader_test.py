"""However a program finds its MPI library, it gets Halyard, or the user is told."""
import os
import shutil
import unittest

from families import ARCHITECTURE, MPICH, OPEN_MPI, SANITIZE, UNPACKED, for_each_family, main
from launching import MPIRUN, PREFIX, LaunchCase

REMOTE_SHELL = '#!/bin/sh\nexec env -i PATH="$PATH" sh -c "$2"\n'
PLUGIN = ("hello.c", "-shared", "-fPIC")
OTHER_LIBRARY = ("thread_storage.c", "-shared", "-fPIC")


class Loader(LaunchCase):
    def assert_on_halyard(self, *words):
        self.assertEqual(self.lines(self.mpirun("-n", 2, *words)), ["Halyard 2"] * 2)

    def link(self, name, family):
        (self.folder / family.name).mkdir()
        (self.folder / family.name / name).symlink_to(family.libraries[-1])
        return self.folder / family.name

    @for_each_family
    def test_rpath(self, family):
        folder = self.link(family.libraries[-1].name, family)
        self.assert_on_halyard(family.build("hello.c", f"-Wl,--disable-new-dtags,-rpath,{folder}"))

    def test_rpath_with_the_parts_of_another_ucx(self):
        """A conda environment has them, and the loader prefers the program's DT_RPATH for libucp's needs."""
        for part in "ucm", "ucs", "uct":
            (self.folder / f"lib{part}.so.0").symlink_to(MPICH.build(*OTHER_LIBRARY, linked=False))
        self.assert_on_halyard("-x", "HALYARD_TRANSPORT=ucx",
                               MPICH.build("hello.c", f"-Wl,--disable-new-dtags,-rpath,{self.folder}"))

    @for_each_family
    def test_late_dlopen(self, family):
        self.assert_on_halyard(MPICH.build("host.c", linked=False), family.build(*PLUGIN), "hello")

    @for_each_family
    def test_library_that_names_no_mpi_after_a_link_without_a_version(self, family):
        self.env["LD_LIBRARY_PATH"] = str(self.link("libmpi.so", family))
        self.assert_on_halyard(MPICH.build("host.c", linked=False), "libmpi.so", "-",
                               family.build(*PLUGIN, linked=False), "hello")

    def test_names_of_other_vendors(self):
        for name in "libmpi.so.12", "libmpi_gnu_123.so.12", "/absent/libmpifort.so.12":
            with self.subTest(name):
                self.assert_on_halyard(MPICH.build("host.c", linked=False), name, "-",
                                       MPICH.build(*PLUGIN, linked=False), "hello")

    @for_each_family
    def test_wrapper_script_on_other_hosts(self, family):
        wrapper = self.write("wrapper", '#!/bin/sh\nexport LD_LIBRARY_PATH=/usr/lib\n"$@"\n')
        self.assert_on_halyard("--remote-shell", self.write("shell", REMOTE_SHELL), "-H", "a,b", wrapper,
                               family.build("hello.c"))

    def test_both_families_in_one_job(self):
        result = self.mpirun("-n", 1, MPICH.build("hello.c"), ":", "-n", 1, OPEN_MPI.build("hello.c"))
        self.assertEqual(self.lines(result), ["Halyard 2"] * 2)

    @for_each_family
    def test_setting_for_other_launchers(self, family):
        self.env["LD_AUDIT"] = str(PREFIX / "lib/halyard/redirect.so")
        self.assertEqual(self.lines(self.execute(family.build("hello.c"))), ["Halyard 1"])

    @unittest.skipIf(SANITIZE or not shutil.which("valgrind"), "needs Valgrind")
    def test_valgrind_reports_nothing(self):
        """It does report how glibc 2.36 reads $ORIGIN in the run path of any library that is opened late."""
        known = self.write("known", "{\norigin\nMemcheck:Addr8\nfun:strncmp\nfun:is_dst\n}\n")
        self.assert_on_halyard("valgrind", "-q", "--run-libc-freeres=no", f"--suppressions={known}",
                               OPEN_MPI.build("hello.c"))

    def test_library_with_much_static_thread_storage(self):
        library = MPICH.build(*OTHER_LIBRARY, linked=False)
        self.assert_on_halyard(MPICH.build("hello.c", "-Wl,--no-as-needed", library))


@unittest.skipIf(SANITIZE, "they run the other libraries")
class OtherLibraries(LaunchCase):
    def setUp(self):
        super().setUp()
        self.env["UCX_TLS"] = "sm,self"  # Over TCP, MPICH 4.0 sometimes hangs in MPI_Finalize.
        self.env.update(OMPI_MCA_pml="ob1", OMPI_MCA_btl="self,tcp", OMPI_MCA_btl_tcp_if_include="lo",
                        OMPI_MCA_mpi_yield_when_idle="1", OPAL_PKGDATADIR=str(UNPACKED / "share/openmpi"))
        self.pmix_only = MPICH.build("pmix_only.c", *os.environ["TEST_PMIX"].split(","), linked=False)

    def test_mpich_can_be_kept(self):
        result = self.mpirun("-n", 2, "--keep-mpi", MPICH.build("hello.c"))
        self.assertEqual(self.lines(result), ["MPICH 2"] * 2)

    def test_static_mpich_is_reported_once(self):
        program = MPICH.build("hello.c", str(UNPACKED / f"lib/{ARCHITECTURE}/libmpich.a"), "-lhwloc", "-lucp",
                              "-lucs", "-lm", linked=False)
        status, out, err = self.mpirun("-n", 2, program)
        self.assertEqual((status, out), (0, "MPICH 2\n" * 2))
        self.assertRegex(err, r"\Ampirun: .* is linked statically with another MPI library.*\n\Z")

    def test_open_mpi_can_be_kept(self):
        shell = self.write("shell", REMOTE_SHELL.replace("env -i", 'env -i TMPDIR="$TMPDIR"'))
        for hosts in [], ["--remote-shell", shell, "-H", "a:2,b"]:
            with self.subTest(hosts):
                result = self.mpirun("-n", 3, "--keep-mpi", *hosts, OPEN_MPI.build("hello.c"))
                self.assertEqual(self.lines(result), ["Open 3"] * 3)
                self.assertEqual(list(self.folder.glob("halyard-pmix-*")), [])

    def test_open_mpi_never_runs_as_single_ranks(self):
        """Without LD_AUDIT, a program is like a static one behind a wrapper."""
        self.env["OMPI_MCA_ess_singleton_isolated"] = "1"
        status, out, err = self.mpirun("-n", 2, "env", "-u", "LD_AUDIT", OPEN_MPI.build("hello.c"))
        self.assertEqual((status != 0, out), (True, ""))
        self.assertIn("Open-MPI-cannot-join-a-job-of-Halyard", err)

    def test_client_of_pmix_never_runs_as_single_ranks(self):
        status, out, err = self.mpirun("-n", 2, "env", self.pmix_only)
        self.assertEqual((status != 0, out), (True, ""))
        self.assertIn("PMIx-cannot-join-a-job-of-Halyard", err)
        self.env["HALYARD_KEEP_MPI"] = "on"
        self.assertEqual(self.lines(self.mpirun("-n", 2, "env", self.pmix_only)), ["2"] * 2)

    def test_pmix_gets_the_open_files_that_it_needs(self):
        def run(option):
            return self.execute("sh", "-c", f'ulimit {option} 64; exec "$@"', "sh", MPIRUN, "-n", 12,
                                "--keep-mpi", "sh", "-c", 'ulimit -Sn; exec "$0"', self.pmix_only)

        self.assertEqual(self.lines(run("-Sn")), ["12"] * 12 + ["64"] * 12)
        status, _, err = run("-n")
        self.assertNotEqual(status, 0)
        self.assertRegex(err, "cannot start 12 ranks.*limit of 64 open files.*ulimit -n")

    def test_an_empty_tmpdir_is_no_folder(self):
        self.env["TMPDIR"] = ""
        out = self.lines(self.mpirun("--keep-mpi", "-n", 1, "printenv", "PMIX_SERVER_TMPDIR"))
        self.assertRegex(out[0], "^/tmp/halyard-pmix-")

    def test_client_of_pmix_ends_the_job(self):
        self.assert_failure(self.mpirun("-n", 2, "--keep-mpi", self.pmix_only, 7), 7, "rank 1 .* aborted")
        self.assert_failure(self.mpirun("--keep-mpi", "-n", 1, self.pmix_only, ":", "-n", 1, "true"), 1,
                            "rank 1 .* exited without calling MPI_Init")


if __name__ == "__main__":
    main()
