"""Programs that nobody here wrote behave as they do unrecorded, and raise no false alarm."""

import re
import subprocess
import unittest

from support import program, rdma_core_suite, record, report, run, select

GUEST_OPTIONS = []

HEALTHY = """
set -e
await() { until eval "$1"; do sleep 0.1; done; }
ibv_devinfo -v

ibv_rc_pingpong -g 1 -n 20 &
await 'ss -ltn | grep -q :18515'
ibv_rc_pingpong -g 1 -n 20 127.0.0.1
wait $!

rping -s -a 192.0.2.1 -C 3 &
await 'rdma resource show cm_id | grep -q LISTEN'
rping -c -a 192.0.2.1 -C 3
wait $!

ib_write_bw -x 1 -s 64 -n 100 -p 18516 -F &
await 'ss -ltn | grep -q :18516'
ib_write_bw -x 1 -s 64 -n 100 -p 18516 -F 127.0.0.1
wait $!
"""


def outcomes(output):
    """The tests that failed in a unittest run, and its totals."""
    return (re.findall(r"^(?:FAIL|ERROR): \S+ \S+", output, re.M),
            re.findall(r"^Ran \d+ tests|^(?:OK|FAILED).*", output, re.M))


class Programs(unittest.TestCase):
    def test_healthy_programs_raise_no_alarm(self):
        recording = record("sh", "-c", HEALTHY)
        self.assertEqual({call.get("comm") for call in select(recording.calls, verb="get_context")},
                         {"ibv_devinfo", "ibv_rc_pingpong", "rping", "ib_write_bw"})
        self.assertEqual(select(recording.calls, verb="unknown"), [])
        self.assertEqual([event for event in report("--failed", recording.path)
                          if event["kind"] != "host"], [])

    def test_rdma_core_suite(self):
        command = ["/usr/bin/python3", rdma_core_suite() / "run_tests.py", "--dev", "rxe0", "--gid", 1]
        plain = run(*command, status=None)
        recording = record(*command, flags=["--origin=off"], status=plain.returncode)
        self.assertEqual(outcomes(recording.result.stderr), outcomes(plain.stderr))
        self.assertEqual(len(outcomes(plain.stderr)[1]), 2)
        self.assertGreater(len(recording.calls), 1000)
        self.assertEqual(select(recording.calls, verb="unknown"), [])
        self.assertEqual(select(recording.events, "lost"), [])

    def test_churn_beside_an_unrecorded_copy(self):
        with subprocess.Popen([program("churn"), "100000000"]) as other:
            try:
                recording = record(program("churn"), 5000, flags=["--origin=off"])
                self.assertIsNone(other.poll())
            finally:
                other.kill()
        self.assertEqual(len(select(recording.calls, verb="create_qp")), 5000)
        self.assertEqual(len({call["pid"] for call in recording.calls}), 1)
