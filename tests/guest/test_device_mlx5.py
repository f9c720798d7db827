"""The stock mlx5 drivers on RoCE, under a bond."""

import unittest
from pathlib import Path

import devices
import mlx5_checks
import provider_checks
import support

GUEST_OPTIONS = ["--device", "mlx5", "--bond"]
GUEST_LONG_KERNELS = ["6.1"]


class Provider(provider_checks.Cases):
    cases = "inline search-inline silent-exit silent-exit-ex"

    def test_a_refusal_has_its_library_its_limit_and_a_fix(self):
        self.assertEqual([call["comm"] for call in self.recording.failures], ["inline"])
        self.assertEqual(self.answer("inline")["origin"]["module"], "libmlx5")
        self.assertIn("main", [frame.get("function") for frame in self.answer("inline")["call_site"]])
        self.assert_fixed("inline", "cap.max_inline_data=828", "is 2000")

    def test_sizes_are_the_programs(self):
        call = support.select(self.recording.events, verb="create_cq")[0]
        self.assertEqual((call["args"]["cqe"], call["sent"]["cqe"]), (32, 63))

    def test_an_error_completion_is_seen_in_a_program_that_exits_at_once(self):
        for case in ("silent-exit", "silent-exit-ex"):
            event, = support.select(self.recording.events, "completion", comm=case, failed=True)
            self.assertEqual((event["status"], event["vendor_err"], event["peer"]["qp_num"]),
                             ("IBV_WC_RETRY_EXC_ERR", 0x81, 0x4242))


class Roce(mlx5_checks.EitherLink, unittest.TestCase):
    def test_control_path(self):
        self.assertEqual(devices.identity(), ("mlx5_0", "mlx5_core", "Ethernet"))
        devices.run_control_path(devices.BY_GID)

    def test_the_firmware_refuses_a_path_mtu_over_the_ports(self):
        scenario = devices.oversized_mtu_scenario()
        failure, = support.json_lines(support.verbtrace("explain", "--json", scenario).stdout)
        self.assertEqual(failure["firmware"], {"command": "INIT2RTR_QP", "opcode": 0x503,
                                               "status": 3, "syndrome": 0xf0000c})
        self.assertEqual((failure["firmware_version"], failure["cause_id"], failure.get("check")),
                         ("16.35.9999", "firmware_refusal", None))
        self.assertEqual(failure["fix"],
                         {"text": "path_mtu=1024, the port's active MTU", "verified": True})

    def test_devx_qps_are_followed_and_paired(self):
        made = support.record(support.program("mlx5_card"), "devx-pair", flags=["--origin=off"])
        first, second = map(int, made.result.stdout.split()[:2])
        self.assertEqual(support.select(made.calls, verb="unknown"), [])
        create, = support.select(made.calls, verb="mlx5dv_devx_obj_create", object="qp1")
        self.assertEqual(create["reply"]["qp_num"], first)
        _, rtr, rts, _ = (call["args"] for call in
                          support.select(made.calls, verb="mlx5dv_devx_obj_modify", object="qp1"))
        self.assertEqual((rtr["qp_state"], rtr["dest_qp_num"], rtr["ah_attr"]["grh"]["dgid"]),
                         ("IBV_QPS_RTR", second, "::ffff:192.0.2.1"))
        self.assertEqual((rts["timeout"], rts["retry_cnt"], rts["max_rd_atomic"]), (14, 7, 4))
        self.assertEqual([(call["errno"], call.get("firmware", {}).get("status"))
                          for call in made.failures], [("EINVAL", None), ("EREMOTEIO", 0x10)])
        finding, = support.select(made.events, "finding")
        self.assertIn("psn", finding["cause_id"])
        self.assertNotIn("secret", support.run(support.program("stored_bytes"), made.path).stdout)

    def test_without_ipv6_the_bonds_link_local_gid_fails_and_its_ipv4_gid_works(self):
        switch = Path("/proc/sys/net/ipv6/conf/bond0/disable_ipv6")
        self.addCleanup(switch.write_text, "0")
        switch.write_text("1")
        answer, = devices.explain("mlx5-bond-rtr")
        self.assertEqual((answer["errno"], answer["origin"]["module"]), ("ENETUNREACH", "ib_core"))
        self.assertRegex(answer["cause"], "link-local.*bond0.*IPv6")
        self.assertTrue(answer["fix"]["verified"])
