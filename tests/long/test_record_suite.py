"""rdma-core's own suite gives the same results recorded as unrecorded, and is fully decoded."""

import re
import unittest

from support import counts, rdma_core_suite, record_long, report, run, select

GUEST_OPTIONS = []


def outcomes(output):
    """The tests that failed in a unittest run, and how many ran and were skipped.

    test_resize_cq is left out: it counts on completions that it does not wait for.
    """
    failed = set(re.findall(r"^(?:FAIL|ERROR): (\S+)", output, re.M)) - {"test_resize_cq"}
    return failed, re.findall(r"^Ran \d+ tests|(?<=[( ])skipped=\d+", output, re.M)


class Suite(unittest.TestCase):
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
