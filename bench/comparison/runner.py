"""Runs one MPI on a list of rows. A crash or hang costs it that case, and the run goes on from the next."""
import contextlib
import json
import os
import select
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Callable, Generator, Iterator, Sequence

from .results import STARTUP, Results, Row, size_text
from .setups import Launch

STARTUP_RUNS, STARTUP_SECONDS = 9, 0.6


class Progress:
    """One line that is redrawn on a terminal, and a line for each tenth elsewhere."""

    def __init__(self, total: int) -> None:
        self.total, self.done, self.tenths, self.began = total, 0, 0, time.monotonic()

    def advance(self, name: str, row: Row) -> None:
        self.done += 1
        share, spent = self.done / self.total, time.monotonic() - self.began
        bar = "#" * int(share * 20)
        line = (
            f"[{bar:<20}] {share:4.0%} {spent:4.0f} s  {row.setup} {name} {row.case} {size_text(row.bytes)}"
        )
        if sys.stderr.isatty():
            print(f"\r\033[K{line[:79] if share < 1 else ''}", end="", file=sys.stderr, flush=True)
        elif int(share * 10) > self.tenths:
            self.tenths = int(share * 10)
            print(line, file=sys.stderr, flush=True)


class Stopped(Exception):
    """The job crashed or hung."""


@contextlib.contextmanager
def started(
    command: Sequence[str], environment: dict[str, str], errors: IO[bytes]
) -> Iterator["subprocess.Popen[bytes]"]:
    """Runs in a folder of its own, for the files of a crash. The launcher is asked to end before it is
    killed, because only it knows its ranks."""
    folder = tempfile.TemporaryDirectory(prefix="halyard-compare-")
    job = subprocess.Popen(
        command,
        env={**os.environ, **environment},
        cwd=folder.name,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=errors,
        start_new_session=True,
        bufsize=0,
    )
    with folder, job:
        try:
            yield job
        finally:
            for number in (signal.SIGTERM, signal.SIGKILL):
                if job.poll() is None:
                    os.killpg(job.pid, number)
                    with contextlib.suppress(subprocess.TimeoutExpired):
                        job.wait(5)


def first_words(errors: IO[bytes]) -> str:
    errors.seek(0)
    lines = (line.strip(" -=*") for line in errors.read(1 << 16).decode(errors="replace").splitlines())
    return next((line[-160:] for line in lines if line), "no message")


def read_objects(
    command: Sequence[str], environment: dict[str, str], patience: float
) -> Generator[dict[str, Any], None, None]:
    """Yields the JSON lines of a job. It has hung when it has printed none for `patience` seconds."""
    with tempfile.TemporaryFile() as errors, started(command, environment, errors) as job:
        assert job.stdout is not None
        pending, deadline = b"", time.monotonic() + patience
        while (left := deadline - time.monotonic()) > 0 and select.select([job.stdout], [], [], left)[0]:
            data = job.stdout.read(1 << 16)
            if not data:
                # Popen.wait with a timeout polls, which would add to a start-up time.
                descriptor = os.pidfd_open(job.pid)
                ended = select.select([descriptor], [], [], patience)[0]
                os.close(descriptor)
                if not ended:
                    break
                if job.wait() != 0:
                    raise Stopped(f"crashed: {first_words(errors)}")
                return
            *lines, pending = (pending + data).split(b"\n")
            for line in lines:
                if line.startswith(b'{"') and line.rstrip().endswith(b"}"):
                    yield json.loads(line)
                    deadline = time.monotonic() + patience
        raise Stopped(f"hung for {patience:g} s")


@dataclass
class Runner:
    name: str
    launch: Launch
    program: Path
    options: list[str]
    patience: float
    progress: Progress
    # Times a cache line between the cores, for jobs that cannot do so around each measurement.
    distance: Callable[[], list[float]]

    def job(self, arguments: list[str]) -> Iterator[dict[str, Any]]:
        command = [*self.launch.command, str(self.program), "--json", *arguments]
        return read_objects(command, self.launch.environment, self.patience)

    def record(self, row: Row, report: dict[str, Any]) -> None:
        if report["status"] == "ok":
            row.note_sample(self.name, report["us"], report.get("distance_us", ()))
        else:
            row.note_failure(
                self.name, report["status"] + (f": it {report['reason']}" if "reason" in report else "")
            )

    def run_until_stopped(self, rows: list[Row]) -> None:
        """Takes the rows that it settles off the list."""
        began, reason = False, "ended early"
        try:
            for report in self.job([*self.options, *(f"{row.case}@{row.bytes}" for row in rows)]):
                began = True
                if "case" in report:
                    self.record(rows[0], report)
                    self.progress.advance(self.name, rows.pop(0))
        except Stopped as stop:
            reason = str(stop)
        for row in [row for row in rows if row.case == rows[0].case or not began]:
            row.note_failure(self.name, reason)
            self.progress.advance(self.name, row)
            rows.remove(row)

    def time_startup(self, row: Row, results: Results) -> None:
        samples: list[float] = []
        try:
            while len(samples) < STARTUP_RUNS and sum(samples) < STARTUP_SECONDS:
                start = time.perf_counter()
                reports = list(self.job(["--startup"]))
                samples.append(time.perf_counter() - start)
                if reports and row.setup == "pair":
                    results.resident_mb[self.name] = reports[0]["resident_mb"]
            row.note_sample(self.name, statistics.median(samples) * 1e6)
        except Stopped as stop:
            row.note_failure(self.name, str(stop))

    def run(self, rows: list[Row], results: Results) -> None:
        waiting = []
        for row in rows:
            if row.in_race(self.name) and row.case != STARTUP:
                waiting.append(row)
                continue
            if row.in_race(self.name):
                self.time_startup(row, results)
            self.progress.advance(self.name, row)
        if not waiting:
            return
        measured, before = list(waiting), self.distance()
        while waiting:
            self.run_until_stopped(waiting)
        around = before + self.distance()
        for row in measured:
            if self.name in row.samples:
                row.samples[self.name][-1] += around
