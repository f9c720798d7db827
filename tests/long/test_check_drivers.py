"""The search for checks, on made-up walks through drivers whose hardware is not here."""

import functools
import operator
import platform
import re
import unittest
from pathlib import Path

import support
from checks import answers

WALK_MODULE = Path(support.VERBTRACE).parent / "tests/walk_module"
KERNEL = "6.1"
RELATIONS = {"==": operator.eq, "!=": operator.ne, "<": operator.lt, "<=": operator.le, ">": operator.gt,
             ">=": operator.ge}
CONDITION = re.compile(r"\b(if|switch|while|for|\w*for_each\w*)\s*\(|\?|&&|\|\||\s[<>]=?\s|\bcase\b")

# Statements whose condition is inside a macro, or in a helper that has no lines of its own.
HIDDEN_CONDITION = re.compile(r"netdev_alloc_pcpu_stats|pci_resource_len|k[mc]alloc|rdma_udata_to_drv_context|"
                              r"net_to_mlx_policy|verbs_mtu_enum_to_int|^u16 enum_to_mtu")

# Where the search says that it does not know.
UNSETTLED = {"init_pervl_scs": "too many ways"}

# By module, symbol and function, the comparisons by which the source refuses a call there: a
# pattern for the line, and one for the words of the check.
REFUSALS = {
    ("qedr", "qedr_create_qp", "qedr_check_qp_attrs"): [
        (r"attrs->qp_type != ", r"attrs->qp_type"),
        (r"max_send_wr > qattr", r"^attrs->cap.max_send_wr \(\d+\) > qattr->max_sqe"),
        (r"max_inline_data > qattr", r"^attrs->cap.max_inline_data \(\d+\) > qattr->max_inline"),
        (r"max_send_sge > qattr", r"^attrs->cap.max_send_sge \(\d+\) > qattr->max_sge"),
        (r"max_recv_sge > qattr", r"^attrs->cap.max_recv_sge \(\d+\) > qattr->max_sge"),
        (r"send_cq->cq_type == ", r"send_cq->cq_type .*== QEDR_CQ_TYPE_GSI \(0\)$"),
        (r"recv_cq->cq_type == ", r"recv_cq->cq_type .*== QEDR_CQ_TYPE_GSI \(0\)$"),
    ],
    ("mlx4_ib", "set_rq_size", "set_rq_size"): [
        (r"max_recv_wr > dev", r"^cap->max_recv_wr \(\d+\) > \(dev->dev->caps.max_wqes - \d+\)"),
        (r"max_recv_sge > min", r"^cap->max_recv_sge \(\d+\) > dev->dev->caps.max_sq_sg"),
        (r"max_recv_sge > min", r"^cap->max_recv_sge \(\d+\) > dev->dev->caps.max_rq_sg"),
        (r"if \(cap->max_recv_wr \|\|", r"cap->max_recv_wr \(\d+\) != 0$"),
        (r"if \(cap->max_recv_wr \|\|", r"inl_recv_sz \(\d+\) != 0$"),
        (r"!cap->max_recv_wr", r"cap->max_recv_wr \(0\) == 0$"),
        (r"!cap->max_recv_sge", r"cap->max_recv_sge \(0\) == 0$"),
        (r"inl_recv_sz > max_inl", r"inl_recv_sz \(\d+\) > \(dev->dev->caps.max_rq_sg \* 16\)"),
    ],
    ("mlx5_ib", "mlx5_ib_create_srq", "mlx5_ib_create_srq"): [
        (r"srq_type != IB_SRQT", r"^init_attr->srq_type .*> IB_SRQT_TM"),
        (r"max_wr >= max_srq_wqes", r"^init_attr->attr.max_wr \(\d+\) >= max_srq_wqes"),
        (r"max_sge > max_sge_sz", r"^init_attr->attr.max_sge .*> max_sge_sz"),
        # The two tests of desc_size before this one cannot fail once max_sge is in range.
        (r"buf_size < desc_size", r"< desc_size"),
        (r"tm_log_list_size >", r"== IB_SRQT_TM \(2\) && .* > "),
    ],
    ("hfi1", "hfi1_check_modify_qp", "hfi1_check_modify_qp"): [
        (r"sc == 0xf", r"^ah_to_sc\(.*&attr->ah_attr\) \(15\) == 15$"),
        (r"sc == 0xf", r"^ah_to_sc\(.*&attr->alt_ah_attr\) \(15\) == 15$"),
        (r"HFI1_HAS_SEND_DMA", r"dd->flags has bits of 0x10$"),
        (r"!qp_to_send_context", r"vld\[15\].sc .*== NULL$"),
        (r"!qp_to_send_context", r"^pio_select_send_context_sc.* returned NULL$"),
    ],
    ("rdmavt", "rvt_create_srq", "rvt_create_srq"): [
        (r"srq_type != IB_SRQT_BASIC", r"^srq_init_attr->srq_type .* != IB_SRQT_BASIC"),
        (r"max_sge == 0", r"^srq_init_attr->attr.max_sge \(0\) == 0$"),
        (r"max_sge > dev", r"^srq_init_attr->attr.max_sge \(\d+\) > .*props.max_srq_sge"),
        (r"max_wr == 0", r"^srq_init_attr->attr.max_wr \(0\) == 0$"),
        (r"max_wr > dev", r"^srq_init_attr->attr.max_wr \(\d+\) > .*props.max_srq_wr"),
        (r"if \(rvt_alloc_rq", r"^rvt_alloc_rq.* returned [1-9]"),
        (r"n_srqs_allocated == ", r"n_srqs_allocated \(\d+\) == .*props.max_srq "),
    ],
}


