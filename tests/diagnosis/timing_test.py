"""The profile's page and the timeline."""
import html.parser
import json
import os
import pathlib
import re
import shutil
import unittest

from launching import PREFIX, LaunchCase

TIMED = PREFIX / "tests/bin/diagnosis_timed"
BENCH = PREFIX / "bin/halyard-bench"
HERE = pathlib.Path(__file__).parent
ROOT = HERE.parent.parent


class Page(html.parser.HTMLParser):
    """Its elements, the cells of its tables' rows, and its tooltips."""

    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.rows, self.titles = [], set(), [], []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes |= {name for name, _ in attributes}
        if tag == "tr":
            self.rows.append([])

    def handle_data(self, text):
        if text.strip() and self.tags[-1] in ("td", "title"):
            (self.rows[-1] if self.tags[-1] == "td" else self.titles).append(text)

    def row(self, *start):
        return next(row for row in self.rows if tuple(row[:len(start)]) == start)


class Timeline:
    def __init__(self, path):
        self.events = json.loads(path.read_text(encoding="utf-8"))["traceEvents"]
        names = [event for event in self.events if event["ph"] == "M"]
        self.processes = {e["pid"]: e["args"]["name"] for e in names if e["name"] == "process_name"}
        self.threads = {e["tid"]: e["args"]["name"] for e in names if e["name"] == "thread_name"}
        self.slices = [event for event in self.events if event["ph"] == "X"]

    def around(self, end):
        """The one slice that an arrow's end lies in."""
        found, = [one for one in self.slices
                  if one["tid"] == end["tid"] and one["ts"] <= end["ts"] <= one["ts"] + one["dur"] + 1e-6]
        return found

    def arrows(self):
        """For each: the tag, the bytes, and the slices that it joins."""
        starts = {event["id"]: event for event in self.events if event["ph"] == "s"}
        return [(end["args"]["tag"], end["args"]["bytes"], self.around(starts[end["id"]]), self.around(end))
                for end in self.events if end["ph"] == "f"]


