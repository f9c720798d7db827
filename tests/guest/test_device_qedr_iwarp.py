"""The stock qedr on iWARP refuses MVAPICH2's requests, and verbtrace names its check."""

import unittest

import devices
import support

GUEST_LONG_KERNELS = ["6.1"]
GUEST_OPTIONS = ["--device", "qedr-iwarp", "--debuginfo"]


class Iwarp(unittest.TestCase):
    def test_the_device_is_the_stock_driver_on_d0(self):
        self.assertEqual(devices.identity(), ("qedr0", "qede", "Ethernet"))
        self.assertTrue(devices.is_stock("qedr"))
        self.assertRegex(support.run("ip", "-brief", "address", "show", "d0").stdout,
                         r"UP +192\.0\.2\.1/24 fe80:")

    def test_control_path(self):
        devices.run_control_path(None)

    def test_inline_data_and_an_address_vector_are_refused_by_qedrs_own_checks(self):
        address, inline = devices.explain("qedr-iwarp-inline", f"""
            qp2 = create_qp pd=pd1 send_cq=cq1 recv_cq=cq1 qp_type=RC {devices.QUEUES}
            modify_qp qp=qp2 qp_state=INIT port_num=1 attr_mask=STATE|PKEY_INDEX|PORT|ACCESS_FLAGS
            modify_qp qp=qp2 qp_state=RTR path_mtu=1024 ah_attr.port_num=1 attr_mask=STATE|AV|PATH_MTU => EINVAL
            """)
        self.assertEqual((inline["origin"]["module"], inline["check"]["function"]), ("qedr", "qedr_check_qp_attrs"))
        self.assertEqual(inline["cause"],
                         "cap.max_inline_data is 168, over the limit of 128 (qattr->max_inline) on qedr0")
        self.assertEqual(inline["fix"], {"text": "cap.max_inline_data=128", "verified": True})
        self.assertRegex(address["check"]["text"], "the port is iWARP$")
        self.assertEqual(address["cause_id"], "iwarp_without_cm")

    def test_the_only_gid_is_a_mac_address_so_the_search_ends_in_einval(self):
        gid, = (devices.DEVICES / "qedr0/ports/1/gids").iterdir()
        self.assertEqual(gid.read_text(), "020e:1e00:0001" + ":0000" * 5 + "\n")
        devices.rdmatest("qedr-iwarp-gid")
