"""`sweep --inside` and `alloc=` on stock rxe. tests/long/test_planted_faults.py has the faulty drivers."""

import unittest

import support
from faults import inject

GUEST_LONG_KERNELS = ["6.1"]
VERBS = support.program("control_verbs")


def is_known_fault(trial):
    """Those of 6.1, which scenarios/rxe-create-cq-leak.scn describes."""
    return support.KERNEL == "6.1" and (trial["function"] == "__rxe_add_to_pool" or
                                        (trial["verb"], trial["function"]) == ("create_cq", "rxe_create_mmap_info"))


class Inside(unittest.TestCase):
    def test_stock_rxe_handles_each_failure_and_a_rule_repeats_one(self):
        work = support.temp_dir()
        result = support.verbtrace("sweep", "--inside", "--json", "--timeout=120s", "--", VERBS, "qp", cwd=work,
                                   status=None)
        printed = result.stdout
        self.assertEqual((work / "verbtrace.sweep").read_text(), printed)
        trials = support.json_lines(printed)
        self.assertEqual({trial["outcome"] for trial in trials if not is_known_fault(trial)}, {"handled", "tolerated"})
        self.assertEqual(result.returncode, any(trial["finding"] for trial in trials), result.stderr)
        # vmalloc's own allocations are no trials, so there is one for each of the three queues.
        queues = [trial for trial in trials if trial["allocator"] == "vmalloc_user"]
        self.assertEqual([(trial["verb"], trial["function"], trial["module"], trial["errno"]) for trial in queues],
                         [(verb, "rxe_queue_init", "rdma_rxe", "ENOMEM")
                          for verb in ("create_cq", "create_qp", "create_qp")])
        self.assertNotIn("vmalloc", " ".join(frame for trial in trials for frame in trial["stack"]))
        self.assertIn("__xa_alloc_cyclic", [trial["allocator"] for trial in trials])

        recording = inject([queues[-1]["rule"]], VERBS, "qp")
        [failure] = recording.failures
        self.assertEqual((failure["verb"], failure["errno"], failure["injected"]), ("create_qp", "ENOMEM", True))
        self.assertEqual(failure["failed_step"]["stack"], queues[-1]["stack"])
        self.assertIn("failed: vmalloc_user in rxe_queue_init", recording.result.stderr)

    def test_outside_a_guest_it_asks_first(self):
        scenario = support.temp_dir() / "fault.scn"
        scenario.write_text("fault alloc_pd:alloc=1\npd1 = alloc_pd => ENOMEM\n")
        outside = ["env", "-u", "VERBTRACE_VM", support.VERBTRACE]
        replay = ["replay", "--allow-faults", scenario]
        for arguments in ["sweep", "--inside", "--", "true"], ["inject", "-e", "alloc_pd:alloc=1", "--", "true"], replay:
            with self.subTest(arguments[0]):
                self.assertIn("--may-crash", support.run(*outside, *arguments, cwd=scenario.parent, status=125).stderr)
        self.assertIn("fired 1 time", support.run(*outside, *replay, "--may-crash").stderr)
