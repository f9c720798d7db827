"""Rounds of explain and record on a preemptible kernel, each begun while the last one's probes go."""

import os
import unittest
from pathlib import Path

from support import counts, program, report, select, temp_dir, verbtrace

GUEST_OPTIONS = []
GUEST_KERNELS = ["6.12"]
ROUNDS = int(os.environ.get("VERBTRACE_TEST_CYCLES", 100))
CHURN = program("churn")


class Rounds(unittest.TestCase):
    def setUp(self):
        Path("/sys/kernel/debug/sched/preempt").write_text("full")
        self.path = temp_dir() / "verbtrace.data"

    def record(self, script, *flags):
        verbtrace("record", "-o", self.path, *flags, "--", "sh", "-c",
                  f"for i in $(seq 8); do {script} & done; wait")
        return report("--failed", self.path)

    def test_the_kernel_lives_and_nothing_is_lost(self):
        failure = temp_dir() / "failure.data"
        verbtrace("record", "-o", failure, "--", program("cases"), "qp-inline", status=1)
        for _ in range(ROUNDS):
            self.assertIn("rxe_qp_chk_cap", verbtrace("explain", failure).stdout)
            failed = self.record(f"{CHURN} 50")
            self.assertEqual(select(failed) + select(failed, "lost"), [])
            self.assertEqual(counts(self.path)["create_qp"], 8 * 50)

    def test_skipped_hooks_invent_no_failure(self):
        """Each start of a program makes a harmless call fail, which could be pinned on another."""
        failed = self.record(f"for j in $(seq 40); do {CHURN} 2; done", "--origin=off", "--hooks=fentry")
        self.assertNotEqual(select(failed, "lost"), [])
        self.assertEqual(select(failed), [])
