"""The sample recording of format version 1 must open for ever, and whole."""

import unittest

import support

SAMPLE = support.ROOT / "tests/samples/version1.data"


class SampleTest(unittest.TestCase):
    def test_it_opens_whole(self):
        result = support.verbtrace("report", "--json", SAMPLE)
        self.assertEqual(result.stderr, "")
        events = support.json_lines(result.stdout)
        calls = support.select(events)
        self.assertEqual(len(calls), 90)
        self.assertEqual(support.select(events, "lost") + support.select(events, verb="unknown"), [])

        failures = [call for call in calls if call["errno"] and not call["harmless"]]
        self.assertEqual([(call["verb"], call["errno"]) for call in failures],
                         [("create_qp", "EINVAL"), ("modify_qp", "EINVAL"), ("reg_mr", "EFAULT"),
                          ("rdma_bind_addr", "EADDRINUSE")])
        self.assertEqual(failures[0]["args"]["cap"]["max_inline_data"], 513)
        # This origin was found by replay, so it lies in a chunk of late notes.
        self.assertEqual(failures[0]["origin"]["function"], "rxe_qp_chk_cap")
        self.assertEqual([event["status"] for event in support.select(events, "completion")],
                         ["IBV_WC_REM_ACCESS_ERR"])

    def test_it_yields_a_scenario(self):
        self.assertRegex(support.verbtrace("extract", SAMPLE).stdout,
                         r"create_qp .*cap\.max_inline_data=513.* => EINVAL")
