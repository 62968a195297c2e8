"""Separately started jobs that connect, and how they end."""
import socket
import unittest

from launching import MPIRUN, PARTNER, LaunchCase


class Spawning(LaunchCase):
    def test_without_mpirun(self):
        self.assertEqual(self.lines(self.execute(PARTNER, "spawn", 2, "converse", "converse")), [])
        self.assertEqual(self.lines(self.execute(PARTNER, "spawn", 2, "where")), [socket.gethostname()] * 2)

    def test_finalize_without_disconnect(self):
        self.assertEqual(self.lines(self.mpirun("-n", 2, PARTNER, "spawn", 2, "stay", "stay")), [])

    def test_a_failed_child_ends_its_parents(self):
        for launcher in [], [MPIRUN, "-n", 2]:
            status, _, err = self.execute(*launcher, PARTNER, "spawn", 1, "die", "wait")
            self.assertNotEqual(status, 0)
            self.assertRegex(err, "rank 0 of spawned job 1 .* signal 9|connected job has failed")
            self.assert_no_process()

    def test_a_failed_parent_ends_its_children(self):
        for launcher in [], [MPIRUN, "-n", 1]:
            self.assertNotEqual(self.execute(*launcher, PARTNER, "spawn", 2, "wait", "die")[0], 0)
            self.assert_no_process()


class Ports(LaunchCase):
    def serve(self, clients, deed):
        server = self.start(MPIRUN, "-n", 2, PARTNER, "serve", clients, deed)
        return server, server.stdout.readline()

    def test_clients_come_and_go(self):
        server, port = self.serve(4, "converse")
        self.assertEqual(self.execute(PARTNER, "call", port, "die-later")[0], -9)
        clients = [self.start(MPIRUN, "-n", ranks, PARTNER, "call", port, "converse") for ranks in (1, 2, 3)]
        for job in clients + [server]:
            self.assertEqual(self.lines(self.finish(job)), [])

    def test_the_secret_is_needed(self):
        server, port = self.serve(1, "converse")
        scheme, secret, number, address = port.strip().split(":")
        self.assertEqual(address, "127.0.0.1")
        with socket.create_connection((address, int(number))) as stranger:
            stranger.sendall(bytes(16))
            self.assertEqual(stranger.recv(1), b"")
        status, _, err = self.execute(PARTNER, "call", ":".join([scheme, secret[::-1], number, address]),
                                      "converse")
        self.assertNotEqual(status, 0)
        self.assertIn("did not complete the connection", err)
        self.assertEqual(self.lines(self.execute(PARTNER, "call", port, "converse")), [])
        self.assertEqual(self.lines(self.finish(server)), [])

    def test_a_connected_job_that_fails_is_noticed(self):
        server, port = self.serve(1, "wait")
        client = self.await_ready(self.start(PARTNER, "call", port, "wait"), 1)
        self.await_ready(server, 2)
        client.kill()
        self.finish(client)
        status, _, err = self.finish(server)
        self.assertNotEqual(status, 0)
        self.assertIn("connected job has failed", err)

    def test_join_leaves_the_socket_clean(self):
        ends = socket.socketpair()
        jobs = [self.start(PARTNER, "join", end.fileno(), "converse", pass_fds=[end.fileno()])
                for end in ends]
        for job in jobs:
            self.assertEqual(self.lines(self.finish(job)), [])
        for end in ends:
            self.assertRaises(BlockingIOError, end.recv, 1, socket.MSG_DONTWAIT)
        for end in ends:
            end.close()


if __name__ == "__main__":
    unittest.main()
