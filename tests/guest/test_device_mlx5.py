"""The stock mlx5 drivers on RoCE, under a bond."""

import unittest
from pathlib import Path

import devices
import mlx5_checks
import support

GUEST_OPTIONS = ["--device", "mlx5", "--bond"]


class Roce(mlx5_checks.EitherLink, unittest.TestCase):
    def test_control_path(self):
        self.assertEqual(devices.identity(), ("mlx5_0", "mlx5_core", "Ethernet"))
        devices.run_control_path(devices.BY_GID)

    def test_the_firmware_refuses_a_path_mtu_over_the_ports(self):
        connection = devices.CONNECTION.partition("modify_qp qp=qp1 qp_state=RTS")[0]
        text = devices.OBJECTS + connection.replace("1024", "4096").rstrip() + " => EINVAL\n"
        devices.run_scenario(text.format(queues=devices.QUEUES, address=devices.BY_GID))

    def test_without_ipv6_the_bonds_link_local_gid_fails_and_its_ipv4_gid_works(self):
        switch = Path("/proc/sys/net/ipv6/conf/bond0/disable_ipv6")
        self.addCleanup(switch.write_text, "0")
        switch.write_text("1")
        devices.rdmatest("mlx5-bond-rtr")
        text = (support.ROOT / "scenarios/mlx5-bond-rtr.scn").read_text()
        devices.run_scenario(text.replace("gid=gid(link-local)", "gid=gid(ipv4)")
                             .replace("index=gid(link-local)", "index=gid(ipv4)")
                             .replace("=> ENETUNREACH", "=> ok"))
