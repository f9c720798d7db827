"""The stock mlx4 drivers with SR-IOV on refuse every memory window."""

import unittest
from pathlib import Path

import devices

GUEST_LONG_KERNELS = ["6.1"]
GUEST_OPTIONS = ["--device", "mlx4-sriov", "--debuginfo"]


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

    def test_the_drivers_refusal_of_windows_is_told_from_the_firmwares_of_a_cq(self):
        refused = Path("/sys/module/mlx4_model/parameters/refused_opcode")
        self.addCleanup(refused.write_text, "0")
        refused.write_text("0x16")
        window, cq, _ = devices.explain("mlx4-sriov-alloc-mw", "cq1 = create_cq cqe=32 => EPERM")
        self.assertEqual((window["origin"]["function"], window["origin"]["inferred_through"]),
                         ("mlx4_SW2HW_MPT_wrapper", "mlx4_master_process_vhcr"))
        self.assertEqual((window["check"]["function"], window["cause_id"], window["certainty"]),
                         ("mlx4_SW2HW_MPT_wrapper", "sriov", "inferred"))
        self.assertRegex(window["check"]["file"], "mlx4/resource_tracker.c$")
        self.assertNotIn("firmware", window)
        self.assertEqual((cq["firmware"]["command"], cq["firmware"]["status"]), ("SW2HW_CQ", 2))
        self.assertNotIn("SR-IOV", cq["cause"])
