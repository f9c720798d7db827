"""The stock mlx4 drivers without SR-IOV allocate the windows that they refuse with it."""

import unittest

import devices
import provider_checks
import support

GUEST_LONG_KERNELS = ["6.1"]
GUEST_OPTIONS = ["--device", "mlx4"]


class Provider(provider_checks.Cases):
    cases = "no-port"

    def test_the_programs_call_fails_and_not_the_providers_own_query(self):
        self.assertEqual([call["verb"] for call in self.recording.failures], ["modify_qp"])
        self.assert_fixed("no-port", "port_num=1", "port_num is 2")


class Mlx4(unittest.TestCase):
    def test_the_driver_is_known_by_its_id(self):
        self.assertEqual(devices.reported_driver(), ("mlx4_ib", 2))

    def test_the_device_is_the_stock_driver(self):
        self.assertEqual(devices.identity(), ("mlx4_0", "mlx4_core", "InfiniBand"))
        self.assertTrue(devices.is_stock("mlx4_core") and devices.is_stock("mlx4_ib"))

    def test_control_path(self):
        devices.run_control_path(devices.BY_LID)

    def test_the_firmware_keeps_what_the_driver_reads_back(self):
        devices.run_scenario(f"""
            pd1 = alloc_pd
            cq1 = create_cq cqe=32
            resize_cq cq=cq1 cqe=1000
            resize_cq cq=cq1 cqe=8
            srq1 = create_srq pd=pd1 attr.max_wr=16 attr.max_sge=1
            modify_srq srq=srq1 srq_attr_mask=LIMIT srq_limit=5
            query_srq srq=srq1 => srq_limit=5
            qp1 = create_qp pd=pd1 send_cq=cq1 recv_cq=cq1 qp_type=UD {devices.QUEUES}
            attach_mcast qp=qp1 gid=ff12::1 lid=0xc001
            detach_mcast qp=qp1 gid=ff12::1 lid=0xc001
            """)

    def test_inject_claims_no_effect_that_the_provider_overwrote(self):
        recording = support.record(support.program("provider"), "search-inline", subcommand="inject",
                                   flags=["--origin=off", "-e", "create_qp:set=cap.max_inline_data=0"])
        self.assertIn("has no effect on cap.max_inline_data", recording.result.stderr)
        self.assertNotIn("fired", recording.result.stderr)
        self.assertEqual([event for event in recording.events
                          if event.get("injected") or event["kind"] == "finding"], [])

    def test_windows_are_allocated(self):
        self.assertEqual(devices.rdmatest("mlx4-sriov-alloc-mw", status=1).count("it gave: ok"), 2)
