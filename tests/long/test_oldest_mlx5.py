"""The stock mlx5 drivers of Linux 5.10, over the model."""

import unittest

import devices
import support

GUEST_OPTIONS = ["--device", "mlx5"]
GUEST_KERNELS = ["5.10"]


class Mlx5(unittest.TestCase):
    def test_control_path(self):
        self.assertEqual(devices.identity(), ("mlx5_0", "mlx5_core", "Ethernet"))
        devices.run_control_path(devices.BY_GID)

    def test_a_refusal_of_the_firmware_is_seen_without_the_tracepoint(self):
        scenario = devices.oversized_mtu_scenario()
        failure, = support.json_lines(support.verbtrace("explain", "--json", scenario).stdout)
        self.assertEqual(failure["firmware"],
                         {"command": "INIT2RTR_QP", "opcode": 0x503, "status": 3, "syndrome": 0xf0000c})
        self.assertEqual(failure["fix"], {"text": "path_mtu=1024, the port's active MTU", "verified": True})
