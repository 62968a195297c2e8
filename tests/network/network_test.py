"""Jobs on hosts (cluster.py) whose networks are awkward or broken. No variable tells them what to use."""
import os
import signal
import subprocess
import sys
import time
import unittest

import cluster
from cluster import HOSTS, shell
from launching import MPIRUN, PARTNER, PREFIX, PROBE, LaunchCase, eventually

RING = PREFIX / "tests/bin/network_ring"
LOGIN = """#!/bin/sh
host=$1
shift
exec ip netns exec "$host" nsenter "--uts={root}/$host.uts" {contain} sh -c "$*"
"""
UNREACHABLE = (r"cannot reach rank \d on (h\d) \(10\.9\.0\.\d\) from (?!\1)h\d through interface eth0: "
               r".*no answer.* UCX_NET_DEVICES chooses the interface")


def setUpModule():
    cluster.start_hosts()


def received_bytes(host, interface):
    path = f"/sys/class/net/{interface}/statistics/rx_bytes"
    return int(subprocess.check_output([*cluster.on(host), "cat", path]))


class NetworkCase(LaunchCase):
    def job(self, hosts, *words, contain="", **options):
        """The hosts share their IPC and PID namespaces, unless the command `contain` gives them others."""
        login = self.write("login", LOGIN.format(root=cluster.ROOT, contain=contain))
        return self.start(MPIRUN, "--remote-shell", login, "-H", hosts, *words, **options)

    def change(self, command, undo):
        shell(command)
        self.addCleanup(shell, undo)

    def add_network(self, name, addresses, working=True):
        """It has the default route, which makes it each host's first choice."""
        self.change(f"ip link add name {name} up type bridge", f"ip link delete {name}")
        for host, address in addresses.items():
            self.change(f"""set -e
                ip link add name {name}-{host} up type veth peer name {name} netns {host}
                ip -n {host} address add {address} dev {name}; ip -n {host} link set {name} up
                ip -n {host} route add default dev {name}""", f"ip link delete {name}-{host}")
            if working:
                self.plug(name, host)

    def plug(self, name, host):
        shell(f"ip link set {name}-{host} master {name}")

    def cut(self, host):
        self.change(f"ip link set to-{host} nomaster",
                    f"ip link set to-{host} master switch; ip -all netns exec ip neigh flush all >/dev/null")

    def assert_ring(self, **options):
        self.assertEqual(self.lines(self.finish(self.job("h1:2,h2:1,h3:1", RING, "once", **options))), [])

    def assert_spawn(self, hosts="h1:2,h2:1,h3:1"):
        job = self.job(hosts, "-n", 2, PARTNER, "spawn", 2, "converse", "converse")
        self.assertEqual(self.lines(self.finish(job)), [])

    def assert_connect(self):
        server = self.start(*cluster.on("h1"), MPIRUN, "-n", 2, PARTNER, "serve", 1, "converse")
        client = self.start(*cluster.on("h3"), MPIRUN, "-n", 2, PARTNER, "call", server.stdout.readline(),
                            "converse")
        self.addCleanup(self.finish, server)
        self.addCleanup(server.kill)
        self.assertEqual(self.lines(self.finish(client)), [])
        self.assertEqual(server.wait(), 0)

    def assert_everything(self):
        self.assert_ring()
        self.assert_spawn()
        self.assert_connect()


class Working(NetworkCase):
    def test_hosts_that_share_some_namespaces(self):
        for contain in "", "unshare --ipc", "unshare --pid --fork --mount-proc":
            with self.subTest(contain=contain):
                self.assert_ring(contain=contain)
        self.assert_spawn()

    def test_equal_addresses_on_every_host(self):
        self.add_network("docker0", {host: "172.17.0.1/16" for host in HOSTS}, working=False)
        self.assert_everything()

    def test_a_network_that_drops_the_packets_of_one_host(self):
        self.add_network("eth1", {host: f"10.8.0.{host[1]}/24" for host in HOSTS}, working=False)
        self.plug("eth1", "h1")
        self.plug("eth1", "h2")
        self.assert_everything()

    def test_a_network_that_only_some_hosts_have(self):
        self.add_network("eth1", {"h1": "10.8.0.1/24", "h2": "10.8.0.2/24"})
        self.assert_everything()
        self.assert_spawn("h3:2,h1:1,h2:1")

    def test_the_best_network_is_used_unless_the_user_names_another(self):
        self.add_network("eth1", {host: f"10.8.0.{host[1]}/24" for host in HOSTS})
        self.env["UCX_NET_DEVICES"] = "eth0"
        self.assert_ring()
        self.assertLess(received_bytes("h2", "eth1"), 1 << 20)
        del self.env["UCX_NET_DEVICES"]
        self.assert_ring()
        self.assertGreater(received_bytes("h2", "eth1"), 1 << 20)

    def test_ipv6_beside_ipv4_and_alone(self):
        for host in HOSTS:
            self.change(f"ip -n {host} address add fd09::{host[1]}/64 dev eth0 nodad",
                        f"ip -n {host} address delete fd09::{host[1]}/64 dev eth0")
        for hosts in ["h3"], ["h1", "h2"]:
            for host in hosts:
                self.change(f"ip -n {host} address delete 10.9.0.{host[1]}/24 dev eth0",
                            f"ip -n {host} address add 10.9.0.{host[1]}/24 dev eth0")
            self.assert_everything()

    def test_hosts_whose_address_is_on_a_bridge(self):
        for host in HOSTS:
            address = f"10.9.0.{host[1]}/24"
            self.change(f"""set -e
                ip -n {host} link add name br0 up type bridge; ip -n {host} link set eth0 master br0
                ip -n {host} address delete {address} dev eth0; ip -n {host} address add {address} dev br0""",
                        f"ip -n {host} link delete br0; ip -n {host} address add {address} dev eth0")
        self.addCleanup(shell, "ip -all netns exec ip neigh flush all >/dev/null")
        self.assert_ring()

    def test_ucx_is_told_the_size_of_the_job(self):
        self.env["UCX_LOG_LEVEL"] = "debug"
        status, out, _ = self.finish(self.job("h1:2,h2:2", PROBE))
        self.assertEqual(status, 0)
        if "DEBUG" not in out:
            self.skipTest("this UCX was built without logging")
        self.assertIn("estimated number of endpoints is 4", out)
        self.assertIn("estimated number of endpoints per node is 2", out)

    def test_a_stopped_peer_is_not_unreachable(self):
        self.env["HALYARD_NETWORK_TIMEOUT"] = "1"
        job = self.job("h1,h2", RING, "stop")
        for seconds in 2, 4:  # longer than a broken network would take to be reported
            pid = int(job.stdout.readline())
            time.sleep(seconds)
            os.kill(pid, signal.SIGCONT)
        self.assertEqual(self.lines(self.finish(job)), [])


