"""What must hold on the mlx5 model with either link layer."""

from __future__ import annotations

import devices
import support

FLUSHED = "Work Request Flushed Error, 0xf9"


def card(case: str) -> list[str]:
    return support.run(support.program("mlx5_card"), case).stdout.splitlines()


class EitherLink:
    """A mixin for unittest.TestCase."""

    def test_the_drivers_are_the_stock_ones(self) -> None:
        self.assertTrue(devices.is_stock("mlx5_core") and devices.is_stock("mlx5_ib"))
        self.assertRegex(support.run("ibv_devinfo").stdout, r"fw_ver:\s+16\.35\.9999")

    def test_a_reliable_send_runs_out_of_retries_and_the_rest_is_flushed(self) -> None:
        self.assertEqual(card("reliable-send"), [
            "request 1: transport retry counter exceeded, 0x81", f"request 2: {FLUSHED}",
            f"request 3: {FLUSHED}", "state 6", f"request 4: {FLUSHED}", f"request 5: {FLUSHED}"])

    def test_an_unreliable_send_succeeds(self) -> None:
        self.assertEqual(card("unreliable-send"),
                         [f"request {number}: success, 0" for number in range(20)] + ["state 3"])

    def test_asynchronous_events(self) -> None:
        self.assertEqual(card("overrun"), ["CQ error"])
        self.assertEqual(card("shared-receives"), ["last WQE reached"])

    def test_devx(self) -> None:
        self.assertEqual(card("devx"), [
            "QUERY_HCA_CAP: done, status 0, syndrome 0", "log_max_qp 17",
            "ALLOC_PD: done, status 0, syndrome 0",
            "CREATE_QP in no PD: refused, status 0x5, syndrome 0xf00004"])

    def test_the_field_reports_send(self) -> None:
        devices.rdmatest("mlx5-retry-exceeded")
