"""Programs that nobody here wrote behave as they do unrecorded, and raise no false alarm."""

import subprocess
import unittest

from support import counts, program, record, record_long, report, select

GUEST_LONG_KERNELS = ["6.1"]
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


class Programs(unittest.TestCase):
    def test_healthy_programs_raise_no_alarm(self):
        recording = record("sh", "-c", HEALTHY)
        self.assertEqual({call.get("comm") for call in select(recording.calls, verb="get_context")},
                         {"ibv_devinfo", "ibv_rc_pingpong", "rping", "ib_write_bw"})
        self.assertEqual(select(recording.calls, verb="unknown"), [])
        self.assertEqual([event for event in report("--failed", recording.path)
                          if event["kind"] != "host"], [])

    def test_churn_beside_an_unrecorded_copy(self):
        with subprocess.Popen([program("churn"), "100000000"]) as other:
            try:
                path, _ = record_long(program("churn"), 5000)
                self.assertIsNone(other.poll())
            finally:
                other.kill()
        self.assertEqual(counts(path)["create_qp"], 5000)