class Timing(LaunchCase):
    def run_timed(self, ranks, *words):
        status, _, err = self.mpirun("-n", ranks, "--profile-page", "p.html", "--trace", "t.json", *words)
        self.assertEqual(status, 0, err)
        return err, Page(self.folder / "p.html"), Timeline(self.folder / "t.json")

    def test_a_setting_that_one_rank_lacks_is_named(self):
        for setting in ("HALYARD_PROFILE=on", "HALYARD_TRACE=t.json", "HALYARD_CHECK=on",
                        "HALYARD_TRANSPORT=ucx"):
            for first, second in (["env", setting], []), ([], ["env", setting]):
                with self.subTest(setting, first=bool(first)):
                    status, _, err = self.mpirun("-n", 1, *first, TIMED, "end", ":", "-n", 3, *second, TIMED,
                                                 "end")
                    self.assertNotEqual(status, 0)
                    self.assertIn(setting.partition("=")[0] + " differs between this rank and rank 0", err)

    def test_the_late_rank_is_named(self):
        for program, waits in (("chain", [(0, 1), (1, 2), (2, 3)]), ("nonblocking", [(0, 1), (2, 1), (1, 3)]),
                               ("end", [(0, 3)])):
            with self.subTest(program):
                err, page, _ = self.run_timed(4, TIMED, program)
                self.assertIn("The others wait most for rank 3 on ", err)
                for waiter, awaited in waits:
                    self.assertIn(f"rank {waiter} waiting for rank {awaited}:", " ".join(page.titles))

    def test_names_stay_text_and_sites_have_lines(self):
        program = shutil.copy(TIMED, self.folder / "<b>&amp;")
        _, page, timeline = self.run_timed(2, program, "reduce")
        self.assertEqual(page.titles[0], "Profile of <b>&amp;")
        self.assertEqual(page.row("MPI_Reduce", '<script>"&\\?\u00e9</td>')[5], "rank 1")
        self.assertEqual({"script", "b", "link", "img"} & set(page.tags), set())
        self.assertEqual({"src", "href"} & page.attributes, set())
        lines = (HERE / "timed.c").read_text().splitlines()
        place = rf"reduce at timed.c:{next(i for i, s in enumerate(lines, 1) if 'costliest' in s)}$"
        self.assertEqual(page.rows[1][0], "MPI_Reduce")
        self.assertRegex(page.rows[1][1], place)
        self.assertRegex(next(s for s in timeline.slices if s["name"] == "MPI_Reduce")["args"]["from"], place)

    def test_each_collective_keeps_its_own_waiting(self):
        _, page, _ = self.run_timed(2, TIMED, "barriers")
        self.assertEqual(page.row("MPI_Barrier", "MPI_COMM_WORLD")[5], "rank 1")

    def test_messages_have_arrows_and_slow_paths_have_remedies(self):
        _, page, timeline = self.run_timed(2, TIMED, "messages")
        arrows = timeline.arrows()
        self.assertEqual(sorted((tag, size, sender["name"]) for tag, size, sender, _ in arrows),
                         [*((1, size, "MPI_Send") for size in (4, 8, 12)), (2, 1 << 20, "MPI_Isend"),
                          *2 * [(3, 4, "MPI_Start")], *2 * [(6, 4, "MPI_Sendrecv_replace")]])
        for tag, size, sender, receiver in arrows:
            # The progress thread may end the receive of a rank that has lost its core.
            self.assertIn(receiver["name"], (sender["name"] if tag == 6 else "MPI_Recv", "received"))
            self.assertNotEqual(sender["pid"], receiver["pid"])
            self.assertEqual(sender["args"].get("bytes", size), size)
            self.assertRegex(timeline.threads[sender["tid"]], r"^thread \d+" if tag == 6 else "^main thread")
        polls = [one["args"].get("calls", 1) for one in timeline.slices if one["name"] == "MPI_Iprobe"]
        self.assertEqual(sum(polls), 2000)
        self.assertGreater(max(polls), 1)
        self.assertNotIn("MPI_Barrier", [one["name"] for one in timeline.slices])
        self.assertIn("rank 0 with rank 1: 1.00 MiB", page.titles)
        self.assertRegex(" ".join(page.row("shm-ring", "the data is not contiguous")), "arrays.* 1.00 MiB 1$")

    def test_a_full_timeline_keeps_the_latest_events(self):
        err, _, timeline = self.run_timed(2, "-x", "HALYARD_TRACE_EVENTS=120", TIMED, "many")
        self.assertIn("It lacks the start of the run", err)
        self.assertEqual(sorted(tag for tag, *_ in timeline.arrows()), sorted(2 * list(range(980, 1000))))
        self.assertEqual(len([one for one in timeline.slices if one["name"].startswith("not kept")]), 2)

    @unittest.skipUnless(os.environ.get("TEST_STANDIN") == "1", "needs the GPU stand-in")
    def test_gpu_work_has_tracks(self):
        self.env.update(HALYARD_GPU_IPC="off", HALYARD_GPU_FALLBACK="quiet")
        _, page, timeline = self.run_timed(2, BENCH, "--device", "-t", "0.001", "p2p/latency@256K")
        self.assertIn("Unset HALYARD_GPU_IPC.", page.row("pipeline", "HALYARD_GPU_IPC is off"))
        tracks = " ".join({timeline.threads[one["tid"]] for one in timeline.slices})
        for direction in "to", "from":
            self.assertRegex(tracks, rf"GPU \d: copies {direction} the host")

    def test_a_spawned_job_has_files_of_its_own(self):
        _, page, _ = self.run_timed(1, TIMED, "spawn")
        self.assertTrue(page.row("MPI_Comm_spawn"))
        self.assertNotRegex(" ".join(page.titles), r"rank 0 with rank 0: \S+ MiB")
        child, = self.folder.glob("t-*.json")
        self.assertIn("MPI_Comm_disconnect", [one["name"] for one in Timeline(child).slices])

    def test_a_bad_file_is_refused_at_the_start(self):
        script = self.write("wrapper", "#!/bin/sh\n")
        for name, message in (("absent/t.json", "cannot write the timeline to absent/t.json.*No such file"),
                              (script, "the timeline would replace the program"),
                              ("-l", '--trace takes the name of a file, not "-l"')):
            status, _, err = self.mpirun("-n", 2, "--trace", name, TIMED, "many")
            self.assertNotEqual(status, 0)
            self.assertRegex(err, message)
        self.assertEqual(pathlib.Path(script).read_text(), "#!/bin/sh\n")

    def test_a_full_disk_gets_a_warning(self):
        status, _, err = self.mpirun("-n", 2, "--trace", "/dev/full", TIMED, "many")
        self.assertEqual(status, 0)
        self.assertIn("warning: cannot write the timeline to /dev/full: No space", err)

    def test_each_remedy_answers_a_reason_that_exists(self):
        table = ROOT / "runtime/diagnosis/time/output/remedies.c"
        source = "".join(path.read_text() for folder in ("runtime", "gpu", "transports", "coll", "rma")
                         for path in (ROOT / folder).rglob("*.c") if path != table)
        causes = re.findall(r'^    {"([^"]+)",', table.read_text(), re.MULTILINE)
        self.assertGreater(len(causes), 30)
        self.assertEqual([cause for cause in causes if cause not in source], [])


if __name__ == "__main__":
    unittest.main()
