"""The stock qedr on iWARP refuses MVAPICH2's requests, and verbtrace names its check."""

import unittest

import devices
import support

GUEST_OPTIONS = ["--device", "qedr-iwarp", "--debuginfo"]


class Iwarp(unittest.TestCase):
    def test_the_device_is_the_stock_driver_on_d0(self):
        self.assertEqual(devices.identity(), ("qedr0", "qede", "Ethernet"))
        self.assertTrue(devices.is_stock("qedr"))
        self.assertRegex(support.run("ip", "-brief", "address", "show", "d0").stdout,
                         r"UP +192\.0\.2\.1/24 fe80:")

    def test_control_path(self):
        devices.run_control_path(None)

    def test_inline_failure_is_explained_by_qedrs_own_check(self):
        recording = support.record(support.RDMATEST, "qedr-iwarp-inline")
        failure, = recording.failures
        self.assertEqual((failure["device"], failure["verb"], failure["errno"], failure["injected"]),
                         ("qedr0", "create_qp", "EINVAL", False))
        self.assertEqual(failure["origin"]["module"], "qedr")
        answer, = support.select(
            support.json_lines(support.verbtrace("explain", "--json", recording.path).stdout))
        self.assertEqual(answer["check"]["function"], "qedr_check_qp_attrs")
        self.assertEqual([value["value"] for value in answer["check"]["values"]], [168, 128])
        self.assertIn("cap.max_inline_data=128", answer["fix"]["text"])
        self.assertTrue(answer["fix"]["verified"])

    def test_the_only_gid_is_a_mac_address_so_the_search_ends_in_einval(self):
        gid, = (devices.DEVICES / "qedr0/ports/1/gids").iterdir()
        self.assertEqual(gid.read_text(), "020e:1e00:0001" + ":0000" * 5 + "\n")
        devices.rdmatest("qedr-iwarp-gid")
