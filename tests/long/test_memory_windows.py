"""The symptom of Red Hat bug 2034968, from rdma-core's own tests under an injected fault."""

import re
import subprocess
import unittest

import support
from faults import injector

GUEST_OPTIONS = []


class MemoryWindows(unittest.TestCase):
    def test_memory_windows_fail_as_on_mlx4_while_they_work_beside_it(self):
        tests = f"/usr/bin/python3 {support.rdma_core_suite()}/run_tests.py --dev rxe0 --gid 1 " \
                "tests.test_mr.MWTest"
        command = [*injector(["alloc_mw:error=EPERM"]), "sh", "-c", f"echo armed; {tests}; cat"]
        with subprocess.Popen(command, text=True, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                              stderr=subprocess.PIPE) as faulted:
            self.assertEqual(faulted.stdout.readline(), "armed\n")
            beside = support.run(*tests.split())
            said = faulted.communicate()[1]
        self.assertRegex(beside.stderr, r"Ran 7 tests.*\s+OK\n")
        self.assertIn("errors=6", said)
        self.assertEqual(len(re.findall(r"Failed to allocate MW\. Errno: 1,", said)), 6)
