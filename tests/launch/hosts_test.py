"""mpirun across hosts, with a remote shell that stays on this machine."""
import os
import random
import shutil
import signal
import subprocess
import unittest

from launching import MPIRUN, PATIENCE, PREFIX, PROBE, LaunchCase, descendants

# Like a login, it starts in another directory with a bare environment, and its start-up files print.
REMOTE_SHELL = """#!/bin/sh
echo "${CALLER:-front} $1" >>"$(dirname "$0")/calls"
case $1 in
down) echo "connect to host down: No route to host" >&2; exit 255 ;;
silent) exec sleep 600 ;;
bare) set -- "$1" /absent/mpirun ;;
esac
printf 'Welcome!\\nno newline'
cd / && exec env -i PATH="$PATH" HOSTNAME="$1" CALLER="$1" sh -c "$2"
"""
AWKWARD = ["a b", "", "it's", '"q"', "$HOME `id`;*", "back\\slash", "new\nline", "-n", "é\udcff", "x" * 70000]


class Hosts(LaunchCase):
    def setUp(self):
        super().setUp()
        self.env.update(HALYARD_REMOTE_SHELL=self.write("shell", REMOTE_SHELL), HOSTNAME="here")

    def places(self, *words):
        lines = self.lines(self.mpirun(*words, "sh", "-c", 'echo $PMI_RANK "$HOSTNAME"'))
        return " ".join(line.split()[1] for line in sorted(lines, key=lambda line: int(line.split()[0])))

    def test_spellings(self):
        hostfile = self.write("hosts",
                              "# two\r\nw.1.example:2\r\n\r\nme@w.2.example slots=1 # one\r\nh\nh\nh")
        for words, want in [
            (["--hostfile", hostfile], "w.1.example w.1.example me@w.2.example h h h"),
            (["-H", "h,h,h,localhost"], "h h h here"),
            (["-hosts", "a,b", "-ppn", 2], "a a b b"),
            (["--host", "a:2,b:2", "--map-by", "node"], "a b a b"),
            (["--host", "a,b", "--map-by", "ppr:2:node"], "a a b b"),
        ]:
            with self.subTest(words=words):
                self.assertEqual(self.places(*words), want)

    def test_hosts_start_each_other_as_a_tree(self):
        names = [f"n{i}" for i in range(40)]
        self.assertEqual(self.places("-H", ",".join(names)), " ".join(names))
        calls = [line.split() for line in (self.folder / "calls").read_text().splitlines()]
        self.assertEqual(sorted(host for _, host in calls), sorted(names))
        self.assertEqual(sum(caller == "front" for caller, _ in calls), 16)

    def test_a_dry_run_visits_no_host(self):
        table = self.lines(self.mpirun("--dry-run", "--svg", "a.svg", "-H", "a:2,down", "true"))
        self.assertEqual([line.split()[:2] for line in table if "rank" not in line],
                         [["0", "a"], ["1", "a"], ["2", "down"]])
        self.assertEqual(sorted(os.listdir(self.folder)), ["a.svg", "shell"])

    def test_each_program_has_its_own_variables(self):
        show = "-n", 1, "sh", "-c", "echo $PMI_RANK $V $W"
        result = self.mpirun("-x", "V=1", *show, ":", "-x", "V=2", "-x", "W=3", *show, ":", *show)
        self.assertEqual(self.lines(result), ["0 1", "1 2 3", "2 1"])

    def test_local_ranks(self):
        names = ["OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK",
                 "MPI_LOCALRANKID",
                 "MV2_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS"]
        result = self.mpirun("-H", "a:1,b:2", "sh", "-c", "echo $" + " $".join(names))
        self.assertEqual(self.lines(result), ["0 3 0 0 0 1 1", "1 3 0 0 0 2 2", "2 3 1 1 1 2 2"])

    def test_text_arrives_exactly(self):
        folder = self.folder / "it's a \"$dir\"!\\"
        folder.mkdir()
        mpirun = shutil.copy(MPIRUN, folder)
        self.env["PLAIN"] = self.env["NAMED"] = value = "|".join(AWKWARD)
        script = 'printf "%s\\0" "$(pwd)" "$PLAIN" "$NAMED" "$X" "$G" "$E" "$@"'
        result = self.execute(mpirun, "-H", "a", "-x", "NAMED", "-x", "X=" + value, "-genv", "G", value,
                              "-env", "E", value, "sh", "-c", script, "sh", *AWKWARD, cwd=folder)
        self.assertEqual((result[0], result[2]), (0, ""))
        self.assertEqual(result[1].split("\0")[:-1], [str(folder)] + [value] * 5 + AWKWARD)

    def test_input_reaches_a_remote_rank_0(self):
        data = random.Random(2).randbytes(1 << 20)
        job = self.start(MPIRUN, "-H", "a,localhost", "cat", stdin=subprocess.PIPE, text=False, errors=None)
        self.assertTrue(self.finish(job, data) == (0, data, b""))

    def test_messages_cross_hosts(self):
        lines = self.lines(self.mpirun("-H", "a:2,localhost:1,b:3", "--map-by", "node", PROBE, "exchange"))
        self.assertEqual([line.split()[2] for line in lines], list("213233"))

    def test_failures_name_the_host(self):
        for hosts, words, status, pattern in [
            ("a,b", ["abort", 1, 7], 7, "rank 1 on b aborted"),
            ("a,down", [], 1, "cannot start ranks on host down: .* status 255: .*No route to host"),
            ("a,bare", [], 1, "host bare: .*/absent/mpirun"),
            ("localhost,silent", [], 1, "host silent: no answer for 2 s"),
        ]:
            with self.subTest(hosts=hosts):
                self.env["HALYARD_HOST_TIMEOUT"] = "2" if "silent" in hosts else str(PATIENCE)
                self.assert_failure(self.mpirun("-H", hosts, PROBE, *words), status, pattern)
                self.assert_no_process()
        result = self.mpirun("--remote-shell", PREFIX / "absent", "-H", "a", "true")
        self.assert_failure(result, 1, "host a: .*cannot run")

    def test_a_lost_agent(self):
        job = self.await_ready(self.start(MPIRUN, "-H", "a:2", PROBE, "wait"), 2)
        os.kill([pid for pid, (name, _) in descendants(job.pid).items() if name == "mpirun"][-1],
                signal.SIGKILL)
        self.assert_failure(self.finish(job), 1, "lost host a")

    def test_a_killed_mpirun_leaves_nothing_on_any_host(self):
        hosts = ",".join(f"n{i}" for i in range(20))
        job = self.await_ready(self.start(MPIRUN, "-H", hosts, "sh", "-c", "echo ready; sleep 600; true"), 20)
        job.kill()
        self.finish(job)


if __name__ == "__main__":
    unittest.main()
