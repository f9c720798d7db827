"""Each call that fails in rdma-core 44's own suite gets the check that the kernel's source has for it."""

import unittest

import support
from checks import answers
from checks.answers import Answer

KERNEL = "6.12"
CASES, REFUSALS = answers.CASES, answers.REFUSALS

RAW_PACKET = ("create_qp", "EOPNOTSUPP", REFUSALS["qp-raw"])
TOO_DEEP = ("create_cq", "EINVAL", CASES["cq-depth"])
NO_SUCH_VECTOR = ("create_cq", "EINVAL", REFUSALS["cq-vector"]._replace(numbers=()))
NO_LOCAL_WRITE = ("reg_mr", "EINVAL", REFUSALS["mr-remote-only"])


def capacity(field, asked):
    return "create_qp", "EINVAL", Answer("rxe_qp_chk_cap", f"cap->{field} >", (asked,), rf"^cap->{field} \({asked}\) > ")


# In the order of the suite's tests.
EXPECTED = [
    ("create_ah", "EINVAL", CASES["rtr-no-grh"]),
    TOO_DEEP, NO_SUCH_VECTOR,
    ("create_cq", "EOPNOTSUPP", Answer("rxe_create_cq", r"if \(attr->flags\)", (2,), r"attr->flags \(2\) != 0")),
    TOO_DEEP, NO_SUCH_VECTOR,
    # max_entries is a length divided by user_entry_size, and the compiler compares those two.
    ("query_gid_table", "EINVAL", Answer(".*QUERY_GID_TABLE", "max_entries <= 0", (32, 0), r"^user_entry_size \(32\) > ")),
    ("query_port", "EINVAL", Answer("ib_query_port", "rdma_is_port_valid", (1,), "port_num .*> .*phys_port_cnt")),
    *[RAW_PACKET] * 5,
    NO_LOCAL_WRITE, NO_LOCAL_WRITE,
    ("alloc_mw", "EINVAL", CASES["mw-type"]._replace(numbers=(), words=r"mw_type \(\d+\) is outside 1..2")),
    *[RAW_PACKET] * 2,
    capacity("max_recv_sge", 65535), capacity("max_recv_wr", 2**32 - 1),
    capacity("max_send_sge", 65535), capacity("max_send_wr", 2**32 - 1),
    *[RAW_PACKET] * 3,
    ("post_send", "EINVAL", Answer("rxe_post_send", r"qp_state\(qp\) < IB_QPS_RTS", (), r"qp_state .*<= IB_QPS_RTR")),
    RAW_PACKET,
]


def verify(test, calls):
    # One test shrinks a CQ below its completions, which fails only if they have arrived by then.
    calls = [call for call in calls if call["verb"] != "resize_cq"]
    test.assertEqual([(call["verb"], call["errno"]) for call in calls], [row[:2] for row in EXPECTED])
    for call, (_, _, answer) in zip(calls, EXPECTED):
        with test.subTest(seq=call["seq"], verb=call["verb"]):
            answers.verify_answer(test, KERNEL, answer, call, with_lines=True)
    test.assertEqual(len(calls), 27)
    test.assertEqual(len({(call["check"]["file"], call["check"]["line"]) for call in calls}), 14)


class SuiteChecks(unittest.TestCase):
    def test_answers(self):
        suite = f"/usr/bin/python3 {support.rdma_core_suite()}/run_tests.py --dev rxe0 --gid 1"
        result = support.vm(support.program("find_checks"), support.kernel_part(KERNEL, "source"), suite,
                            kernel=KERNEL, flags=["--debuginfo"], timeout=1500)
        verify(self, support.json_lines(result.stdout))
