"""`explain --path` on a changed rxe, on other kernels and devices, and `diff` of what it saves."""

import unittest

import support
from paths import build_shaped_rxe, marked, outline

# The size of a CQ, what the call then gives, and the tree below take_shape().
SHAPES = [
    (2, "", ["counts_down=3", " counts_down=2", "  counts_down=1", "take_error_path=0"]),
    (3, "", ["is_interrupted=0", " refuse=0", "take_error_path=0"]),
    (4, "", ["loops=0", " refuse=0*100", "take_error_path=0"]),
    (1006, "=> EINVAL", ["take_error_path=-EINVAL", " fails_then_cleans_up=-EINVAL", "  refuse=-EINVAL",
                         "  refuse_too=-EINVAL"]),
    (1004, "=> EINVAL", ["take_error_path=-EINVAL", " calls_void=-EINVAL", "  leave_junk", "   refuse=-EINVAL"]),
    (1011, "=> EINVAL", ["take_error_path=-EINVAL", " jumps=-EINVAL", "  refuse=-EINVAL"]),
    (1010, "=> EBUSY", ["take_error_path=-EBUSY", " keeps_pointer=-EBUSY", "  refuse_pointer=ERR_PTR(-EBUSY)",
                        "  complain"]),
]


def save_paths(scenario, **options):
    work = support.temp_dir()
    (work / "run.scn").write_text(scenario)
    support.vm("verbtrace", "explain", "--path", "-o", "run.data", "run.scn", cwd=work, **options)
    return work / "run.data"


def traced_calls(path):
    return [call for call in support.select(support.report(path)) if "path" in call]


class ChangedDriver(unittest.TestCase):
    def test_recursion_interrupts_loops_and_tail_calls(self):
        scenario = "".join(f"cq{size} = create_cq cqe={size} {outcome}\n" for size, outcome, _ in SHAPES)
        for kernel in (*support.KERNELS, "newest"):
            with self.subTest(kernel):
                changed = save_paths(scenario, kernel=kernel, flags=["--module", build_shaped_rxe(kernel)])
                calls = traced_calls(changed)
                self.assertEqual([[line[1:] for line in outline(call, "take_shape")[1:]] for call in calls],
                                 [tree for _, _, tree in SHAPES])
                self.assertEqual(marked(calls[3]), [("refuse", "check")])
                self.assertIn("create_cq (seq 11 and 11): rxe_cq_from_init returns 0 in the good run and -EINVAL",
                              support.verbtrace("diff", save_paths(scenario, kernel=kernel), changed, status=1).stdout)

    def test_lost_events_give_no_path(self):
        work = support.temp_dir()
        (work / "flood.scn").write_text("cq1 = create_cq cqe=5\n")
        result = support.vm("verbtrace", "explain", "--path", "flood.scn", kernel="6.1",
                            flags=["--module", build_shaped_rxe("6.1")], cwd=work, status=125)
        self.assertIn("events were lost", result.stderr)
        self.assertNotIn("take_shape", result.stdout)


class OtherGuests(unittest.TestCase):
    def test_the_driver_is_on_the_path(self):
        for kernel, flags, function in (("5.10", [], "rxe_alloc_pd"), ("6.12", ["--arch", "arm64"], "rxe_alloc_pd"),
                                        ("6.12", ["--device", "mlx5"], "mlx5_cmd_exec"),
                                        ("newest", ["--device", "mlx5"], "mlx5_cmd_exec")):
            with self.subTest(kernel=kernel, flags=flags):
                call, = traced_calls(save_paths("pd1 = alloc_pd\n", kernel=kernel, flags=flags))
                self.assertEqual(outline(call, function)[0], f"{function}=0")