class Survey(NetworkCase):
    # Each host gets a /sys/class with an RDMA port, which UCX cannot use and which is down on h3.
    WITH_PORT = """#!/bin/sh
set -e
copy=$0.$(hostname)
mkdir -p "$copy/infiniband/fake0/ports/1"
cp -a /sys/class/net "$copy"
if [ "$(hostname)" = h3 ]; then state="1: DOWN"; else state="4: ACTIVE"; fi
echo "$state" >"$copy/infiniband/fake0/ports/1/state"
mount --bind "$copy" /sys/class
ulimit -l 8192
exec "$@"
"""

    def test_a_slowed_host_and_a_bad_setup_are_named(self):
        shaping = "ip netns exec h2 tc qdisc {} dev eth0 root"
        self.change(shaping.format("add") + " tbf rate 4mbit burst 16k latency 1s", shaping.format("del"))
        job = self.job("h1,h2,h3", "-x", "CUDA_VISIBLE_DEVICES=", self.write("with-port", self.WITH_PORT),
                       PREFIX / "bin/halyard-bench", "--survey")
        status, out, err = self.finish(job)
        self.assertEqual(status, 3, out + err)
        for pattern in ("SLOW: h2, on 2 of its 2 links", r"\n +1 h2 +[\d.]+[x#] +[\d.]+[x#]\n",
                        "all data arrived right", "Fewer RDMA ports are up.*: h3\n",
                        "MPI does not use it: h1, h2\n", "limit on locked memory.*: h1, h2, h3\n"):
            self.assertRegex(out, pattern)


class Broken(NetworkCase):
    def setUp(self):
        super().setUp()
        self.env["HALYARD_NETWORK_TIMEOUT"] = "1"

    def assert_reported(self, job, pattern=UNREACHABLE):
        status, out, err = self.finish(job)
        self.assertNotEqual(status, 0)
        self.assertRegex(err, pattern)
        self.assertNotIn("cycle", err)

    def test_a_host_that_never_answers(self):
        self.cut("h2")
        self.assert_reported(self.job("h1,h2", RING, "once"))

    def test_a_link_that_dies(self):
        del self.env["HALYARD_NETWORK_TIMEOUT"]
        job = self.await_ready(self.job("h1,h2,h3", RING, "forever"), 3)
        self.cut("h2")
        self.assert_reported(job)

    def test_the_report_on_a_hang_blames_the_network(self):
        self.env["HALYARD_NETWORK_TIMEOUT"] = "0"
        log = self.folder / "log"
        with log.open("w") as stream:
            job = self.await_ready(self.job("h1,h2", RING, "forever", stderr=stream), 2)
        self.cut("h2")
        eventually(lambda: time.sleep(0.5) or job.send_signal(signal.SIGQUIT) or "from h2" in log.read_text())
        job.terminate()
        self.finish(job)
        self.assertIn("the network gives no answer from h2", log.read_text())

    def test_a_link_to_a_connected_job_that_dies(self):
        job = self.await_ready(self.job("h1,h2", "-n", 1, PARTNER, "spawn", 1, "wait", "wait"), 2)
        self.cut("h2")
        self.assert_reported(job, "cannot reach rank 0 of a connected job on h. .* interface eth0")

    def test_a_port_that_never_answers(self):
        self.cut("h2")
        port = "halyard:" + "00" * 16 + ":4000:10.9.0.2"
        self.assert_reported(self.start(*cluster.on("h1"), PARTNER, "call", port, "converse"),
                             "10.9.0.2 .* cannot be reached from h1.* UCX_NET_DEVICES")


if __name__ == "__main__":
    cluster.isolate()
    unittest.main(argv=sys.argv)
