"""`verbtrace sweep` finds what was planted in a program, and nothing in a correct one."""

import unittest

import support
from faults import sweep

GUEST_LONG_KERNELS = ["6.1"]
CARELESS = support.program("careless")


class Sweep(unittest.TestCase):
    def test_finds_the_planted_mistakes(self):
        trials = sweep("--timeout=8s", "--", CARELESS, status=1)
        self.assertEqual([(trial["verb"], trial["outcome"]) for trial in trials],
                         [("get_context", "handled"), ("alloc_pd", "crash"), ("create_cq", "hang"),
                          ("create_qp", "leak"), ("modify_qp", "ignored"),
                          ("query_qp", "kernel_warning"), ("reg_mr", "recovered")])
        self.assertIn("1 PD", trials[3]["detail"])
        support.run("sh", "-c", trials[1]["command"].replace("inject", "inject --origin=off", 1),
                    cwd=support.temp_dir(), status=139)

    def test_finds_nothing_in_a_correct_program(self):
        trials = sweep("--timeout=120s", "--", CARELESS, "correct")
        self.assertLessEqual({"alloc_pd", "create_qp", "rdma_create_event_channel", "rdma_bind_addr"},
                             {trial["verb"] for trial in trials if trial["outcome"] == "handled"})
        self.assertEqual([trial for trial in trials if trial["outcome"] == "not_reached"], [])
