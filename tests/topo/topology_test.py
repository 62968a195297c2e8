"""Placement, keys, splits and reordering on described machines, through mpirun and halyard-info."""
import os
import re
import subprocess
import tempfile
import unittest
import xml.etree.ElementTree as ElementTree
from pathlib import Path

import machines

PREFIX = Path(os.environ["TEST_PREFIX"])
MPIRUN, INFO, PROBE = PREFIX / "bin/mpirun", PREFIX / "bin/halyard-info", PREFIX / "tests/bin/topo_probe"
STANDIN = (PREFIX / "tests/standin/lib/libnvidia-ml.so.1").exists() and "standin" in os.getenv(
    "LD_LIBRARY_PATH", ""
)


def cpus(first, count=1):
    """The CPUs of some cores, as mpirun lists them."""
    return ",".join(
        f"{start}-{start + count - 1}" if count > 1 else str(start) for start in (first, first + 16)
    )


class Case(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def attempt(self, machine, *command, unset=(), **variables):
        if machine is not None:
            (self.folder / "machine.xml").write_text(machines.describe(machine))
            variables["HWLOC_XMLFILE"] = str(self.folder / "machine.xml")
        inherited = {k: v for k, v in os.environ.items() if k not in ("CUDA_VISIBLE_DEVICES", *unset)}
        return subprocess.run(
            command, env={**inherited, **variables}, capture_output=True, text=True, timeout=100
        )

    def output(self, machine, *command, **variables):
        done = self.attempt(machine, *command, **variables)
        self.assertEqual((done.returncode, done.stderr), (0, ""))
        return done.stdout

    def plan(self, options, machine="switched", **variables):
        table = self.output(
            machine, MPIRUN, "--dry-run", *options.split(), "true", unset=["UCX_NET_DEVICES"], **variables
        )
        return [" ".join(line.split()[2:]) for line in table.splitlines()[1:]]

    def probe(self, machine, options, command, **variables):
        lines = self.output(
            machine, MPIRUN, *options.split(), PROBE, *command.split(), **variables
        ).splitlines()
        return dict(line.rsplit(": ", 1) for line in lines)

    def groups(self, machine, **variables):
        text = self.output(machine, INFO, "--topology", **variables)
        return dict(re.findall(r"^  (\S+) +(\{.*)$", text, re.MULTILINE))


class Model(Case):
    def test_gpus_are_grouped_by_their_links(self):
        shared = {"gpu://Locality": "{0-3} {4-7}", "gpu://PCIeSwitch": "{0-1} {2-3} {4-5} {6-7}"}
        for machine, domains in (
            ("switched", "{0-7}"),
            ("islands", "{0-3} {4-7}"),
            ("interleaved", "{0,2,4,6} {1,3,5,7}"),
            ("fabric", "{0,2,4,6} {1,3,5,7}"),
            ("pcie", None),
        ):
            with self.subTest(machine):
                self.assertEqual(
                    self.groups(machine), {**shared, **({"nvlink://Domain": domains} if domains else {})}
                )

    @unittest.skipUnless(STANDIN, "needs the NVML stand-in")
    def test_nvml_gives_the_domains_and_a_recording_keeps_them(self):
        recording = str(self.folder / "recording.xml")
        for variables, domains in (
            ({"STANDIN_NVLINK": "0,1,0,1"}, "{0,2} {1,3}"),
            ({"STANDIN_NVLINK": "0,0,-,-"}, "{0-1}"),
            ({"STANDIN_NVLINK": "0,0,0,0", "STANDIN_NVSWITCH": "1"}, "{0-3}"),
            (
                {"STANDIN_NVLINK": "0,0,0,0", "STANDIN_NVSWITCH": "1", "STANDIN_CLIQUES": "1,1,2,2"},
                "{0-1} {2-3}",
            ),
            ({"STANDIN_NVLINK": "0,0,0,0", "STANDIN_HIDDEN": "0,2"}, "{0-1}"),
            ({}, None),
        ):
            with self.subTest(variables):
                self.assertEqual(
                    self.groups(None, STANDIN_GPUS="4", **variables).get("nvlink://Domain"), domains
                )
                self.output(None, INFO, "--record", recording, STANDIN_GPUS="4", **variables)
                self.assertEqual(self.groups(None, HWLOC_XMLFILE=recording).get("nvlink://Domain"), domains)

    def test_memory_without_cpus_of_its_own_is_no_instance(self):
        text = self.output(
            None, INFO, "--topology", HWLOC_SYNTHETIC="[numa] pack:2 [numa] [numa] core:2 pu:1"
        )
        self.assertRegex(text, r"hwloc://NUMANode +2 +false")

    def test_a_bad_recording_is_named_and_gives_no_keys(self):
        (self.folder / "bad.xml").write_text("<topology")
        for name in ("bad.xml", "missing.xml"):
            path = str(self.folder / name)
            done = self.attempt(None, INFO, "--topology", HWLOC_XMLFILE=path)
            self.assertEqual(done.returncode, 1)
            self.assertIn(path, done.stderr)
            # Later versions of hwloc print a line of their own.
            self.assertEqual(self.output(None, PROBE, "keys", HWLOC_XMLFILE=path, HWLOC_HIDE_ERRORS="2"), "")

    def test_the_picture_shows_the_ranks_and_keeps_names_as_text(self):
        picture, recording = self.folder / "plan.svg", self.folder / "odd.xml"
        recording.write_text(machines.describe("islands", "&lt;b&gt;&amp;"))
        self.output(
            None,
            MPIRUN,
            "--dry-run",
            "--map-by",
            "gpu",
            "--svg",
            picture,
            "true",
            HWLOC_XMLFILE=str(recording),
        )
        words = [node.text for node in ElementTree.parse(picture).iter("{http://www.w3.org/2000/svg}text")]
        self.assertLessEqual({"<b>&", "GPU 7", "rank 7", "mlx5_0", "PCIe switch"}, set(words))
        self.assertEqual(words.count("r7"), 2)
        self.assertIn("cannot write", self.attempt("pcie", INFO, "--svg", self.folder / "no/such.svg").stderr)


class Placement(Case):
    def test_cpus(self):
        for options, want in (
            ("-n 1", ["unbound"]),
            ("-n 2", [cpus(0, 8), cpus(8, 8)]),
            ("-n 6", [cpus(first, 2) for first in (0, 2, 5, 8, 10, 13)]),
            ("", [cpus(core) for core in range(16)]),
            ("-n 32", [str(core + 16 * thread) for core in range(16) for thread in range(2)]),
            ("-n 33", ["unbound"] * 33),
            ("-n 2 --bind-to none", ["unbound"] * 2),
            ("-n 2 --bind-to core", [cpus(0), cpus(1)]),
            ("-n 3 --bind-to hwthread", ["0", "16", "1"]),
            ("-n 4 --bind-to Socket", [cpus(0, 8)] * 2 + [cpus(8, 8)] * 2),
            ("-n 2 --map-by core", [cpus(0), cpus(1)]),
            ("-n 4 --map-by socket", [cpus(first, 4) for first in (0, 8, 4, 12)]),
            ("-n 3 --map-by hwloc://NUMANode --bind-to core", [cpus(0), cpus(8), cpus(1)]),
            ("--map-by ppr:2:package", [cpus(first, 4) for first in (0, 4, 8, 12)]),
            ("--map-by ppr:1:numa:PE=3", [cpus(0, 3), cpus(8, 3)]),
            ("--map-by slot:pe=6", [cpus(0, 6), cpus(6, 6)]),
            ("-n 2 --map-by core:PE=2:OVERSUBSCRIBE", [cpus(0, 2), cpus(2, 2)]),
            ("-n 2 --bind-to core:3", [cpus(0, 3), cpus(3, 3)]),
            ("-n 4 --map-by socket --rank-by core", [cpus(first, 4) for first in (0, 4, 8, 12)]),
            ("--map-by ppr:2:socket --rank-by socket", [cpus(first, 4) for first in (0, 8, 4, 12)]),
            ("--npersocket 2", [cpus(0, 8)] * 2 + [cpus(8, 8)] * 2),
            ("-n 2 --cpus-per-proc 3", [cpus(0, 3), cpus(3, 3)]),
            ("-n 2 --use-hwthread-cpus --cpus-per-rank 1", ["0", "16"]),
            ("-n 2 --cpu-set 2,3-4", [cpus(2, 3)] * 2),
            ("--cpu-set 2,9 --bind-to core", [cpus(2), cpus(9)]),
            ("-n 3 --map-by pe-list=5,1:ordered", [cpus(5), cpus(1), cpus(5)]),
            ("-n 2 --cpu-list 5,1 --bind-to cpu-list:ordered", [cpus(5), cpus(1)]),
            ("-n 3 -bind-to user:3+5,16-17", ["3,5", "16-17", "3,5"]),
            ("-n 2 -bind-to rr", ["0", "1"]),
            ("-n 3 -bind-to socket:1", [cpus(0, 8), cpus(8, 8), cpus(0, 8)]),
            ("-n 2 --depth 2 --cpu-bind depth", [cpus(0), cpus(1)]),
            ("-n 2 --cpu-bind list:0,2:4-5", ["0,2", "4-5"]),
            ("-n 2 -binding pin=off", ["unbound"] * 2),
        ):
            with self.subTest(options):
                self.assertEqual(self.plan(options), want)

    def test_a_rank_file(self):
        path = self.folder / "ranks"
        slots = "1:0-2", "3,4", "0:7;1:0", "1:*", "0:7,1:0"
        path.write_text("".join(f"rank {rank}=localhost slot={slot}\n" for rank, slot in enumerate(slots)))
        self.assertEqual(self.plan(f"-rf {path}"),
                         [cpus(8, 3), cpus(3, 2), cpus(7, 2), cpus(8, 8), cpus(7, 2)])

    def test_several_gpus_for_each_rank(self):
        show = "sh", "-c", "echo $PMI_RANK $CUDA_VISIBLE_DEVICES"
        text = self.output("pcie", MPIRUN, "-n", "2", "-gpus-per-proc", "2", *show,
                           CUDA_VISIBLE_DEVICES="1,2,5,6")
        self.assertEqual(sorted(text.splitlines()), ["0 1,2", "1 5,6"])

    def test_gpus(self):
        # The card of GPUs 6 and 7 is down.
        cards = [f"mlx5_{min(gpu // 2, 2)}:1" for gpu in range(8)]
        for machine, options, visible, want in (
            ("switched", "--map-by gpu", None, [(2 * gpu, 2, gpu) for gpu in range(8)]),
            ("switched", "-n 2 --map-by gpu", None, [(0, 4, 0), (4, 4, 1)]),
            ("switched", "--map-by gpu", "5,1", [(8, 8, 5), (0, 8, 1)]),
            ("switched", "--map-by gpu", "GPU-66a, 2,99,3", [(8, 8, 6), (0, 8, 2)]),
            ("switched", "--map-by ppr:2:gpu:PE=1", "4", [(8, 1, 4), (9, 1, 4)]),
            ("switched", "-n 3 --map-by gpu", "0,4", [(0, 4, 0), (8, 8, 4), (4, 4, 0)]),
            ("switched", "-n 2 --map-by socket --bind-to gpu", None, [(0, 8, 0), (8, 8, 4)]),
            ("islands", "-n 4 --map-by nvlink", None, [(0, 4, 0), (8, 4, 4), (4, 4, 1), (12, 4, 5)]),
            ("pcie", "--map-by ppr:1:pcie", None, [(0, 4, 0), (4, 4, 2), (8, 4, 4), (12, 4, 6)]),
        ):
            with self.subTest(options=options, visible=visible):
                plan = self.plan(options, machine, **({"CUDA_VISIBLE_DEVICES": visible} if visible else {}))
                self.assertEqual(
                    plan, [f"{cpus(first, count)} {gpu} {cards[gpu]}" for first, count, gpu in want]
                )

    def test_a_rank_sees_only_its_own_gpu(self):
        show = ["--map-by", "gpu", "sh", "-c", "echo $CUDA_VISIBLE_DEVICES $UCX_NET_DEVICES"]
        lines = self.output("pcie", MPIRUN, *show, unset=["UCX_NET_DEVICES"], CUDA_VISIBLE_DEVICES="0,3,4")
        self.assertEqual(sorted(lines.splitlines()), ["0 mlx5_0:1", "3 mlx5_1:1", "4 mlx5_2:1"])
        lines = self.output("pcie", MPIRUN, "-n", "2", *show, UCX_NET_DEVICES="lo").splitlines()
        self.assertEqual(sorted(lines)[1], machines.uuid(1) + " lo")

    @unittest.skipUnless(STANDIN, "needs the NVML stand-in")
    def test_a_mig_instance_is_assigned_alone(self):
        host = {"STANDIN_GPUS": "3", "STANDIN_MIG": "0,3,0"}
        recording = str(self.folder / "recording.xml")
        self.output(None, INFO, "--record", recording, **host)
        text = self.output(None, INFO, "--topology", **host)
        first, cut, last = re.findall(r"GPU-\S+", text)
        migs = re.findall(r"MIG-\S+", text)
        self.assertEqual(len(migs), 3)
        old = [f"MIG-{cut}/{instance}/0" for instance in (1, 2)]
        for options, visible, want in (
            ("--map-by gpu", None, [first, *migs, last]),
            ("--map-by gpu", f"{migs[2]},{migs[0]},{migs[0]},0", [migs[2], migs[0]]),
            ("--map-by ppr:2:gpu", ",".join(old), [old[0], old[0], old[1], old[1]]),
            ("-n 3 --map-by gpu_locality", f"{migs[1]},2", [migs[1], "2", migs[1]]),
        ):
            for machine in host, {"HWLOC_XMLFILE": recording}:
                with self.subTest(options=options, visible=visible, machine=machine):
                    show = ["sh", "-c", "echo $PMI_RANK $CUDA_VISIBLE_DEVICES"]
                    limit = {"CUDA_VISIBLE_DEVICES": visible} if visible else {}
                    text = self.output(None, MPIRUN, *options.split(), *show, **machine, **limit)
                    self.assertEqual(sorted(text.splitlines()), [f"{i} {w}" for i, w in enumerate(want)])
        keys = self.probe(None, "-n 1", "keys", CUDA_VISIBLE_DEVICES=migs[1], **host)
        self.assertEqual(keys["gpu://Device"], "true")

    def test_a_cgroup_is_respected(self):
        path = self.folder / "confined.xml"
        path.write_text(
            machines.describe("pcie").replace('allowed_cpuset="0xffffffff"', 'allowed_cpuset="0x00000f00"')
        )
        self.assertEqual(self.plan("", None, HWLOC_XMLFILE=str(path)), ["8", "9", "10", "11"])
        plan = self.plan("-n 2 --map-by gpu", None, HWLOC_XMLFILE=str(path))
        self.assertEqual([line.split()[0] for line in plan], ["8-9", "10-11"])

    @unittest.skipIf(len(os.sched_getaffinity(0)) < 2, "needs two CPUs")
    def test_ranks_are_really_bound(self):
        lines = self.output(
            None, MPIRUN, "-n", "2", "grep", "Cpus_allowed:", "/proc/self/status"
        ).splitlines()
        first, second = (int(line.split()[1].replace(",", ""), 16) for line in lines)
        self.assertEqual(first & second, 0)
        self.assertEqual((first | second) & ~sum(1 << cpu for cpu in os.sched_getaffinity(0)), 0)

    def test_an_impossible_request_says_what_there_is(self):
        for options, visible, words in (
            ("--map-by nvlink", "0,1", "there is none; this host offers 2 package, 2 numa"),
            ("--map-by gpu", "", "CUDA_VISIBLE_DEVICES hides GPUs"),
            ("-n 3 --map-by slot:PE=6", "0", "16 core"),
            ("-n 3 --map-by ppr:1:socket", "0", "2 package"),
            ("--map-by sokcet", "0", '"sokcet" is unknown; the choices are host, nvlink, package'),
            ("--bind-to core:fast", "0", '"fast" is unknown'),
            ("--cpu-set 0,16", "0", "no list of this host's cores, such as 0,2-3; it offers 16 of core"),
            ("-bind-to user:0,32", "0", "this host offers CPUs 0-31"),
            ("-gpus-per-proc 2", "0", "each rank is to have 2 of gpu"),
            ("--map-by ppr:0:node", "0", '"0" is not a count'),
            ("--map-by core:PE=99999999999", "0", "is not a count"),
        ):
            with self.subTest(options):
                done = self.attempt("pcie", MPIRUN, *options.split(), "true", CUDA_VISIBLE_DEVICES=visible)
                self.assertNotEqual(done.returncode, 0)
                self.assertIn(words, done.stderr)


class Calls(Case):
    def test_keys(self):
        names = [f"hwloc://{name}" for name in "Machine Package NUMANode Core PU".split()]
        names += ["gpu://Device", "gpu://PCIeSwitch", "gpu://Locality", "nvlink://Domain"]
        for machine, options, visible, want in (
            ("switched", "-n 1", None, "TFFFFFFFT"),
            ("islands", "-n 1", None, "TFFFFFFFF"),
            ("islands", "-n 1 --map-by gpu", None, "TTTFFTTTT"),
            ("islands", "-n 1 --map-by gpu --bind-to none", None, "TFFFFTTFT"),
            ("islands", "-n 1 --bind-to core", "0,1", "TTTTFFTTT"),
            ("pcie", "-n 1 --bind-to pu", "4,6", "TTTTTFFF"),
            ("pcie", "-n 1 --bind-to pu", "-1", "TTTTTFFF"),
        ):
            with self.subTest(machine=machine, options=options, visible=visible):
                got = self.probe(
                    machine, options, "keys", **({"CUDA_VISIBLE_DEVICES": visible} if visible else {})
                )
                self.assertEqual(got, {name: str(flag == "T").lower() for name, flag in zip(names, want)})

    def test_guided_splits(self):
        whole, halves, none = "0 0 0 0 0 0 0 0", "0 0 0 0 4 4 4 4", "- - - - - - - -"
        want = {
            **dict.fromkeys("hwloc://Machine HOST node board mpi_shared_memory cluster CU".split(), whole),
            **dict.fromkeys("HWLOC://package socket numa numanode nvlink gpu_locality".split(), halves),
            **dict.fromkeys("core hwthread l3cache sock".split(), none),
            "pcie": "0 0 2 2 4 4 6 6",
            "gpu://Device": "0 1 2 3 4 5 6 7",
        }
        self.assertEqual(self.probe("islands", "--map-by gpu", "split " + " ".join(want)), want)

    def test_only_a_fabric_spans_hosts(self):
        for machine, domains in (("fabric", "0 1 0 1"), ("switched", "0 0 2 2")):
            got = self.probe(
                machine, "-n 4 --map-by gpu", "split nvlink socket cluster", HALYARD_SIMULATED_NODE_SIZE="2"
            )
            self.assertEqual(got, {"nvlink": domains, "socket": "0 0 2 2", "cluster": "0 0 0 0"})

    def test_unguided_splits_walk_down(self):
        got = self.probe("islands", "--map-by gpu", "walk")
        self.assertEqual(
            list(got.items()),
            [
                ("nvlink://Domain", "0 0 0 0 4 4 4 4"),
                ("gpu://PCIeSwitch", "0 0 2 2 4 4 6 6"),
                ("gpu://Device", "0 1 2 3 4 5 6 7"),
            ],
        )
        got = self.probe("pcie", "-n 4 --map-by socket --bind-to core", "walk")
        self.assertEqual(got, {"hwloc://Package": "0 1 0 1", "hwloc://Core": "0 1 2 3"})

    def test_a_grid_keeps_neighbours_in_a_domain(self):
        for machine, nodes in (("interleaved", "0"), ("fabric", "2")):
            got = self.probe(machine, "--reorder --map-by gpu", "grid 4 2", HALYARD_SIMULATED_NODE_SIZE=nodes)
            self.assertEqual(got["map"], got["create"])
            places = list(map(int, got["create"].split()))
            self.assertEqual(sorted(places), list(range(8)))
            if machine == "interleaved":
                self.assertEqual(sorted(places[::2]), [0, 1, 2, 3])
            else:  # blocks of one domain would cut more edges between hosts than the order given
                self.assertEqual(places, list(range(8)))
        got = self.probe("interleaved", "-n 5 --reorder --map-by gpu", "grid 4")
        self.assertEqual(got["create"], "0 2 1 3 -")

    def test_ranks_keep_their_order_unless_asked(self):
        got = self.probe("interleaved", "-n 5 --map-by gpu", "grid 4")
        self.assertEqual(got, {"map": "0 1 2 3 -", "create": "0 1 2 3 -"})

    def test_the_profile_says_what_reordering_keeps_near(self):
        """A line of 4 has 3 edges, and a grid of 2 by 8 has 22, of which 4 nodes hold 12 or 16."""
        for machine, options, grid, want in (
            ("interleaved", "-n 4 --map-by gpu", "4",
             "0% stay inside NVLink domains in the order given, and 67%"),
            (None, "-n 16 -x HALYARD_SIMULATED_NODE_SIZE=4", "2 8",
             "55% stay inside nodes in the order given, and 73%"),
        ):
            for asked, order in ([], self.assertEqual), (["--reorder"], self.assertNotEqual):
                done = self.attempt(machine, MPIRUN, "--profile", *asked, *options.split(), PROBE, "grid",
                                    *grid.split())
                self.assertIn(" " + want, done.stderr)
                places = list(map(int, done.stdout.split("create:")[1].split()))
                order(places, sorted(places))

    @unittest.skipUnless(STANDIN and (PREFIX / "tests/standin/lib/libcuda.so.1").exists(), "needs a driver")
    def test_a_grid_follows_gpus_that_a_wrapper_chose(self):
        wrapper = ["sh", "-c", 'CUDA_VISIBLE_DEVICES=$PMI_RANK exec "$0" grid 4', PROBE]
        lines = self.output(None, MPIRUN, "--reorder", "-n", "4", *wrapper, STANDIN_GPUS="4",
                            STANDIN_NVLINK="0,1,0,1")
        self.assertEqual(lines, "map: 0 2 1 3\ncreate: 0 2 1 3\n")


if __name__ == "__main__":
    unittest.main()
