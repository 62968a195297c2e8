"""halyard-bench, which also checks the data of every case, and bench/compare."""
import importlib
import json
import os
import subprocess
import sys
import tempfile
import unittest
import xml.etree.ElementTree as ElementTree
from pathlib import Path

PREFIX = Path(os.environ["TEST_PREFIX"])
COMPARE = Path(__file__).resolve().parents[2] / "bench/compare"
sys.path.insert(0, str(COMPARE.parent))
floors = importlib.import_module("comparison.floors")
results = importlib.import_module("comparison.results")
timer = importlib.import_module("comparison.timer")
SANITIZED = "-fsanitize" in (PREFIX / "bin/mpicc").read_text()
HAS_GPU = b"none that" not in subprocess.check_output(PREFIX / "bin/halyard-info")


def run(*command, **variables):
    return subprocess.run(
        command, env={**os.environ, **variables}, capture_output=True, text=True, timeout=250
    )


def bench(ranks, arguments, **variables):
    return run(
        PREFIX / "bin/mpirun", "-n", str(ranks), PREFIX / "bin/halyard-bench", *arguments.split(), **variables
    )


class Bench(unittest.TestCase):
    def test_every_case_moves_the_right_data(self):
        for ranks, arguments, nodes, may_skip in (
            (3, "-s 3001", "0", "threads/"),
            (4, "-s 1000", "2", "threads/"),
            (2, "-s 3001 threads", "0", ()),
            (2, "-s 100K --seed 5 app", "0", ()),
            *[(2, "-s 3001 --device", "0", ("threads/", "rma/allocated/", "app/"))] * HAS_GPU,
            *[(2, "-s 3001 --device=first p2p type coll/all*", "0", ())] * HAS_GPU,
        ):
            with self.subTest(ranks=ranks, arguments=arguments):
                done = bench(ranks, f"--json -t 0.0001 {arguments}", HALYARD_SIMULATED_NODE_SIZE=nodes)
                self.assertEqual(done.returncode, 0, done.stderr)
                lines = [json.loads(line) for line in done.stdout.splitlines()[1:]]
                self.assertEqual(len(lines), len(bench(1, f"--list {arguments}").stdout.splitlines()))
                self.assertEqual(
                    [r for r in lines if r["status"] != "ok" and not r["case"].startswith(may_skip)], []
                )

    def test_cases_and_sizes_are_chosen(self):
        for arguments, want in (
            ("p2p/latency@8:32,1k", ["p2p/latency 8 16 32 1024"]),
            ("-s 5 latency", ["p2p/latency 5", "p2p/latency/touch 5", "threads/latency 5"]),
            ("-s 2MB dynamic/put *barrier", ["rma/dynamic/put 2097152", "coll/barrier 0", "coll/ibarrier 0"]),
        ):
            lines = bench(1, f"--list {arguments}").stdout.splitlines()
            self.assertEqual([" ".join(line.split()) for line in lines], want)

    def test_the_seed_moves_only_the_listed_sizes_of_application_patterns(self):
        def sizes(arguments):
            listed = run(PREFIX / "bin/halyard-bench", "--list", "--json", *arguments.split())
            return [json.loads(line)["bytes"] for line in listed.stdout.splitlines()]

        first, second = (sizes(f"--seed {seed} app/field_sum") for seed in (1, 2))
        self.assertEqual(first, sizes("app/field_sum"))
        self.assertNotEqual(first, second)
        for drawn, listed in zip(first + second, [6 << 10, 600 << 10] * 2):
            self.assertAlmostEqual(drawn / listed, 1, delta=0.21)
        self.assertEqual(sizes("--seed 2 app/field_sum@6K p2p/rate"), [6 << 10, 8, 100])

    def test_the_table(self):
        self.assertRegex(
            bench(2, "-t 0.001 p2p/bandwidth@8").stdout, r"# p2p/bandwidth\n.*MB/s.*\n8 +\d+\.\d+ "
        )

    def test_mistakes_are_named_once(self):
        for arguments, words in (
            ("latncy", '"latncy"'),
            ("-s 8,x", '"8,x"'),
            ("-s 2G", "up to 1G"),
            ("-s 8:4", '"8:4"'),
            ("-t 0", "--time"),
            ("--seed -1", "whole number"),
            ("--fast", "--fast is not"),
            ("-s", "needs a value"),
        ):
            done = bench(2, arguments)
            self.assertEqual((done.returncode, done.stderr.count(words)), (2, 1), done.stderr)


