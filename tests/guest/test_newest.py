"""Debian's newest kernel. It moves on, so no function or module is expected by its whole name."""

import errno
import unittest

import faults
import support
from support import select

GUEST_KERNELS = ["newest"]

# The program and its case, words of its origin, and its cause.
ANSWERS = [
    ("cases qp-inline", "rxe_", "argument_limit"),
    # Memory is pinned in a function that its callers reach by tail calls.
    ("cases mr-memlock-small", "umem_get", "memlock"),
    ("refusals cm-route-early", "resolve_route", "cm_state"),
    ("newer_calls", "umem_get", "read_only_mapping"),
]


class Newest(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        script = "".join(f"{support.program(answer[0])}; " for answer in ANSWERS)
        cls.recording = support.record("sh", "-c", script + support.program("cases wc-no-receive"), status=1)

    def test_nothing_is_left_out(self):
        self.assertNotIn("not recorded", self.recording.result.stderr)
        # A preemptible kernel may skip a hook for any process.
        self.assertLessEqual({event["reason"] for event in select(self.recording.events, "lost")}, {"skipped"})
        self.assertEqual(select(self.recording.calls, verb="unknown"), [])
        self.assertTrue(select(self.recording.calls, verb="open_device"))
        self.assertTrue(select(self.recording.events, "completion", status="IBV_WC_RNR_RETRY_EXC_ERR"))

    def test_origins_checks_and_causes(self):
        *answers, completion = support.json_lines(
            support.verbtrace("explain", "--all", "--json", self.recording.path).stdout)
        self.assertEqual([answer["cause_id"] for answer in answers], [cause for _, _, cause in ANSWERS])
        for answer, (name, origin, _) in zip(answers, ANSWERS):
            with self.subTest(name):
                self.assertIn(origin, answer["origin"]["function"])
                self.assertIn("check", answer)
        # A caller would have a part of the name too, but it would not hold the check.
        self.assertEqual(answers[1]["check"]["symbol"].split(".")[0], answers[1]["origin"]["function"])
        self.assertIn("needs it in ADDR_RESOLVED", answers[2]["cause"])
        self.assertEqual(completion["cause_id"], "no_receive")

    def test_the_native_registration(self):
        self.assertIn(f"\n0\n{errno.EFAULT}\n", self.recording.result.stdout)
        failure = self.recording.failures[-1]
        self.assertEqual((failure["verb"], failure["args"]["length"]), ("reg_mr", 4096))
        self.assertEqual(failure["memory"]["prot"], "r--")

    def test_a_programs_own_cm_event(self):
        call = select(self.recording.calls, verb="rdma_write_cm_event", errno=None)[0]
        self.assertEqual((call["args"]["event"], call["args"]["status"]), ("RDMA_CM_EVENT_USER", 7))
        self.assertTrue(select(self.recording.events, "cm_event", event="RDMA_CM_EVENT_USER"))

    def test_no_child_is_missed_when_forks_are_preempted(self):
        path, _ = support.record_long(support.program("recorded"), "forks")
        self.assertGreaterEqual(support.counts(path)["query_port"], 300)

    def test_the_module_builds_and_injects(self):
        recording = faults.inject(["create_cq:error=EDQUOT"], support.program("cases"), "cq-depth",
                                  backend="module", status=2)
        self.assertEqual([call["errno"] for call in recording.failures], ["EDQUOT"])
