"""What job scripts for other launchers rely on: batch systems, their options, and the time to checkpoint."""
import os
import signal
import subprocess
import unittest

from launching import MPIRUN, PATIENCE, PROBE, LaunchCase

REMOTE_SHELL = '#!/bin/sh\nexec env -i PATH="$PATH" HOSTNAME="$1" sh -c "$2"\n'
FLUX = "#!/bin/sh\necho 'n[8-10] rank[0,2]/core[0-1],gpu[0-3] rank1/core3'\n"


class JobScripts(LaunchCase):
    def setUp(self):
        super().setUp()
        self.env.update(HALYARD_REMOTE_SHELL=self.write("shell", REMOTE_SHELL), HOSTNAME="here",
                        PATH=f"{self.folder}:{self.env['PATH']}")

    def run_shell(self, options, script, **variables):
        return self.lines(self.mpirun(*options.split(), "sh", "-c", script, env={**self.env, **variables}))

    def test_allocations_give_hosts_and_slots(self):
        self.write("flux", FLUX)
        own = os.uname().nodename + ".cluster.example"
        for variables, options, want in [
            ({"PBS_NODEFILE": self.write("pbs", f"{own}\nb\nb\n")}, "", "here b b"),
            ({"PBS_NODEFILE": "pbs"}, "-ppn 1", "here b"),
            ({"PBS_NODEFILE": "absent"}, "-rmk user -n 1", "here"),
            ({"LSB_MCPU_HOSTS": "a 2 b 1 ", "LSB_HOSTS": "a a b"}, "", "a a b"),
            ({"LSB_HOSTS": "a b b"}, "", "a b b"),
            ({"PE_HOSTFILE": self.write("pe", "a 1 all.q@a UNDEFINED\nb 2 all.q@b 0,0:0,1\n")}, "", "a b b"),
            ({"FLUX_URI": "local:///absent"}, "", "n8 n8 n9 n10 n10"),
            ({"FLUX_URI": "local:///absent", "FLUX_JOB_ID": "f1"}, "-n 2", "here here"),
        ]:
            with self.subTest(variables=variables, options=options):
                lines = self.run_shell(options, "echo $PMI_RANK $HOSTNAME", **variables)
                self.assertEqual(" ".join(line.split()[1] for line in lines), want)

    def test_slurm_may_take_long_to_make_a_step(self):
        self.write("srun", '#!/bin/sh\nsleep 4\nwhile [ "${1#-}" != "$1" ]; do shift; done\n'
                           'WAS=$SLURM_EXTERNAL_LAUNCHER exec "$@"\n')
        self.env.update(SLURM_JOB_NODELIST="a", HALYARD_HOST_TIMEOUT="2", HALYARD_REMOTE_SHELL="")
        status, out, err = self.mpirun("sh", "-c", "echo $WAS/$SLURM_EXTERNAL_LAUNCHER")
        self.assertEqual((status, out), (0, "1/\n"))
        self.assertIn("still waiting for Slurm", err)

    def test_a_damaged_allocation_is_named(self):
        for name, value in ("PBS_NODEFILE", "absent"), ("LSB_MCPU_HOSTS", "a 2 b"), ("PE_HOSTFILE", "shell"):
            self.assert_failure(self.mpirun("true", env={**self.env, name: value}), 1,
                                f"allocation in {name}")

    def test_variables_for_other_hosts(self):
        for options, want in [("", "1 2"), ("-genvnone", ""), ("-genvlist B", "2"),
                              ("-genvnone -envall", "1 2"),
                              ("-envnone -x A*", "1")]:
            self.assertEqual(self.run_shell("-H a " + options, "echo $A $B", A="1", B="2"), [want], options)
        self.assertEqual(self.run_shell("-H a --prefix /opt/x", "echo ${PATH%%:*}"), ["/opt/x/bin"])

    def test_the_fork_launcher_stays_here(self):
        self.assertEqual(self.run_shell("-launcher fork -launcher-exec false -hosts a,b", "echo $PMI_RANK"),
                         ["0", "1"])

    def test_ignored_placement_gets_one_notice(self):
        self.env.update(I_MPI_PIN_DOMAIN="omp", OMPI_MCA_rmaps_base_oversubscribe="1")
        words = "-genv I_MPI_PIN_DOMAIN omp --mca hwloc_base_binding_policy core -binding map=scatter true"
        named = "-binding map=scatter, I_MPI_PIN_DOMAIN, OMPI_MCA_hwloc_base_binding_policy"
        self.assert_failure(self.mpirun(*words.split()), 0, f"ignoring {named}[.] ")
        self.assertEqual(self.lines(self.mpirun("-q", *words.split())), [])

    def test_any_ranks_can_read_the_input(self):
        hosts = ",".join(["localhost"] + [f"n{i}" for i in range(18)])
        for options, want in [("-n 2 --stdin 1", [1]), ("-n 2 --stdin none", []), ("-n 3 -s all", [0, 1, 2]),
                              (f"-H {hosts} -s 0,17-18", [0, 17, 18])]:
            job = self.start(MPIRUN, "-l", *options.split(), "wc", "-c", stdin=subprocess.PIPE)
            lines = self.lines(self.finish(job, "x" * 300000))
            self.assertEqual([line for line in lines if not line.endswith(" 0")],
                             sorted(f"[{rank}] 300000" for rank in want))
        job = self.start(MPIRUN, "-s", "all", "-n", 1, "true", ":", "-n", 1, "wc", "-c",
                         stdin=subprocess.PIPE)
        self.assertEqual(self.lines(self.finish(job, "x" * 300000)), ["300000"])

    def test_output(self):
        script = "echo out; echo err >&2"
        self.assertEqual(self.run_shell("-H a --output tag,merge", script), ["[0] err", "[0] out"])
        self.assertRegex(self.run_shell("-n 1 --timestamp-output", "echo a")[0],
                         r"^\[.* \d\d:\d\d:\d\d \d{4}] a$")
        options = "-H a,b -prepend-pattern %h/%r%%: -outfile-pattern o/%r -errfile-pattern all"
        self.assertEqual(self.run_shell(options, script), [])
        self.assertEqual(self.run_shell("-n 1 --output file=%r,merge", script), ["err", "out"])
        self.assertEqual(self.run_shell("-n 1 --output dir=d:nocopy", script), [])
        for name, want in [("o/1", ["b/1%:out"]), ("all", ["a/0%:err", "b/1%:err"]),
                           ("%r.0.out", ["err", "out"]),
                           ("d/rank.0/stderr", ["err"])]:
            self.assertEqual(sorted((self.folder / name).read_text().splitlines()), want)
        self.assertEqual(self.run_shell("-H a:2,b -n 1 --display-allocation", "true"),
                         ["a slots=2", "b slots=1"])

    def test_tools_run_the_ranks_that_they_name(self):
        self.write("xterm", '#!/bin/sh\nshift\nTOOL=xterm exec "$@"\n')
        result = self.mpirun("-n", 4, "-gtool", "env TOOL=a:1-2", "--xterm", 3, "sh", "-c",
                             "echo $PMI_RANK $TOOL")
        self.assertEqual(self.lines(result), ["0", "1 a", "2 a", "3 xterm"])

    def test_a_job_can_survive_a_rank(self):
        options = "-disable-auto-cleanup", "-print-all-exitcodes"
        result = self.mpirun(*options, "-n", 1, PROBE, "exit", 3, ":", "-n", 1, PROBE)
        self.assert_failure(result, 3, "rank 0 .* status 3")
        self.assertRegex(result[1], r"^hello 1 of 2\nExit codes: \[.*] 3,0\n$")

    def start_saving(self, seconds, *words):
        """Ranks behind a wrapper, which take that long to act on SIGTERM."""
        self.write("app", f"#!/bin/sh\ntrap 'sleep {seconds}; echo saved; exit' TERM\n"
                          "echo ready\nwhile :; do sleep 0.05; done\n")
        job = self.start(MPIRUN, "-H", "localhost,a", "-n", 2, "sh", "-c", "app 2>&-; true", *words)
        return self.await_ready(job, 2)

    def test_ranks_have_time_to_checkpoint(self):
        job = self.start_saving(3.5)
        job.terminate()
        self.assertEqual(self.finish(job)[:2], (143, "saved\n" * 2))

    def test_that_time_ends(self):
        self.env["HALYARD_GRACE_SECONDS"] = "1"
        job = self.start_saving(600)
        job.terminate()
        self.assertEqual(self.finish(job)[:2], (143, ""))

    def test_other_endings_do_not_wait_for_it(self):
        self.env["HALYARD_GRACE_SECONDS"] = str(2 * PATIENCE)
        for second in signal.SIGINT, signal.SIGKILL:
            job = self.start_saving(600)
            job.terminate()
            job.send_signal(second)
            self.finish(job)
            self.assert_no_process()
        job = self.start_saving(600, ":", "-n", 1, "sh", "-c", "until [ -e go ]; do sleep 0.05; done; exit 3")
        self.write("go", "")
        self.assertEqual(self.finish(job)[0], 3)


if __name__ == "__main__":
    unittest.main()
