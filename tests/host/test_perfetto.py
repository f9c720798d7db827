"""`verbtrace report --perfetto`."""

import json
import unittest

import support
from synthetic import create_qp, host, recording, start


class PerfettoTest(unittest.TestCase):
    def test_two_hosts_with_one_pid(self):
        late = recording(host("late", start_realtime_ns=10**18 + 5 * 10**9), *start(),
                         create_qp(2, 513, errno="EINVAL"))
        early = recording(host("early"), *start(), create_qp(2))
        items = json.loads(support.verbtrace("report", "--perfetto", late, early).stdout)["traceEvents"]

        tracks = {item["args"]["name"]: item["pid"] for item in items if item["ph"] == "M"}
        late_pid, early_pid = tracks["app on late (pid 100)"], tracks["app on early (pid 100)"]
        self.assertNotEqual(late_pid, early_pid)

        calls = [item for item in items if item["ph"] == "X"]
        self.assertEqual(len(calls), 8)
        for item in calls:
            offset = 5e6 if item["pid"] == late_pid else 0
            self.assertAlmostEqual(item["ts"], offset + item["args"]["time_ns"] / 1000, places=3)
            self.assertEqual(item["dur"], item["args"]["duration_ns"] / 1000)
        self.assertEqual([(item["ph"], item["name"], item["pid"])
                          for item in items if item.get("cat") == "failure"],
                         [("X", "create_qp: EINVAL", late_pid), ("i", "create_qp: EINVAL", late_pid)])
