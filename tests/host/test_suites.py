"""Sections, leaks and chosen bug reports, on made-up recordings."""

import unittest

import support
from support import select, verbtrace
from synthetic import call, create_qp, host, mark, recording, start

BEGIN = [host(), *start()]
DISPATCH = ["ib_uverbs_handler_UVERBS_METHOD_INVOKE_WRITE", "ib_uverbs_cmd_verbs", "ib_uverbs_ioctl"]
ERROR = {"event": {"kind": "completion", "failed": True, "status": "IBV_WC_LOC_LEN_ERR", "text": "it ended",
                   "cause": "Too long"}}


def site(function, offset=16, file="/opt/app"):
    return {"call_site": [{"function": function, "file": file, "offset": offset}]}


def register(handle, length, access="LOCAL_WRITE", **keys):
    return call("reg_mr", {"pd": 0, "addr": 4096, "length": length, "access": access}, {"mr": handle}, **keys)


def leaks(*lines):
    return support.report("--leaks", "-e", "reg_mr", recording(*BEGIN, *lines))


class Sections(unittest.TestCase):
    def setUp(self):
        wrong = create_qp(2, 513, errno="EINVAL")
        self.path = recording(*BEGIN, mark("test_a"), wrong, mark("test_b"), wrong, wrong,
                              mark("test_a"), register(3, 1, errno="EPERM"))

    def test_failures_carry_their_section_and_stay_together(self):
        self.assertEqual([event["mark"] for event in support.report("--failed", self.path)],
                         ["test_a", "test_b", "test_b", "test_a"])
        self.assertRegex(verbtrace("report", "--failed", self.path).stdout,
                         r"(?s)EINVAL in test_a .*EPERM in test_a .*EINVAL in test_b .*2 times")
        self.assertIn("test_a  create_qp EINVAL (call 5), reg_mr EPERM (call 10)\n"
                      "test_b  create_qp EINVAL (call 7, 2 times)\n",
                      verbtrace("report", "--summary", self.path).stdout)

    def test_a_bug_report_on_a_chosen_failure(self):
        text = verbtrace("report", "--markdown", "--call", 10, self.path).stdout
        self.assertTrue(text.startswith("# RDMA: reg_mr fails with EPERM\n"))
        self.assertRegex(text, r"(?s)in test_a.*To reproduce.*reg_mr .*=> EPERM")
        self.assertNotIn("create_qp", text)
        for seq, complaint in (2, "did not fail"), (99, "no call 99"):
            self.assertIn(complaint, verbtrace("report", "--markdown", "--call", seq, self.path, status=125).stderr)

    def test_a_flight_recording_keeps_the_mark_of_each_failure(self):
        rounds = {"repeat": 20000, "lines": [mark("test_fine"), create_qp(5), call("destroy_qp", {"qp": 5})]}
        filler = {"repeat": 2000, "lines": [call("query_port", {"port_num": 1})]}
        path = recording({"flight": 65536}, *BEGIN, rounds, mark("test_wrong"), filler,
                         register(3, 1, errno="EPERM"), rounds)
        events = support.report("--failed", path)
        self.assertTrue(select(events, "lost"))
        self.assertEqual([event["mark"] for event in select(events)], ["test_wrong"])

    def test_bad_usage(self):
        self.assertIn("--mark: ", verbtrace("record", "--mark", "(", "--", "true", status=125).stderr)
        self.assertIn("only with --markdown", verbtrace("report", "--call", 5, self.path, status=125).stderr)


class Leaks(unittest.TestCase):
    def test_sites_are_kept_apart_and_ordered_by_bytes(self):
        found = leaks(register(3, 10, notes=site("f")), register(4, 20, notes=site("f")),
                      register(5, 100, notes=site("f", 32)), register(6, 999, notes=site("g")),
                      call("dereg_mr", {"mr": 6}), register(7, 999, "ON_DEMAND"), call("close_device"))
        self.assertEqual([(leak["kind"], leak["finding"], leak["objects"], leak["pinned_bytes"], leak["still_open"])
                          for leak in found],
                         [("finding", "leak", ["mr3"], 100, 0), ("finding", "leak", ["mr1", "mr2"], 30, 0),
                          ("finding", "leak", ["mr5"], 0, 0)])

    def test_a_new_length_and_a_refused_destruction(self):
        (leak,) = leaks(register(3, 10),
                        call("rereg_mr", {"mr": 3, "flags": "CHANGE_TRANSLATION", "addr": 8192, "length": 50}),
                        call("dereg_mr", {"mr": 3}, errno="EBUSY"))
        self.assertEqual((leak["pinned_bytes"], leak["cause_id"], leak["still_open"]), (50, "destroy_refused", 1))

    def test_a_handle_that_is_given_out_again_was_destroyed(self):
        self.assertEqual(leaks(register(3, 10), register(3, 10), call("dereg_mr", {"mr": 3})), [])

    def test_text_and_that_a_leak_is_no_failure(self):
        path = recording(*BEGIN, register(3, 10, notes=site("f")), call("close_device"))
        text = verbtrace("report", "--leaks", path, path).stdout
        self.assertIn("2 MRs from reg_mr never destroyed, 20 bytes pinned (app, pid 100, call 4)\n"
                      "  caller   f (app+0x10)\n", text)
        self.assertTrue(text.endswith("6 of 6 objects never destroyed, 20 bytes pinned\n"))
        self.assertEqual(support.report("--failed", path), [])


class LessToRead(unittest.TestCase):
    def test_text_leaves_out_the_frames_that_json_keeps(self):
        notes = {"origin": {"function": "pin", "module": "drv"}, "stack": ["pin", "ib_uverbs_reg_mr", *DISPATCH],
                 **site("run_call", file="/usr/bin/rdmatest")}
        path = recording(*BEGIN, register(3, 1, errno="EFAULT", notes=notes))
        text = verbtrace("report", "--failed", path).stdout
        self.assertIn("  origin   pin [drv] < ib_uverbs_reg_mr\n", text)
        self.assertNotIn("caller", text)
        self.assertEqual(support.report("--failed", path)[0]["stack"][2:], DISPATCH)

    def test_a_completion_starts_with_its_cause(self):
        self.assertRegex(verbtrace("report", "--failed", recording(*BEGIN, ERROR)).stdout,
                         r"IBV_WC_LOC_LEN_ERR .*\n  cause ")
