"""Jobs on a real cluster (cluster.py): through OpenSSH, under Slurm, and in containers' namespaces."""
import os
import pathlib
import socket
import subprocess
import sys
import unittest

import cluster
from launching import LIFECYCLE, MPIRUN, PARTNER, PREFIX, PROBE, LaunchCase, descendants, eventually

NOBODY = 65534
UNEVEN = ["0 h1 2", "1 h1 2", "2 h2 1", "3 h3 3", "4 h3 3", "5 h3 3"]
SUITES = {
    "p2p_test": "Data.*:Order.*:Requests.*-*OnThisNode",
    "coll_test": "-Many.*:Huge.*:Crowded.*:Threads.*:Cards.*:Rings.*:BadInput.SharedSlots*",
    "rma_test": "-Threads.*:Rdma.*:Stopped.*",
}


def setUpModule():
    cluster.start_hosts()


class ClusterCase(LaunchCase):
    lasting = "sshd", "sshd-session", "munged", "slurmctld", "slurmscriptd", "slurmd", "slurmstepd"

    def tearDown(self):
        self.assertEqual(os.listdir("/dev/shm"), [])


@unittest.skipUnless(cluster.installed("sshd", "ssh"), "OpenSSH is not installed")
class OpenSSH(ClusterCase):
    setUpClass = cluster.start_ssh

    def test_uneven_hosts(self):
        words = MPIRUN, "-H", "h1:2,h2:1,h3:3", PROBE, "exchange"
        self.assertEqual(self.lines(self.execute(*words)), UNEVEN)
        self.assertEqual(self.lines(self.execute(*cluster.on("h2"), *words)), UNEVEN)

    def test_suites_on_three_hosts(self):
        for program, chosen in SUITES.items():
            with self.subTest(program=program):
                status, out, err = self.mpirun("-H", "h1:2,h2:1,h3:1", PREFIX / "tests/bin" / program,
                                               f"--gtest_filter={chosen}")
                self.assertEqual(status, 0, out + err)

    def test_spawning_on_other_hosts(self):
        self.assertEqual(self.lines(self.mpirun("-n", 1, "-H", "h1,h2,h3", PARTNER, "spawn", 2, "where")),
                         ["h2", "h3"])

    def test_a_crash(self):
        result = self.mpirun("-H", "h1:2,root@10.9.0.2:2", PROBE, "raise", 3, 9)
        self.assert_failure(result, 137, "rank 3 on root@10.9.0.2 was killed by signal 9")
        self.assertEqual(len(result[1].splitlines()), 4)

    def test_a_host_without_sshd(self):
        result = self.execute(*cluster.on("h1"), MPIRUN, "-H", "h2,login", PROBE)
        self.assert_failure(result, 1, "host login: ssh exited with status 255: .*refused")

    def test_a_killed_mpirun_had_no_port_and_leaves_nothing(self):
        job = self.await_ready(self.start(MPIRUN, "-H", "localhost,h1,h2", "sh", "-c",
                                          "echo ready; sleep 600"), 3)
        for place in [], cluster.on("h1"):
            self.assertNotIn("mpirun", self.execute(*place, "ss", "-Hlntup")[1])
        job.kill()
        self.finish(job)
        self.assert_no_process()
        self.assertEqual(os.listdir(self.folder), [])

    def test_a_silent_cut(self):
        self.env["HALYARD_HOST_TIMEOUT"] = "5"  # it also limits the login
        self.env["HALYARD_NETWORK_TIMEOUT"] = "0"  # or the ranks might notice first
        job = self.await_ready(self.start(MPIRUN, "-H", "h1,h3", PROBE, "wait"), 2)
        cluster.shell("ip link set to-h3 nomaster")
        self.addCleanup(cluster.shell, "ip link set to-h3 master switch")
        self.assert_failure(self.finish(job), 1, "lost host h3: no answer")
        self.assert_no_process()