def walk(module, walks, *functions):
    path = next(answers.kernel_part(KERNEL, "debug").rglob(f"{module}.ko*"))
    result = support.run(WALK_MODULE, path, answers.kernel_part(KERNEL, "source"), walks, *functions,
                         env={"DEBUGINFOD_URLS": ""})
    return support.json_lines(result.stdout)


@functools.cache
def whole_drivers():
    return [result for module, _, _ in REFUSALS for result in walk(module, 6)]


def statement(check):
    """The source's statement, from its start to the check's line."""
    lines = answers.source_lines(KERNEL, check["file"])[:check["line"]]
    start = len(lines) - 1
    while not re.search(r"([;{}:]|\*/|^)\s*$", lines[start - 1]):
        start -= 1
    return " ".join(line.strip() for line in lines[start:])


@unittest.skipUnless(platform.machine() == "x86_64", "the modules are x86-64 code")
class HardwareDrivers(unittest.TestCase):
    def test_each_refusal_of_a_function_is_found_and_nothing_else(self):
        for (module, symbol, function), refusals in REFUSALS.items():
            with self.subTest(function):
                results = walk(module, 3000, symbol)
                self.assertEqual([result for result in results if "check" not in result], [])
                found = set()
                for check in (result["check"] for result in results if result["check"]["function"] == function):
                    line = answers.source_line(KERNEL, check)
                    matches = {(where, words) for where, words in refusals
                               if re.search(where, line) and re.search(words, check["text"])}
                    self.assertEqual(len(matches), 1, (line, check["text"]))
                    found |= matches
                self.assertEqual(found, set(refusals))

    def test_every_error_has_a_check(self):
        self.assertGreater(len(whole_drivers()), 1000)
        for result in whole_drivers():
            if "check" not in result:
                with self.subTest(result["check_unknown"]):
                    self.assertIn(UNSETTLED.get(result["function"], "settled"), result["check_unknown"])

    def checks(self):
        return [result["check"] for result in whole_drivers() if "check" in result]

    def test_every_check_is_at_a_condition_of_the_source(self):
        placed = {(check["file"], check["line"]): check for check in self.checks()
                  if re.search("drivers/|include/rdma/", check.get("file", "")) and "no way to succeed" not in check["text"]}
        self.assertGreater(len(placed), 500)
        for check in placed.values():
            in_helper = check.get("inlined", [check])[0]["function"] != check["function"]
            with self.subTest(file=check["file"], line=check["line"], text=check["text"]):
                self.assertTrue(in_helper or CONDITION.search(statement(check)) or HIDDEN_CONDITION.search(statement(check)),
                                statement(check))

    def test_no_check_shows_a_placeholder_or_a_word_of_capabilities(self):
        self.assertEqual([check["text"] for check in self.checks()
                          if re.search(r"<[a-z.]|\(struct |cur\[\d|cap_flags \(0x", check["text"])], [])

    def test_every_comparison_is_true_of_its_values(self):
        comparisons = [term for check in self.checks() for term in (check, *check.get("conditions", []))
                       if term.get("relation") in RELATIONS and "other_names" not in term]
        self.assertGreater(len(comparisons), 500)
        for term in comparisons:
            # An unsigned value from 2^63 up is negative in JSON, and in hex in the text.
            numbers = [value["value"] for value in term["values"][:2]]
            left, right = (number % 2**64 if hex(number % 2**64) in term["text"] or "IS_ERR(" in term["text"] else number
                           for number in numbers)
            with self.subTest(term["text"]):
                self.assertTrue(RELATIONS[term["relation"]](left, right))
