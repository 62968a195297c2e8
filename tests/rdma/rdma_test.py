"""Jobs over RDMA verbs: soft-RoCE in a guest (guest.py), as a plain user, with no UCX_ or HALYARD_ variable.

The hosts are names for the guest itself. UCX is still given network addresses only, so it uses the devices.
"""
import os
import pathlib
import re
import signal
import subprocess
import unittest

import guest
from launching import MPIRUN, PARTNER, PREFIX, LaunchCase, eventually

PROGRAMS = PREFIX / "tests/bin"
SITUATIONS = PROGRAMS / "rdma_situations"
DEVICES = pathlib.Path("/sys/class/infiniband")
MEBIBYTE = 1 << 20
SUITES = {
    "p2p_test": (2, "Data.*:Order.*-*OnThisNode"),
    "coll_test": (3, "Barrier.*:Reduce.*:Bits.*:Neighbors.*:Comm.*"),
    "rma_test": (2, "Access.*:Active.*:Passive.*:Dynamic.*:Stopped.*:Rdma.*:ReadOnlyMemory.*"
                    "-*HundredThousand*"),
}


def counters(name):
    return [int(path.read_text()) for path in sorted(DEVICES.glob(f"*/ports/1/hw_counters/{name}"))]


def state(pid):
    return pathlib.Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]


class RdmaCase(LaunchCase):
    """Every test must have sent packets through a device."""

    rails = 1
    ucx = None  # a folder of libraries, or Debian's

    @classmethod
    def setUpClass(cls):
        """The rails have IPv6 addresses, because UCX 1.13 gets no datagram through soft-RoCE over IPv4."""
        if cls.ucx is not None and not cls.ucx.is_dir():
            raise unittest.SkipTest("scripts/install-guest has not installed a current UCX")
        for rail in range(cls.rails):
            subprocess.run(f"""set -e
                ip link add rail{rail} mtu 9000 up type dummy
                ip address add fd77:{rail}::1/64 dev rail{rail} nodad
                rdma link add rxe{rail} type rxe netdev rail{rail}; chmod 666 /dev/infiniband/*""",
                           shell=True, check=True)
            cls.addClassCleanup(subprocess.run, f"rdma link delete rxe{rail}; ip link delete rail{rail}",
                                shell=True)

    def setUp(self):
        super().setUp()
        self.folder.chmod(0o777)
        if self.ucx is not None:
            self.env["LD_LIBRARY_PATH"] = str(self.ucx)
        self.packets = counters("sent_pkts")

    def tearDown(self):
        self.assertNotEqual(counters("sent_pkts"), self.packets)

    def job(self, *words, hosts="a,b", locked="unlimited"):
        """`locked` is the limit on locked memory, as prlimit takes it."""
        login = self.write("login", '#!/bin/sh\nshift\nexec sh -c "$*"\n')
        return self.start("prlimit", f"--memlock={locked}", *guest.NOBODY, MPIRUN, "--remote-shell", login,
                          "-H", hosts, *words)

    def assert_silent(self, *words, **options):
        self.assertEqual(self.lines(self.finish(self.job(*words, **options))), [])

    def assert_long_messages_use_every_rail(self):
        self.assert_silent(SITUATIONS, "long", 5_000_000)
        for before, after in zip(self.packets, counters("sent_pkts")):
            self.assertGreater(after - before, MEBIBYTE // 4096)


class Situations:
    """These run with each UCX."""

    def test_read_only_memory(self):
        self.assert_silent(SITUATIONS, "read-only")

    def test_more_than_may_be_locked(self):
        # The soft limit alone would be too low to start.
        limit = (80 * self.rails + 8) * MEBIBYTE
        self.assert_silent(SITUATIONS, "long", 32 * MEBIBYTE, locked=f"{MEBIBYTE}:{limit}")

    def test_a_limit_that_is_too_low(self):
        self.packets = None
        status, out, err = self.finish(self.job(SITUATIONS, "long", MEBIBYTE, locked=8 * MEBIBYTE))
        self.assertNotEqual(status, 0)
        self.assertRegex(err, "may lock 8192 KiB.*ulimit -l")
        self.assertLess(len((out + err).splitlines()), 10)

    def test_data_arrives_from_a_stopped_sender(self):
        for words in ("send", 1, 2048), ("send", 3000, 8), ("isend", 1, 4 * MEBIBYTE + 4):
            with self.subTest(words):
                job = self.job(SITUATIONS, *words)
                self.addCleanup(job.kill)
                pid, received = sorted(job.stdout.readline() for _ in range(2))
                self.assertEqual(received, "received\n")
                self.assertTrue(eventually(lambda: state(int(pid)) == "T"))
                self.assertRegex(pathlib.Path(f"/proc/{int(pid)}/maps").read_text(),
                                 re.escape(str(self.ucx or "/usr/lib")) + ".*/libucp")
                os.kill(int(pid), signal.SIGCONT)
                self.assertEqual(self.lines(self.finish(job)), [])

    def test_data_arrives_while_both_ranks_compute(self):
        self.assert_silent(SITUATIONS, "compute", 5_000_000)

    def test_jobs_that_have_ended_are_not_waited_for(self):
        # A process that waited would go on until its device gave the connection up.
        given_up = counters("retry_exceeded_err")
        self.assert_silent("-n", 1, PARTNER, "respawn", 2)
        self.assertEqual(counters("retry_exceeded_err"), given_up)

    def test_spawn(self):
        self.assert_silent("-n", 2, PARTNER, "spawn", 1, "converse", "converse", hosts="a,b,c")

    def test_suites(self):
        for program, (ranks, chosen) in SUITES.items():
            with self.subTest(program):
                job = self.job("-n", ranks, PROGRAMS / program, f"--gtest_filter={chosen}", hosts="a,b,c")
                status, out, err = self.finish(job)
                self.assertEqual(status, 0, out + err)

    def test_stress(self):
        status, out, err = self.finish(self.job(PROGRAMS / "robust_stress", "-H", "-l", 15, 1, 3))
        self.assertEqual(status, 0, out + err)


class DebianOnOneRail(RdmaCase, Situations):
    def test_long_messages(self):
        self.assert_long_messages_use_every_rail()


class DebianOnTwoRails(RdmaCase):
    rails = 2

    def test_long_messages(self):
        self.assert_long_messages_use_every_rail()


class CurrentOnTwoRails(DebianOnTwoRails, Situations):
    ucx = guest.CURRENT_UCX


if __name__ == "__main__":
    guest.enter()
    unittest.main()
