"""The stock qedr on RoCE, under a bond, accepts what it refuses on iWARP."""

import unittest

import devices
import support

GUEST_LONG_KERNELS = ["6.1"]
GUEST_OPTIONS = ["--device", "qedr", "--bond"]


class Roce(unittest.TestCase):
    def test_the_driver_is_known_by_its_id(self):
        self.assertEqual(devices.reported_driver(), ("qedr", 11))

    def test_the_device_is_the_stock_driver(self):
        self.assertEqual(devices.identity(), ("qedr0", "qede", "Ethernet"))
        self.assertTrue(devices.is_stock("qedr"))

    def test_control_path(self):
        devices.run_control_path(devices.BY_GID)

    def test_168_inline_bytes_are_accepted(self):
        self.assertRegex(devices.rdmatest("qedr-iwarp-inline", status=1), r"=168 => EINVAL\s+it gave: ok")

    def test_the_search_for_an_ipv4_gid_finds_the_bonds(self):
        devices.run_scenario("query_gid port_num=1 index=gid(ipv4)\n")
        self.assertRegex(support.run("ibv_devinfo", "-v").stdout, r"::ffff:192\.0\.2\.1, RoCE v2")
        names = (devices.DEVICES / "qedr0/ports/1/gid_attrs/ndevs").glob("[23]")
        self.assertEqual([name.read_text() for name in names], ["bond0\n"] * 2)

    def test_the_port_follows_the_netdev_and_the_driver_can_be_reloaded(self):
        support.run("ip", "link", "set", "d0", "down")
        self.assertIn("state DOWN", support.run("rdma", "link").stdout)
        support.run("ip", "link", "set", "d0", "up")
        devices.reload("qedr")
        self.assertEqual(devices.identity(), ("qedr0", "qede", "Ethernet"))
