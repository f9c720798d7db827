"""Origins in each kernel's default mode: live with multi-kprobes, and by replay without."""

import unittest

import origins
import support


class Origins(unittest.TestCase):
    def test_every_case(self):
        recording = origins.record_cases()
        origins.check_cases(self, recording, "live" if support.HAS_MULTI_KPROBES else "replay")
        self.assertEqual("origins by replay" in recording.result.stderr,
                         not support.HAS_MULTI_KPROBES)
        origins.check_all_removed(self)
