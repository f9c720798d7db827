"""Error completions on rxe and siw as they are built out of tree: without BTF."""

import support
from async_cases import FAILURES, Cases

# The cases use the first device, so siw's comes when rxe's has gone, during the recording.
BOTH = (f"{FAILURES} wrong-rkey orderly; rdma link delete rxe0; rdma link add siw0 type siw netdev d0;"
        f"{FAILURES} cm-orderly cm-wrong-rkey cm-rejected")


class WithoutBtf(Cases):
    @classmethod
    def setUpClass(cls):
        shared = support.temp_dir()
        result = support.vm(
            "sh", "-c", 'rdma link delete siw0; verbtrace record --origin=off -- sh -c "$0"', BOTH,
            kernel="6.1", cwd=shared,
            flags=["--siw", "--module", support.build_module("6.1", "rxe")])
        cls.recording = support.Recording(shared / "verbtrace.data", result)

    def test_rxe(self):
        self.assert_cause(self.failure("wrong-rkey", device="rxe0"), "wrong_key", "0xbad00")

    def test_siw(self):
        event = self.failure("cm-wrong-rkey", device="siw0")
        self.assertEqual(event["work_request"]["opcode"], "IBV_WR_RDMA_READ")
        self.assert_cause(event, "peer_failed", "IBV_EVENT_QP_REQ_ERR")
        self.assert_cause(self.failure("cm-rejected", "cm_event"), "rejected", "rdma_reject")

    def test_orderly_shutdown_is_no_alarm(self):
        for case in ("orderly", "cm-orderly"):
            self.assertTrue(self.events(case, "completion"))
            self.assertFalse(self.events(case, "completion", failed=True))
