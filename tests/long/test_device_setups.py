"""The stock drivers under rdma-core's own tests, and patched ones in their place."""

import re
import shutil
import unittest

import support
from support import vm


def patched(kernel, directory, file, before, after):
    source = support.temp_dir() / "driver"
    shutil.copytree(support.kernel_part(kernel, "source") / directory, source)
    text = (source / file).read_text()
    assert text.count(before) == 1
    (source / file).write_text(text.replace(before, after))
    return support.build_module(kernel, source)


class MemoryWindows(unittest.TestCase):
    def run_suite(self, device):
        return vm("/usr/bin/python3", support.rdma_core_suite() / "run_tests.py",
                  "tests.test_mr.MWTest", flags=["--device", device], status=None).stderr

    def test_six_tests_cannot_allocate_a_window_with_sriov(self):
        said = self.run_suite("mlx4-sriov")
        self.assertRegex(said, r"Ran 7 tests.*\s+FAILED \(errors=6\)")
        self.assertEqual(len(re.findall(r"Failed to allocate MW\. Errno: 1,", said)), 6)

    def test_all_can_without_it(self):
        """They go on to wait for a completion, which the model never gives."""
        said = self.run_suite("mlx4")
        self.assertIn("Ran 7 tests", said)
        self.assertNotIn("Failed to allocate MW", said)


class PatchedDrivers(unittest.TestCase):
    def test_a_qedr_with_a_looser_check_accepts_168_bytes(self):
        module = patched("6.12", "drivers/infiniband/hw/qedr", "verbs.c",
                         "max_inline_data > qattr->max_inline", "max_inline_data > 168")
        result = vm("rdmatest", "qedr-iwarp-inline", status=1,
                    flags=["--device", "qedr-iwarp", "--module", module])
        self.assertIn("it gave: ok", result.stdout)

    def test_an_mlx4_core_that_spares_the_physical_function_allocates_windows(self):
        module = patched("6.1", "drivers/net/ethernet/mellanox/mlx4", "resource_tracker.c",
                         "for VFs. */\n\tif (", "for VFs. */\n\tif (slave != dev->caps.function && ")
        result = vm("rdmatest", "mlx4-sriov-alloc-mw", status=1, kernel="6.1",
                    flags=["--device", "mlx4-sriov", "--module", module])
        self.assertEqual(result.stdout.count("it gave: ok"), 2)

    def test_a_module_that_the_model_displaces_is_refused(self):
        module, = support.kernel_part("6.1", "image").rglob("qede.ko")
        result = vm("true", kernel="6.1", flags=["--device", "qedr", "--module", module], status=125)
        self.assertIn("qed_model stands in for qede", result.stderr)
