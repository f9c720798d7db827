"""The stock mlx4 drivers with SR-IOV on refuse every memory window."""

import unittest

import devices
import support

GUEST_OPTIONS = ["--device", "mlx4-sriov"]


class Sriov(unittest.TestCase):
    def test_the_device_is_a_physical_function(self):
        self.assertEqual(devices.identity(), ("mlx4_0", "mlx4_core", "InfiniBand"))
        self.assertEqual((devices.DEVICES / "mlx4_0/device/sriov_numvfs").read_text(), "1\n")

    def test_control_path(self):
        devices.run_control_path(devices.BY_LID)

    def test_a_region_is_not_taken_for_a_window_when_it_is_registered_anew(self):
        devices.run_scenario("""
            pd1 = alloc_pd
            mem1 = memory size=4K
            mr1 = reg_mr pd=pd1 addr=mem1 length=4K
            rereg_mr mr=mr1 flags=CHANGE_ACCESS access=LOCAL_WRITE
            """)

    def test_windows_are_refused_by_the_driver_and_not_by_the_firmware(self):
        devices.rdmatest("mlx4-sriov-alloc-mw")
        log = support.kernel_log.take()
        self.assertEqual(log.count("vhcr command:0xd slave:0 failed"), 2)
        self.assertNotIn("fw status", log)
