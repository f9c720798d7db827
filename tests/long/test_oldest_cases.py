"""Every case of tests/cases/cases.c on Linux 5.10."""

import unittest

import support

# The case, its origin, numbers of its check, its cause, and whether its fix is verified.
ANSWERS = [
    ("qp-send-sge", "rxe_qp_chk_cap", {33, 32}, "argument_limit", True),
    ("qp-inline", "rxe_qp_chk_cap", {513, 512}, "argument_limit", True),
    ("qp-raw-unprivileged", "ib_uverbs_handler_UVERBS_METHOD_QP_CREATE", {0}, "capability", True),
    ("cq-depth", "rxe_cq_chk_attr", {32768, 32767}, "argument_limit", True),
    # This rxe has no memory windows at all.
    ("mw-type", "ib_uverbs_notsupp", set(), "driver_lacks", False),
    ("rtr-no-grh", "rdma_fill_sgid_attr", {0, 1}, "no_grh", True),
    ("rtr-mask", "rxe_qp_chk_attr", {0x121181, 0x129180}, "mask_bit_missing", True),
    ("rtr-gid0", "addr6_resolve", {-101}, "no_route", True),
    ("rtr-silent-peer", "rdma_addr_find_l2_eth_by_grh", {-110}, "no_answer", False),
    ("mr-memlock-small", "ib_umem_get", {257, 16}, "memlock", True),
    ("mr-memlock-zero", "ib_umem_get", {0}, "memlock", True),
    ("mr-read-only", "ib_umem_get", {-14}, "read_only_mapping", True),
    ("cm-port-taken", "cma_check_port", {0x010200c0}, "port_taken", True),
    ("cm-silent-peer", None, set(), "no_neighbour", False),
    ("wc-wrong-qpn", "rxe_completer", {0}, "no_such_qp", False),
    ("wc-no-receive", "rxe_completer", {0}, "no_receive", False),
    ("wc-past-region", "rxe_completer", {0}, "out_of_bounds", False),
]
SCRIPT = """sysctl -q net.ipv6.conf.d0.disable_ipv6=1
verbtrace record --origin=off -- sh -c 'for name; do "$0" "$name"; done' "$@" >&2
verbtrace explain --all --json"""


class Cases(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.answers = support.json_lines(
            support.vm("sh", "-c", SCRIPT, "sh", support.program("cases"), *(row[0] for row in ANSWERS),
                       kernel="5.10", cwd=support.temp_dir()).stdout)

    def test_origins_checks_causes_and_fixes(self):
        self.assertEqual(len(self.answers), len(ANSWERS))
        for answer, (name, origin, numbers, cause, verified) in zip(self.answers, ANSWERS):
            with self.subTest(name):
                self.assertEqual((answer.get("origin") or {}).get("function"), origin)
                self.assertLessEqual(numbers, {value["value"] for value in answer.get("check", {}).get("values", [])})
                self.assertEqual((answer["cause_id"], answer["fix"]["verified"]), (cause, verified))
                self.assertNotIn("unknown name", answer["cause"])

    def test_a_later_qp_with_the_same_number_is_another_one(self):
        self.assertNotIn("connected to this one", self.answers[-3]["cause"])
