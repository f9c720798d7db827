"""Sweeps programs that were not written for it, and prints what it finds in them."""

import collections
import unittest

from faults import FAULTED, sweep

GUEST_OPTIONS = []

# The two ends run under one shell. When one fails, the other is ended instead of being left to
# wait for it, so that a hang is one of the end that met the fault.
PAIR = """
    {server} & server=$!
    until {ready} || ! kill -0 $server; do sleep 0.05; done 2>/dev/null
    kill -0 $server 2>/dev/null || {{ wait $server; exit; }}
    {client} & client=$!
    wait -n $server $client || {{ status=$?; kill -9 $server $client 2>/dev/null; wait; exit $status; }}
    wait $server && wait $client
"""
TCP_LISTENS = "grep -qs ':4853 0*:0000 0A' /proc/net/tcp /proc/net/tcp6"


class Programs(unittest.TestCase):
    def check(self, server, client, ready=TCP_LISTENS):
        script = PAIR.format(server=server, client=client, ready=ready)
        trials = sweep("--timeout=10s", "--", "bash", "-c", script, status=None, timeout=3000)
        print(server, dict(collections.Counter(trial["outcome"] for trial in trials)))
        for trial in trials:
            if trial["finding"]:
                print(" ", trial["rule"], trial["detail"], trial.get("call_site", [])[:1])
        self.assertIn("create_qp", [trial["verb"] for trial in trials if trial["outcome"] == "handled"])
        self.assertFalse({"kernel_warning", "leak"} & {trial["outcome"] for trial in trials})

    def test_depth_and_all_verbs(self):
        trials = sweep("--depth=2", "--all-verbs", "--error=EIO", "--", FAULTED, "rxe0", "cqs", "destroy",
                       status=1)
        self.assertEqual([trial["rule"] for trial in trials if trial["verb"] == "create_cq"],
                         [f"create_cq:error=EIO:when={nth}" for nth in (1, 2, 3)])
        self.assertLessEqual({"mmap", "dealloc_pd"}, {trial["verb"] for trial in trials})

    def test_ibv_rc_pingpong(self):
        command = "ibv_rc_pingpong -d rxe0 -g 1 -n 5"
        self.check(command, f"{command} 192.0.2.1")

    def test_rping(self):
        self.check("rping -s -a 192.0.2.1 -C 2", "rping -c -a 192.0.2.1 -C 2",
                   ready="rdma resource show cm_id | grep -q LISTEN")

    def test_ib_write_bw(self):
        command = "ib_write_bw -d rxe0 -x 1 -n 5 -s 64 -F"
        self.check(command, f"{command} 192.0.2.1")
