"""The stock mlx5 drivers on InfiniBand, with firmware that refuses two commands."""

import unittest

import devices
import mlx5_checks
import support

GUEST_LONG_KERNELS = ["6.1"]
GUEST_OPTIONS = ["--device", "mlx5-ib", "--firmware-error", "ALLOC_XRCD:0xf:0x4bb88f",
                 "--firmware-error", "INIT2INIT_QP:0x6:0x1"]


class InfiniBand(mlx5_checks.EitherLink, unittest.TestCase):
    def test_control_path(self):
        self.assertEqual(devices.identity(), ("mlx5_0", "mlx5_core", "InfiniBand"))
        devices.run_control_path(devices.BY_LID)

    def test_the_chosen_commands_are_refused_though_the_driver_has_xrcds_of_its_own(self):
        devices.run_scenario(devices.OBJECTS.format(queues=devices.QUEUES) + """
            modify_qp qp=qp1 attr_mask=STATE|ACCESS_FLAGS qp_state=INIT => EBUSY
            open_xrcd fd=-1 oflags=0x40 => EAGAIN""")

    def test_without_the_tracepoint_a_refusal_is_read_from_the_calls_own_log_line(self):
        scenario = support.temp_dir() / "xrcd.scn"
        scenario.write_text("open_xrcd fd=-1 oflags=0x40 => EAGAIN\n")
        failure, = support.record(
            "sh", "-c", f"echo 'mlx5_core: not of the call' >/dev/kmsg; {support.RDMATEST} {scenario}",
            flags=["--origin=off", "--no-driver-hooks"]).failures
        line, = failure["kernel_log"]
        self.assertIn("ALLOC_XRCD(0x80e) op_mod(0x0) failed", line)
        self.assertEqual(failure["firmware"], {"command": "ALLOC_XRCD", "opcode": 0x80e,
                                               "status": 0xf, "syndrome": 0x4bb88f})

    def test_the_drivers_can_be_reloaded(self):
        devices.reload("mlx5_core", "mlx5_ib")
        devices.run_control_path(devices.BY_LID)