@unittest.skipUnless(cluster.installed("slurmctld", "slurmd", "srun", "munged"), "Slurm is not installed")
class Slurm(ClusterCase):
    setUpClass = cluster.start_slurm
    PAIRS = ["0 h1 2", "1 h1 2", "2 h2 2", "3 h2 2"]

    def test_srun(self):
        for plugin in "pmi2", "pmix":
            with self.subTest(plugin=plugin):
                srun = "srun", "--quiet", f"--mpi={plugin}", "--nodes=2", "--ntasks-per-node=2"
                self.assertEqual(self.lines(self.execute(*srun, PROBE, "exchange")), self.PAIRS)
                self.assertNotEqual(self.execute(*srun, PROBE, "abort", 3, 7)[0], 0)
                result = self.execute(*srun, "env", "HALYARD_TRANSPORT=ucx", LIFECYCLE,
                                      "sessions_after_world")
                self.assertEqual(self.lines(result), ["4"] * 12)

    def test_srun_without_a_plugin(self):
        status, out, err = self.execute("srun", "--mpi=none", "--ntasks=2", PROBE)
        self.assertEqual((status != 0, out), (True, ""))
        self.assertIn("--mpi=pmix", err)

    def test_a_batch_script(self):
        script = self.write("job", f"#!/bin/bash\n#SBATCH --nodes=2\n#SBATCH --ntasks-per-node=2\n"
                                   f"#SBATCH --cpus-per-task=2\n'{MPIRUN}' '{PROBE}' exchange\n")
        self.assertEqual(self.lines(self.execute("sbatch", "--quiet", "--output=out", script)), [])
        self.assertTrue(eventually(lambda: self.execute("squeue", "--noheader")[1] == ""))
        self.assertEqual(sorted((self.folder / "out").read_text().splitlines()), self.PAIRS)

    def test_ranks_see_all_the_gpus_of_their_host(self):
        show = "sh", "-c", "echo $(hostname) $CUDA_VISIBLE_DEVICES $SLURM_CPUS_PER_TASK"
        for request, gpus in [("--gpus=8", "0,1,2,3"), ("--gpus-per-task=1", "0,1"),
                              ("--gpus-per-node=3", "0,1,2")]:
            with self.subTest(request):
                salloc = "salloc", "--quiet", "--nodes=2", "--ntasks-per-node=2", "--cpus-per-task=2", request
                self.assertEqual(self.lines(self.execute(*salloc, MPIRUN, *show)),
                                 [f"h1 {gpus} 2"] * 2 + [f"h2 {gpus} 2"] * 2)

    def test_mpirun_takes_the_allocation(self):
        salloc = "salloc", "--quiet", "--nodes=2", "--ntasks-per-node=2", "--cpus-per-task=2"
        self.assertEqual(self.lines(self.execute(*salloc, MPIRUN, PROBE, "exchange")), self.PAIRS)
        result = self.execute(*salloc, *cluster.on("h1"), MPIRUN, PROBE, "abort", 3, 7)
        self.assert_failure(result, 7, "rank 3 on h2 aborted")


class Isolation(ClusterCase):
    def test_ranks_in_their_own_user_and_pid_namespaces(self):
        contain = "unshare", "--user", "--map-root-user", "--pid", "--fork", "--mount-proc"
        if subprocess.run([*contain, "true"]).returncode != 0:
            self.skipTest("user namespaces are not allowed")
        self.assertEqual(self.lines(self.mpirun("-n", 3, *contain, PROBE, "exchange")),
                         [f"{rank} login 3" for rank in range(3)])

    def test_another_user_gets_no_rank_and_no_memory(self):
        """The last rank is held back, so that every socket of the start-up is still open."""
        late = f"echo ready; read go; exec '{PROBE}' sum"
        job = self.start(MPIRUN, "-n", 1, "sh", "-c", late, ":", "-n", 2, PROBE, "sum", stdin=subprocess.PIPE)
        self.await_ready(job, 1)
        pids = descendants(job.pid)
        listening = [line.split() for line in self.execute("ss", "-Hlxp")[1].splitlines()]
        names = [words[4] for words in listening if any(f"pid={pid}," in words[-1] for pid in pids)]
        self.assertTrue(names)
        child = os.fork()
        if child == 0:
            os.setuid(NOBODY)
            os._exit(any(map(answers, names)) or any(map(shows_memory, pids)))
        self.assertEqual(os.waitpid(child, 0)[1], 0)
        self.assertEqual(self.lines(self.finish(job, "\n")), ["3 ranks"])


def answers(name):
    with socket.socket(socket.AF_UNIX) as caller:
        caller.settimeout(0.3)
        try:
            caller.connect("\0" + name[1:])
            caller.sendall(b"cmd=claim rank=0\n")
            return caller.recv(1) != b""
        except OSError:
            return False


def shows_memory(pid):
    return os.access(pathlib.Path(f"/proc/{pid}/fd"), os.R_OK)


if __name__ == "__main__":
    cluster.isolate()
    unittest.main(argv=sys.argv)
