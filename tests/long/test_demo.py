"""`make demo` shows each field report's symptom and its explanation."""

import unittest

import support

EXPECTED = {
    "qedr-iwarp-inline": ["qedr0", "(168) >", "(128)", "cap.max_inline_data=128 (verified"],
    "qedr-iwarp-gid": ["qedr0", "query_gid", "EINVAL", "GID table"],
    "mlx4-sriov-alloc-mw": ["mlx4_0", "alloc_mw", "EPERM"],
    "hfi1-inline-grant": ["hfi1_0", "max_inline_data is 0, not 5"],
    "qedr-create-qp-einval": ["rxe_qp_chk_cap", "513", "verified"],
    "bond-rtr-enetunreach": ["ENETUNREACH", "link-local", "bond0", "verified"],
    "bond-retry-exceeded": ["RETRY_EXC_ERR"],
    "mlx5-bond-rtr": ["mlx5_0", "ENETUNREACH", "link-local", "bond0", "verified"],
    "mlx5-retry-exceeded": ["mlx5_0", "RETRY_EXC_ERR"],
    "mlx4-alloc-mw-eperm": ["EPERM", "injected"],
    "hfi1-inline-shortfall": ["max_inline_data", "injected"],
    "hfi1-multicast-error": ["MULTICAST_ERROR"],
    "hfi1-route-error": ["ROUTE_ERROR", "injected"],
}
DEMO = support.ROOT / "scripts/demo"


class Demo(unittest.TestCase):
    def test_field_reports(self):
        for name, words in EXPECTED.items():
            with self.subTest(name=name):
                output = support.run(DEMO, support.BUILD, name, timeout=None).stdout
                explanation = output.partition("$ verbtrace explain")[2]
                self.assertEqual([word for word in words if word not in explanation], [], output)
                self.assertTrue(support.select(support.report(support.BUILD / "demo/verbtrace.data")))

    def test_unknown_scenario_lists_the_known(self):
        self.assertIn("rc-exchange", support.run(DEMO, support.BUILD, "nope", status=125).stderr)
