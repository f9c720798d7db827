"""What libmlx5 refuses or rounds, and what its queues pin. tests/guest has the quickest cases."""

import provider_checks
import support

GUEST_OPTIONS = ["--device", "mlx5"]


class Mlx5(provider_checks.Cases):
    cases = ("depths deep-inline deep-sge cq-depth srq-sge no-grh memlock-qp memlock-used new-post-api "
             "gpu beside-rss")

    def test_each_size_over_a_limit_is_named(self):
        # The max_qp_wr of 6.1 counts the smallest entries, of which a send can take four.
        receives = 32768 if support.KERNEL == "6.1" else 8192
        self.assert_fixed("depths", f"cap.max_send_wr=8192 cap.max_recv_wr={receives}", "libmlx5", "max_qp_wr")
        self.assert_fixed("srq-sge", "attr.max_sge=31", "max_srq_sge")

    def test_a_depth_that_the_provider_takes_is_not_blamed_for_being_over_the_limit(self):
        for case, fix in (("deep-inline", "cap.max_inline_data=828"), ("deep-sge", "cap.max_send_sge=30")):
            self.assert_fixed(case, fix)
            self.assertNotIn("max_recv_wr", self.answer(case)["cause"])

    def test_the_programs_numbers(self):
        answer = self.answer("cq-depth")
        self.assertEqual((answer["args"]["cqe"], answer["sent"]["cqe"]), (4194304, 8388607))
        self.assert_fixed("cq-depth", "cqe=4194303", "cqe is 4194304")
        scenario = support.verbtrace("extract", "--call", answer["seq"], self.recording.path).stdout
        self.assertIn("create_cq cqe=4194304 => EINVAL", scenario)

    def test_an_address_without_a_header(self):
        self.assert_fixed("no-grh", "is_global=1", "RoCE")

    def test_queues_count_against_the_limit_of_locked_memory(self):
        for case in ("memlock-qp", "memlock-used"):
            self.assert_fixed(case, "ulimit -l", "RLIMIT_MEMLOCK of 256 KiB")

    def test_an_operation_that_the_provider_lacks(self):
        self.assert_fixed("new-post-api", "drop IBV_QP_EX_WITH_TSO")

    def test_a_gpus_range(self):
        self.assertRegex(self.answer("gpu")["fix"]["text"], "peer-memory.*dma-buf")

    def test_an_rss_qp_hides_no_other(self):
        event = self.answer("beside-rss")
        self.assertEqual((event["kind"], event["peer"]["qp_num"]), ("qp_error", 0x4242))
        self.assertEqual(len(support.select(self.recording.events, "qp_error")), 1)

    def test_a_program_with_its_own_rdma_core_is_pointed_out(self):
        self.assertNotIn("another libibverbs", self.recording.result.stderr)
        directory = support.temp_dir()
        support.run("sh", "-c", f"cp /usr/lib/*/libibverbs.so.1 {directory}")
        recording = support.record("env", f"LD_LIBRARY_PATH={directory}", support.program("provider"),
                                   "beside-rss", flags=["--origin=off"])
        self.assertIn("another libibverbs", recording.result.stderr)
        self.assertIn("libibverbs", recording.events[0]["unhooked"])

    def test_ucx_and_libfabric_raise_no_alarm(self):
        recording = support.record("sh", "-c", "ucx_info -d && fi_info -p verbs", flags=["--origin=off"])
        self.assertEqual(recording.failures, [])
