"""The ten kinds of failure in tests/cases/reported.c each get their report's cause."""

import unittest

import support

GUEST_OPTIONS = []

REPORTED = support.program("reported")
CAUSES = [
    r"pd\d+ is still used by mr\d+$",
    r"cq\d+ is still used by qp\d+$",
    r"access lacks IBV_ACCESS_LOCAL_WRITE",
    r"comp_vector is \d+, and must be below",
    r"private_data_len is 80, .* is 56$",
    r"max_rd_atomic is 255, over the limit of 128",
    r"rdma_destroy_id waits for a CM event that was never acknowledged",
    r"The peer had posted no receive: .*rnr_retry=0",
]


class Reported(unittest.TestCase):
    def test_each_call_that_fails_or_hangs(self):
        script = f"for name in $({REPORTED} | grep -v armed); do {REPORTED} $name; done"
        answers = support.json_lines(support.verbtrace("explain", "--all", "--json", "--", "sh", "-c", script).stdout)
        for cause in CAUSES:
            self.assertRegex("\n".join(answer["cause"] for answer in answers), f"(?m)^{cause}")

    def test_a_missed_event_is_told_from_an_idle_wait(self):
        script = f"{REPORTED} armed-late & {REPORTED} never-armed & timeout 7 {support.program('waiting')} idle; wait"
        findings = support.select(support.record("sh", "-c", script, flags=["--origin=off"]).events, "finding")
        self.assertCountEqual([finding["cause"].split(": ")[1].split(",")[0] for finding in findings],
                              ["the CQ was armed only afterwards", "the CQ is not armed"])
