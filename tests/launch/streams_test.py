"""The standard streams of a job on one host."""
import os
import pty
import random
import select
import shlex
import subprocess
import sys
import unittest

from launching import MPIRUN, PATIENCE, LaunchCase

# Long lines in small pieces, to both streams.
CHATTER = """
import os
letter = chr(97 + int(os.environ["PMI_RANK"])).encode()
for line in range(40):
    for piece in [letter * 1000] * (1 + line * 4) + [b"\\n"]:
        os.write(1 + line % 2, piece)
"""


class Output(LaunchCase):
    def test_lines_never_mix(self):
        status, out, _ = self.mpirun("-n", 4, sys.executable, "-Sc", CHATTER, stderr=subprocess.STDOUT)
        self.assertEqual(status, 0)
        got = sorted(("".join(set(line)), len(line)) for line in out.splitlines())
        self.assertEqual(got, [(letter, 1000 * (1 + line * 4)) for letter in "abcd" for line in range(40)])

    def test_unfinished_lines(self):
        script = "printf 'rank '; sleep 0.3; printf $PMI_RANK"
        self.assertEqual(self.lines(self.mpirun("-n", 3, "sh", "-c", script)), ["rank 0", "rank 1", "rank 2"])

    def test_a_prompt_is_shown(self):
        script = "[ $PMI_RANK = 1 ] || { printf 'n? '; read n; echo $n; }"
        job = self.start(MPIRUN, "-n", 2, "sh", "-c", script, stdin=subprocess.PIPE)
        self.assertEqual(os.read(job.stdout.fileno(), 3), b"n? ")
        self.assertEqual(self.finish(job, "5\n"), (0, "5\n", ""))

    def test_bytes_pass_unchanged_and_only_rank_0_reads(self):
        data = random.Random(1).randbytes(3 << 20)
        job = self.start(MPIRUN, "-n", 3, "cat", stdin=subprocess.PIPE, text=False, errors=None)
        self.assertTrue(self.finish(job, data) == (0, data, b""))

    def test_tags(self):
        for flag in "-l", "--tag-output", "-prepend-rank":
            status, out, err = self.mpirun(flag, "-n", 2, "sh", "-c", "printf 'a\\nb\\n'; echo c >&2")
            self.assertEqual(sorted(out.splitlines()), ["[0] a", "[0] b", "[1] a", "[1] b"])
            self.assertEqual((status, sorted(err.splitlines())), (0, ["[0] c", "[1] c"]))

    def test_files(self):
        for word in "first", "second":
            script = f"echo {word} $PMI_RANK; echo wrong >&2"
            self.assertEqual(self.lines(self.mpirun("--output-filename", "a/b", "-n", 2, "sh", "-c", script)),
                             [])
        self.assertEqual((self.folder / "a/b/rank.1/stdout").read_text(), "second 1\n")
        self.assertEqual((self.folder / "a/b/rank.0/stderr").read_text(), "wrong\n")

    def test_a_reader_that_leaves(self):
        job = self.start(MPIRUN, "-n", 2, "yes")
        job.stdout.close()
        with job:
            self.assertEqual((job.wait(PATIENCE), job.stderr.read()), (141, ""))

    def test_a_reader_that_stalls_cannot_block_a_signal(self):
        with self.start(MPIRUN, "-n", 2, "yes") as job:
            job.stdout.readline()
            job.terminate()
            self.assertEqual(job.wait(PATIENCE), 143)

    def test_a_full_disk(self):
        with open("/dev/full", "w") as full:
            self.assert_failure(self.mpirun("-n", 1, "echo", stdout=full), 1, "No space left")


class Terminal(LaunchCase):
    def open(self, *words):
        self.terminal, inner = pty.openpty()
        self.addCleanup(os.close, self.terminal)
        self.screen = ""
        job = self.start("setsid", "--ctty", *words, stdin=inner, stdout=inner, stderr=inner)
        self.addCleanup(os.close, inner)
        return job

    def type(self, keys, want):
        os.write(self.terminal, keys.encode())
        while want not in self.screen and select.select([self.terminal], [], [], PATIENCE)[0]:
            self.screen += os.read(self.terminal, 4096).decode()
        self.assertIn(want, self.screen)

    def test_one_line_from_a_terminal_that_stays_open(self):
        job = self.open(MPIRUN, "-n", 1, "head", "-1")
        self.type("line\n", "line\r\nline\r\n")
        self.assertEqual(self.finish(job)[0], 0)

    def test_a_background_job_is_never_stopped(self):
        self.env["HISTFILE"] = "/dev/null"
        shell = self.open("bash", "--norc", "--noediting", "-i")
        mpirun = shlex.quote(MPIRUN)
        self.type(f"stty tostop; {mpirun} -n 2 sh -c 'sleep 0.3; echo =$((6 * 7))=' & wait $!; "
                  "echo status $?\necho typed ahead\n", "status 0")
        self.assertEqual(self.screen.count("=42="), 2)
        self.type(f"{mpirun} -n 1 sh -c 'echo $((7 * 8))!; read a; echo got $a' &\n", "56!")
        self.type("fg; exit\nit\n", "got it")
        self.assertEqual(self.finish(shell)[0], 0)
        self.assertNotIn("Stopped", self.screen)


if __name__ == "__main__":
    unittest.main()
