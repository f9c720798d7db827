"""Error completions on drivers that are built without BTF."""

import unittest

import support
from support import select

SILENT = support.program("silent")


def record(cases: str, flags: list, before: str = ""):
    shared = support.temp_dir()
    support.vm("sh", "-c", f"{before} verbtrace record --origin=off -- {SILENT} {cases}",
               kernel="6.1", flags=flags, cwd=shared)
    return support.report(shared / "verbtrace.data")


class WithoutBtf(unittest.TestCase):
    def test_rxe(self):
        events = record("wrong-rkey orderly", ["--module", support.build_module("6.1", "rxe")])
        (event,) = select(events, "completion", failed=True)
        self.assertEqual((event["cause_id"], event["work_request"]["rkey"]), ("wrong_key", 0xbad00))

    def test_siw(self):
        events = record("cm-orderly cm-wrong-rkey cm-rejected", ["--siw"],
                        "rdma link delete rxe0;")
        failed = [event for event in events if event.get("failed")]
        self.assertNotIn("cm-orderly", [event.get("comm") for event in failed])
        (event,) = select(failed, "completion")
        self.assertEqual((event["device"], event["status"], event["cause_id"]),
                         ("siw0", "IBV_WC_REM_ACCESS_ERR", "wrong_key"))
        self.assertEqual(select(failed, "cm_event")[0]["cause_id"], "rejected")
