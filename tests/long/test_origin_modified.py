"""Origins in a changed rxe that has no BTF, with the errors of tests/data/error_paths.c planted."""

import shutil
import unittest

import support

# In the order of take_error_path(): the errno, and how the stack starts. A function that is
# called through a pointer, has no probe and ends in a tail call leaves no trace there.
PATHS = [
    ("EINVAL", ["ignores"]),
    ("EINVAL", ["tolerates"]),
    ("EINVAL", ["excuses_one_errno"]),
    ("EINVAL", ["calls_void"]),
    ("EINVAL", ["checks_then_cleans_up"]),
    ("EINVAL", ["refuse", "fails_then_cleans_up"]),
    ("EINVAL", ["refuse_too"]),
    ("EPERM", ["refuse", "translates"]),
    ("ENOSPC", ["refuse_long", "narrows"]),
    ("EBUSY", ["refuse_pointer", "keeps_pointer"]),
    ("EINVAL", ["refuse"]),
    ("EINVAL", ["refuse", "fails_coldly"]),
]


def build_rxe(kernel):
    return support.build_changed_rxe(
        kernel, ["data/error_paths.c"], r"int rxe_cq_chk_attr\([^{]*\{\n\tint count;\n",
        "\n\tcount = take_error_path(cqe);\n\tif (count)\n\t\treturn count;\n")


class ModifiedDriver(unittest.TestCase):
    def setUp(self):
        self.maxDiff = None
        self.share = support.temp_dir()
        (self.share / "paths.scn").write_text("".join(
            f"cq{index} = create_cq cqe={1001 + index} => {errno}\n"
            for index, (errno, _) in enumerate(PATHS)))

    def check(self, result):
        calls = support.select(support.report(self.share / "verbtrace.data"), verb="create_cq")
        found = [(call["errno"], call.get("stack") or []) for call in calls]
        self.assertEqual([(errno, stack[:stack.index("take_error_path")] if stack else None)
                          for errno, stack in found], PATHS, result.stderr)
        self.assertEqual({call["origin"]["module"] for call in calls}, {"rdma_rxe"})

    def test_in_place_of_the_stock_module(self):
        for kernel in support.KERNELS:
            with self.subTest(kernel=kernel):
                self.check(support.vm("verbtrace", "record", "--", "rdmatest", "paths.scn",
                                      kernel=kernel, flags=["--module", build_rxe(kernel)],
                                      cwd=self.share))

    def test_with_probes_on_error_exits(self):
        script = """PYTHONPATH=$0 python3 -Bc 'import origins; origins.make_common("rdma_rxe")' &&
                    verbtrace record -- rdmatest paths.scn"""
        self.check(support.vm("sh", "-c", script, support.ROOT / "tests",
                              flags=["--module", build_rxe("6.12")], cwd=self.share))

    def test_loaded_during_the_run_from_a_file_that_is_then_gone(self):
        shutil.copy(build_rxe("6.12"), self.share / "other.ko")
        script = """rdma link delete rxe0 && rmmod rdma_rxe && verbtrace record -- sh -ec '
                        insmod other.ko; rm other.ko
                        rdma link add rxe0 type rxe netdev d0; rdmatest paths.scn'"""
        self.check(support.vm("sh", "-c", script, cwd=self.share))
