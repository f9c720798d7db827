"""Linux 5.10, which lacks all that RHEL 8 lacks. tests/long/test_oldest_*.py have the rest."""

import unittest

import faults
import support
from async_cases import CASES, FAILURES, Cases
from support import select

GUEST_KERNELS = ["5.10"]


def setUpModule():
    # Each program would load every provider.
    support.run("find", "/etc/libibverbs.d", "-type", "f", "!", "-name", "rxe.driver", "-delete")


class Recorded(Cases):
    @classmethod
    def setUpClass(cls):
        script = (f"ulimit -l; {FAILURES} cq-overflow cm-rejected lib-no-support; "
                  f"for name in mr-read-only wc-past-region; do {CASES} $name; done")
        cls.limit = support.run("sh", "-c", "ulimit -l").stdout
        cls.recording = support.record("sh", "-c", script, flags=["--library"], status=1)
        cls.refusal, = select(cls.recording.failures, verb="reg_mr")

    def test_what_is_missing_is_named(self):
        self.assertCountEqual(select(self.recording.events, "host")[-1]["unhooked"], ["printk", "rdma_rxe"])
        self.assertEqual(select(self.recording.events, "lost"), [])

    def test_the_program_keeps_its_memlock_limit(self):
        self.assertTrue(self.recording.result.stdout.startswith(self.limit))

    def test_a_refusal_has_its_origin_its_memory_its_caller_and_its_log_line(self):
        self.assertEqual(self.refusal["stack"][:2], ["ib_umem_get", "rxe_mem_init_user"])
        self.assertEqual(self.refusal["memory"]["prot"], "r--")
        self.assertTrue(self.refusal["call_site"])
        self.assertEqual(self.refusal["kernel_log"], ["rdma_rxe: err -14 from rxe_umem_get"])

    def test_its_check_and_its_fix(self):
        answer, = support.json_lines(
            support.verbtrace("explain", "--json", "--call", self.refusal["seq"], self.recording.path).stdout)
        self.assertRegex(answer["check"]["text"], "pin_user_pages_fast.* returned -EFAULT")
        self.assertEqual((answer["cause_id"], answer["fix"]["verified"]), ("read_only_mapping", True))

    def test_an_async_event_names_its_object(self):
        event = self.events("cq-overflow", "async_event", event="IBV_EVENT_CQ_ERR", device="rxe0")[0]
        self.assertEqual(event["object"], self.events("cq-overflow", "call", verb="create_cq")[-1]["object"])

    def test_the_kernels_cm_events(self):
        self.assertTrue(select(self.recording.events, "cm_trace", event="RDMA_CM_EVENT_REJECTED"))

    def test_a_refusal_inside_a_library(self):
        call, = self.events("lib-no-support", "call", verb="alloc_dm")
        self.assertEqual((call["errno"], call["args"]["length"]), ("EOPNOTSUPP", 64))

    def test_a_request_that_the_peer_refuses_without_an_answer(self):
        self.assert_cause(self.failure("cases"), "out_of_bounds", "offset 4090", "sent no answer")
        self.assertEqual(self.events("cases", "qp_error", failed=True), [])


class Injected(unittest.TestCase):
    def test_errors_replies_and_events(self):
        rules = ["create_cq:error=ENOSPC:if=cqe==6:device=rxe0", "create_qp:error=EDQUOT:if=cap.max_inline_data==64",
                 "query_port:set=state=DOWN:when=1", "query_port:event=PORT_ERR:when=2",
                 "modify_qp:qp=error:event=QP_FATAL:if=qp_state==RTS:when=1"]
        recording = faults.inject(rules, faults.FAULTED, "rxe0", "cqs", "inline", "port", "watch-port", "watch-qp")
        self.assertLessEqual({"create_cq ENOSPC", "create_qp EDQUOT", "port down", "own: port error", "state ERR"},
                             set(recording.result.stdout.splitlines()))
        self.assertEqual([event["event"] for event in select(recording.events, "async_event", injected=True)],
                         ["IBV_EVENT_PORT_ERR", "IBV_EVENT_QP_FATAL"])


class Doctor(unittest.TestCase):
    def test_it_approves_and_says_what_is_missing(self):
        findings = select(support.json_lines(support.verbtrace("doctor", "--json").stdout), "finding")
        self.assertCountEqual([finding["feature"] for finding in findings if not finding["ok"]],
                              ["module_btf", "multi_kprobes", "log_lines", "inject_lsm", "hooks"])
        self.assertNotIn("unlimited", select(findings, "finding", feature="memlock")[0]["text"])
