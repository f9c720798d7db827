"""The failed calls in a recording of rdma-core's own suite recur on replay."""

from __future__ import annotations

import sys
import unittest

import support

GUEST_OPTIONS = []


class SuiteReplay(unittest.TestCase):
    def test_failed_calls_recur(self) -> None:
        recording = support.record("/usr/bin/python3", "run_tests.py", "--dev", "rxe0", "--gid", 1,
                                   flags=["--origin=off"], cwd=support.rdma_core_suite(),
                                   status=None)
        missed = []
        for call in recording.failures:
            result = support.verbtrace("replay", "--bisect", "--call", call["seq"], recording.path,
                                       status=None)
            if result.returncode != 1:
                missed.append(f"{call['verb']} {call['errno']}: {result.stdout}{result.stderr}")
        total = len(recording.failures)
        print(f"{total - len(missed)} of {total} recur\n{''.join(missed)}", file=sys.stderr)
        self.assertGreater(total, 20)
        self.assertLessEqual(len(missed), 0.05 * total)
