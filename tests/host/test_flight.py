"""The flight recorder's choice of what to keep, on made-up recordings."""

import unittest

import support
from synthetic import PID, call, churn, create_qp, host, modify_qp, recording, start

LIMIT = 64 << 10
BEGIN = [{"flight": LIMIT}, host(), *start()]


class FlightTest(unittest.TestCase):
    def report(self, *lines):
        path = recording(*lines)
        self.assertLessEqual(path.stat().st_size, LIMIT)
        self.assertEqual(list(path.parent.iterdir()), [path])
        events = support.report(path)
        calls = support.select(events)
        (shed,) = support.select(events, "lost", reason="flight")
        self.assertEqual(len(calls) + shed["count"], calls[-1]["seq"])
        return path, calls, shed

    def test_a_failure_keeps_the_history_of_its_objects(self):
        path, calls, shed = self.report(
            *BEGIN, create_qp(2, 99), churn(5000), modify_qp(2, "INIT"), churn(5000),
            modify_qp(2, "RTS", errno="EINVAL"), churn(100), call("destroy_qp", {"qp": 2}),
            churn(5000))
        (failure,) = [item for item in calls if item["errno"]]
        self.assertEqual([step["verb"] for step in failure["history"]], ["create_qp", "modify_qp"])
        self.assertEqual((failure["comm"], failure["device"], shed["failures"]), ("app", "rxe0", 0))
        self.assertEqual(len(support.select(calls, verb="destroy_qp", object=failure["object"])), 1)
        self.assertLessEqual(set(range(failure["seq"] - 4, failure["seq"] + 5)),
                             {item["seq"] for item in calls})
        self.assertRegex(support.verbtrace("extract", path).stdout,
                         r"(?s)alloc_pd.*create_cq.*max_inline_data=99.*INIT.*RTS.*=> EINVAL")

    def test_a_flood_of_one_failure_does_not_push_out_another(self):
        flood = {"repeat": 10000, "lines": [create_qp(3, 513, errno="EINVAL"), *churn(1)["lines"][2:3]]}
        _, calls, shed = self.report(*BEGIN, flood, call("alloc_pd", errno="ENOMEM"), flood)
        self.assertEqual(len(support.select(calls, errno="ENOMEM")), 1)
        self.assertEqual(len(support.select(calls, errno="EINVAL")) + shed["failures"], 20000)

    def test_finished_processes_leave_nothing_behind(self):
        lines = []
        for fd in range(2, 1500):
            lines += [*start(PID + fd, fd, exe=f"/bin/{fd**9:x}"),
                      call("close_device", pid=PID + fd, fd=fd),
                      {"process": {"pid": PID + fd, "exited": True}}]
        _, calls, _ = self.report(*BEGIN, *lines, create_qp(2, 513, errno="EINVAL"))
        self.assertEqual([step["verb"] for step in calls[-1]["history"]], ["alloc_pd", "create_cq"])

    def test_too_many_live_objects_still_fit(self):
        self.report(*BEGIN, *(create_qp(handle) for handle in range(2, 6000)))
