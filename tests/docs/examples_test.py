"""Compiles and runs the manual's examples. docs/internals/testing.md says how a page writes one."""
import os
import re
import socket
import unittest
from pathlib import Path

from launching import PREFIX, LaunchCase
from pages import DOCS, ROOT, blocks

NVCC = os.environ.get("TEST_NVCC")
STANDIN_HEADERS = os.environ.get("TEST_STANDIN_HEADERS")
FILE_NAME = re.compile(r"(?:/\*|//|!) (\w+\.(?:c|cu|f90)):")
SHOWN_HOST = "gpu1"


def programs(page):
    return {named[1]: text for _, text in blocks(page) if (named := FILE_NAME.match(text))}


def commands(page):
    """Each command, with the output that the page shows for it."""
    return [step.partition("\n")[::2] for language, text in blocks(page) if language == "console"
            for step in re.split(r"(?m)^\$ ", text)[1:]]


def steady(output, host):
    """Leaves out what differs from run to run: the host, process ids, times and folders."""
    output = re.sub(rf" on {re.escape(host)}\b", " on HOST", output)
    return re.sub(r"\d+(?= on HOST$)|[\d.]+(?= s\b)|(?<= at )/\S*/", "", output, flags=re.M)


def agrees(shown, output):
    pattern = re.escape(steady(shown, SHOWN_HOST)).replace(re.escape("...\n"), r"(?:.*\n)*")
    return re.fullmatch(pattern, steady(output, socket.gethostname())) is not None


class Examples(LaunchCase):
    def setUp(self):
        super().setUp()
        folders = [PREFIX / "bin"]
        if STANDIN_HEADERS:
            folders.append(ROOT / "tests/standin/runtime")
            standin = PREFIX / "tests/standin"
            self.env.update(CPATH=STANDIN_HEADERS, LIBRARY_PATH=f"{standin}:{standin}/lib")
        elif NVCC:
            folders.append(Path(NVCC).parent)
        self.env["PATH"] = os.pathsep.join([*map(str, folders), self.env["PATH"]])

    def shell(self, command):
        return self.execute("sh", "-c", f"ulimit -c 0; exec 2>&1; {command}")[:2]

    def step(self, command, shown):
        """A job with a time limit hangs on purpose. It gets a second, or more if the machine was too slow."""
        for seconds in 1, 4, 16:
            short, hangs = re.subn(r"--timeout \d+", f"--timeout {seconds}", command)
            status, output = self.shell(short)
            if not hangs or agrees(shown, output):
                break
        self.assertTrue(agrees(shown, output), f"$ {command}\n{output}")
        self.assertEqual(status != 0, "mpirun: " in shown, f"$ {command}\nhas status {status}")

    def follow(self, page):
        for name, text in programs(page).items():
            if name.endswith(".cu") and not NVCC:
                self.skipTest("needs a GPU build")
            if name.endswith(".f90") and not (PREFIX / "lib/libmpifort_abi.so").exists():
                self.skipTest("needs Fortran")
            self.assertTrue(any(name in command for command, _ in commands(page)), f"nothing compiles {name}")
            self.write(name, text)
        for command, shown in commands(page):
            self.step(command, shown)

    def test_each_page(self):
        pages = [page for page in sorted(DOCS.rglob("*.md")) if programs(page)]
        self.assertIn(DOCS / "first-program.md", pages)
        for page in pages:
            with self.subTest(page.name):
                self.follow(page)

    @unittest.skipUnless(STANDIN_HEADERS, "the other test uses the real nvcc, if there is one")
    def test_the_real_nvcc_takes_the_first_program(self):
        source = self.write("first.cu", programs(DOCS / "first-program.md")["first.cu"])
        self.lines(self.execute(NVCC, "-ptx", "-arch=sm_80", f"-I{PREFIX}/include", source, env=os.environ))


if __name__ == "__main__":
    unittest.main()