class Compare(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    @unittest.skipIf(SANITIZED, "it builds programs without the sanitizers")
    def test_a_wrong_answer_a_crash_or_a_hang_costs_only_its_case(self):
        cases = "coll/bcast@8 coll/scan@8,16 p2p/latency@8 coll/exscan@8 p2p/latency@16K".split()
        cases += ["app/panel@100", "startup"]
        options = "--mpis halyard --setups pair --turns 1 --time 0.001 --patience 4 --json".split()
        done = run(
            sys.executable,
            COMPARE,
            *cases,
            *options,
            self.folder / "out.json",
            "--halyard",
            PREFIX,
            "--work",
            self.folder,
            LD_PRELOAD=str(PREFIX / "tests/bench/libspoiler.so"),
        )
        if "needs two cores" in done.stderr:
            self.skipTest("needs two cores")
        self.assertEqual(done.returncode, 1, done.stderr)
        rows = json.loads((self.folder / "out.json").read_text())["rows"]
        outcomes = [row["failures"].get("halyard", "timed").split()[0] for row in rows]
        self.assertEqual(
            outcomes, ["wrong", "crashed:", "crashed:", "timed", "hung", "timed", "wrong", "timed"]
        )
        floored = {row["case"] for row in rows if row["floor"]}
        self.assertLessEqual(floored, {"p2p/latency", "coll/bcast", "app/panel"})

    @unittest.skipIf(len(os.sched_getaffinity(0)) < 2, "needs two cores")
    def test_every_pattern_has_a_floor(self):
        cases = [("p2p/latency", 8, 2), ("p2p/latency/touch", 3001, 4), ("coll/ibarrier", 0, 4)] + [
            (case, 20000, 2)
            for case in "coll/igatherv coll/allreduce coll/alltoall/touch coll/scan p2p/bibandwidth "
            "rma/allocated/get rma/allocated/accumulate io/write_all/slabs io/read_all/slabs".split()
        ]
        patterns = [floors.pattern_for(results.Row("", case, size), ranks) for case, size, ranks in cases]
        self.assertEqual(patterns[:4], ["one-way@8", "one-way/touch@3001", "meeting@8", "one-way/own@20000"])
        self.assertIsNone(floors.pattern_for(results.Row("", "coll/bcast", 8), 4))
        jobs = [(ranks, pattern) for (_, _, ranks), pattern in zip(cases, patterns)]
        jobs += [(2, floors.pattern_for(results.Row("", "coll/barrier", 0), 2, True))] * (not SANITIZED)
        self.assertEqual(
            floors.terms_for(results.Row("", "app/redistribute", 4000), 2),
            ["exchange@8", "fresh-exchange/own@2000"],
        )
        self.assertEqual(floors.terms_for(results.Row("", "app/redistribute", 4000), 8), [])
        jobs += [(2, f"fresh-{name}@3000") for name in ("exchange/own", "relay", "broadcast")]
        for ranks, pattern in jobs:
            done = run(PREFIX / "bench/halyard_floor", str(ranks), pattern)
            self.assertGreater(json.loads(done.stdout)["us"], 0, (pattern, done.stderr))
        self.assertIn("usage", run(PREFIX / "bench/halyard_floor", "2", "one-way@0").stderr)

    def test_each_case_is_scored_against_its_fastest_peer(self):
        times = [
            {"halyard": 1, "intel": 8, "ompi-sm": 9},
            {"halyard": 4, "intel": 9, "ompi-sm": 2},
            {"halyard": 5, "ompi-sm": 10},
            {"halyard": 1},
        ]
        rows = [
            {
                "setup": "pair",
                "case": "p2p/latency",
                "bytes": 8 << 4 * i,
                "times": each,
                "failures": {},
                "floor": 1,
            }
            for i, each in enumerate(times)
        ]
        (self.folder / "in.json").write_text(json.dumps({"facts": {}, "rows": rows, "resident_mb": {}}))
        done = run(
            sys.executable, COMPARE, "--load", self.folder / "in.json", "--plots", self.folder / "plots"
        )
        text = " ".join(done.stdout.split())
        self.assertIn("| p2p/latency | 128 | 4.00 | 2.00 | 9.00 | 1.00 | 4.00x | LOSS 0.50x |", text)
        self.assertIn("| all | 3 | 2.00x | 8.00x | 0.50x | p2p/latency 128 | 1 | 4 | 2.11x |", text)
        plots = {path.name: ElementTree.parse(path) for path in (self.folder / "plots").iterdir()}
        self.assertEqual(sorted(plots), ["pair-latency.svg", "pair-speedup.svg"])
        self.assertEqual(len(plots["pair-speedup.svg"].findall("{*}circle")), 6)

    def test_families_weigh_the_same_and_application_patterns_are_the_headline(self):
        speedups = [("app/shift", 4), ("app/swap", 1), ("app/norms", 0.25), ("p2p/rate", 9)]
        speedups += [("comm/dup", 100), ("startup", 100)]
        rows = [
            {"setup": "pair", "case": case, "bytes": 8, "times": {"halyard": 1, "intel": time}, "floor": time}
            for case, time in speedups
        ]
        (self.folder / "in.json").write_text(json.dumps({"facts": {}, "rows": rows, "resident_mb": {}}))
        text = " ".join(run(sys.executable, COMPARE, "--load", self.folder / "in.json").stdout.split())
        self.assertIn("| all | 4 | 3.00x | 9.00x | 0.25x |", text)
        self.assertTrue(text.endswith("| 2 ranks on 2 cores | 3 | 1.00x | 1.00x | 1 | 2 | 1 | 3.00x |"), text)

    def test_a_floor_at_another_distance_does_not_count(self):
        samples = {"halyard": [[1, 0.07, 0.07]] * 2, "floor": [[3, 0.2, 0.2]]}
        row = results.Row("pair", "app/shift", 8, samples=samples)
        results.Results({}, [row]).settle()
        self.assertEqual((row.times, row.floor), ({"halyard": 1}, None))

    def test_only_turns_at_the_usual_distance_count(self):
        samples = {
            "halyard": [[3, 0.2, 0.21], [1, 0.07, 0.07], [2, 0.2, 0.07], [4, 0.22, 0.2]],
            "intel": [[6, 0.2, 0.2]],
            "ompi-sm": [[9, 0.07, 0.07], [8, 0.9, 0.2]],
            "floor": [[0.07, 0.07, 0.07], [0.2, 0.2, 0.2]],
        }
        row = results.Row("pair", "p2p/latency", 8, samples=samples)
        self.assertEqual(results.Results({}, [row]).settle(), 0.2)
        self.assertEqual((row.times, row.floor), ({"halyard": 3, "intel": 6, "ompi-sm": 8}, 0.2))

    def test_a_case_falls_back_on_a_distance_that_all_met(self):
        usual = results.Row("pair", "coll/barrier", 0, samples={"halyard": [[1, 0.2, 0.2]] * 3})
        samples = {"halyard": [[11, 0.2, 0.2], [8, 0.07, 0.07]], "intel": [[9, 0.06, 0.07]]}
        row = results.Row("pair", "p2p/latency", 8, samples=samples)
        self.assertEqual(results.Results({}, [usual, row]).settle(), 0.2)
        self.assertEqual(row.times, {"halyard": 8, "intel": 9})

    def test_mistakes_are_named(self):
        (self.folder / "bad.json").write_text("[]")
        for arguments, words in (
            (["--load", self.folder / "bad.json"], "not a file that --json wrote"),
            (["--mpis", "lam"], "is not a list from"),
            (["--mpis", "halyard", "--halyard", self.folder], "has no bin/mpiexec"),
        ):
            done = run(sys.executable, COMPARE, *arguments)
            self.assertEqual(done.returncode, 2)
            self.assertIn(words, done.stderr)


class TimeInMpi(unittest.TestCase):
    def test_waiting_for_a_rank_that_computes_is_set_apart(self):
        early = timer.Log(["MPI_Recv", "MPI_Isend"], [100, 1000], [720, 1100])
        late = timer.Log(["MPI_Send", "MPI_Test"], [600, 5000], [650, 5010], clock_cost=10)
        costs = timer.add_up([early, late])
        self.assertEqual(
            {call: (round(2e9 * c.seconds), round(2e9 * c.waiting_seconds)) for call, c in costs.items()},
            {"MPI_Recv": (620, 500), "MPI_Isend": (100, 0), "MPI_Send": (40, 0), "MPI_Test": (0, 0)},
        )

    @unittest.skipIf(SANITIZED, "it builds its library without the sanitizers")
    def test_it_counts_a_job_s_calls_and_names_a_job_without_any(self):
        with tempfile.TemporaryDirectory() as folder:
            command = [sys.executable, COMPARE.with_name("time-in-mpi"), "--work", folder]
            job = [PREFIX / "bin/mpirun", "-n", "2", PREFIX / "bin/halyard-bench", "-t0.0001", "app/shift@8"]
            done = run(*command, "--json", f"{folder}/out.json", *job)
            self.assertEqual(done.returncode, 0, done.stderr)
            costs = json.loads(Path(folder, "out.json").read_text())
            self.assertEqual(costs["MPI_Comm_split"]["calls"], 3)
            self.assertGreater(costs["MPI_Sendrecv"]["seconds"], 0)
            done = run(*command, "true")
            self.assertEqual((done.returncode, "called MPI_Finalize" in done.stderr), (2, True))


if __name__ == "__main__":
    unittest.main()
