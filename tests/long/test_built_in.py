"""A kernel tree with RDMA built in, as for a bisection. The first run compiles it."""

import unittest

import support

# The case, its origin with the module that it would be in, words of its check, and its cause.
ANSWERS = [
    ("qp-inline", "rxe_qp_chk_init", None, "max_inline_data (513) >", "argument_limit"),
    ("mr-read-only", "ib_umem_get", None, "pin_user_pages_fast", "read_only_mapping"),
    ("rtr-silent-peer", "rdma_addr_find_l2_eth_by_grh", "ib_core", "-110", "no_answer"),
    ("cm-port-taken", "cma_check_port", "rdma_cm", "==", "port_taken"),
]
SCRIPT = """verbtrace record -- sh -c 'for name; do "$0" "$name"; done' "$@" >&2
verbtrace explain --all --json"""


class BuiltIn(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        tree = support.run(support.ROOT / "tests/long/built-in-kernel", timeout=None).stdout.strip()
        result = support.vm("sh", "-c", SCRIPT, "sh", support.program("cases"), *(row[0] for row in ANSWERS),
                            kernel=tree, cwd=support.temp_dir())
        cls.answers = support.json_lines(result.stdout)

    def test_origins_checks_and_causes(self):
        self.assertEqual(len(self.answers), len(ANSWERS))
        for answer, (name, function, module, check, cause) in zip(self.answers, ANSWERS):
            with self.subTest(name):
                origin = answer["origin"]
                self.assertEqual((origin["function"], origin["module"], origin.get("built_in_as"), origin["how"]),
                                 (function, "vmlinux", module, "live"))
                self.assertIn(check, answer["check"]["text"])
                self.assertEqual(answer["cause_id"], cause)
