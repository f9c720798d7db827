"""Programs that nobody here wrote behave as they do unrecorded, and raise no false alarm."""

import re
import subprocess
import unittest

from support import counts, program, rdma_core_suite, record, report, run, select, temp_dir, verbtrace

GUEST_OPTIONS = []

HEALTHY = """
set -e
await() { until eval "$1"; do sleep 0.1; done; }
ibv_devinfo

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
    """The tests that failed in a unittest run, and how many ran and were skipped.

    test_resize_cq is left out: it counts on completions that it does not wait for.
    """
    failed = set(re.findall(r"^(?:FAIL|ERROR): (\S+)", output, re.M)) - {"test_resize_cq"}
    return failed, re.findall(r"^Ran \d+ tests|(?<=[( ])skipped=\d+", output, re.M)


def record_long(*command, **options):
    path = temp_dir() / "verbtrace.data"
    return path, verbtrace("record", "--origin=off", "-o", path, "--", *command, **options)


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
        path, recorded = record_long(*command, status=None)
        self.assertIn(recorded.returncode, (0, 1), recorded.stderr)
        self.assertEqual(outcomes(recorded.stderr), outcomes(plain.stderr))
        self.assertEqual(len(outcomes(plain.stderr)[1]), 2)
        calls = counts(path)
        self.assertGreater(calls["create_qp"], 100)
        self.assertNotIn("unknown", calls)
        self.assertEqual(select(report("--failed", path), "lost"), [])

    def test_churn_beside_an_unrecorded_copy(self):
        with subprocess.Popen([program("churn"), "100000000"]) as other:
            try:
                path, _ = record_long(program("churn"), 5000)
                self.assertIsNone(other.poll())
            finally:
                other.kill()
        self.assertEqual(counts(path)["create_qp"], 5000)
