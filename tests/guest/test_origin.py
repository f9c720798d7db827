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

    @unittest.skipUnless(support.HAS_MULTI_KPROBES, "it has no live origins by default")
    def test_what_a_busy_run_found_hot_gets_no_return_probe_in_the_next(self):
        support.verbtrace("record", "-o", support.temp_dir() / "busy.data", "--",
                          support.program("churn"), 400)
        origins.check_all_removed(self)
        malformed = support.record("sh", "-c", f'{support.program("churn")} 400; {support.program("recorded")} malformed')
        # The dispatcher has no probe by now, and is told from its caller by elimination.
        self.assertEqual([(call["errno"], call["stack"]) for call in malformed.failures[:4]],
                         [("EFAULT", ["ib_uverbs_ioctl"]), ("EINVAL", ["ib_uverbs_ioctl"]),
                          ("EINVAL", ["ib_uverbs_cmd_verbs", "ib_uverbs_ioctl"]), ("EINVAL", ["ib_uverbs_ioctl"])])
        origins.check_all_removed(self)
        recording = origins.record_cases(first=f"cat {origins.TRACEFS}/enabled_functions")
        origins.check_cases(self, recording, "live")
        self.assertIn("ib_umem_get", recording.result.stdout)
        self.assertNotIn("rdma_lookup_get_uobject ", recording.result.stdout)
        origins.check_all_removed(self)
