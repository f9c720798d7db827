"""At least 90% of the calls that fail in rdma-core's own suite get an exact check."""

import collections
import sys
import unittest

import support

GUEST_OPTIONS = ["--debuginfo"]
GUEST_KERNELS = ["6.12"]


class SuiteChecks(unittest.TestCase):
    def test_share(self):
        suite = f"/usr/bin/python3 {support.rdma_core_suite()}/run_tests.py --dev rxe0 --gid 1"
        result = support.run(support.program("find_checks"), support.temp_dir(), suite, timeout=1500)
        calls = support.json_lines(result.stdout)
        places = collections.Counter(
            (call["verb"], call["errno"], "{file}:{line}".format_map(collections.defaultdict(str, call["check"]))
             if "check" in call else call.get("check_unknown")) for call in calls)
        exact = sum("check" in call for call in calls)
        for place, count in places.most_common():
            print(count, *place, file=sys.stderr)
        print(f"{exact} of {len(calls)} failed calls have an exact check", file=sys.stderr)
        self.assertGreater(len(calls), 10)
        self.assertGreaterEqual(exact, 0.9 * len(calls))
