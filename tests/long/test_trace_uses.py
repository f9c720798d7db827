"""promtool accepts the metrics of `trace`, and --slower finds the one slow call."""

import re
import unittest

import support
from support import select

CASES, TRACED = support.program("cases"), support.program("traced")
ODD_DEVICE = 'a"b\\c'


class Trace(unittest.TestCase):
    def test_promtool_accepts_the_metrics(self):
        shared = support.temp_dir()
        support.run(support.ROOT / "scripts/packages", "unpack", "metrics", shared, timeout=None)
        support.vm("sh", "-c", f"rdma dev set rxe0 name '{ODD_DEVICE}'; umask 077; verbtrace trace --metrics m.prom "
                   f"sh -c '{CASES} qp-inline; {CASES} wc-no-receive; :'", cwd=shared)
        text = (shared / "m.prom").read_text()
        support.run(shared / "usr/bin/promtool", "check", "metrics", input=text)
        self.assertEqual((shared / "m.prom").stat().st_mode & 0o777, 0o644)
        self.assertEqual(re.findall(r"(?m)^verbtrace_(?:failures|error_events|lost)_total(.*)", text), [
            r'{verb="create_qp",device="a\"b\\c",errno="EINVAL"} 1',
            r'{kind="completion",device="a\"b\\c",status="IBV_WC_RNR_RETRY_EXC_ERR"} 1', " 0"])

    def test_slower_finds_the_one_registration(self):
        result = support.vm("verbtrace", "trace", "--json", "--origin=off", "--slower", "2s", TRACED, "slow")
        (call,) = select(support.json_lines(result.stdout))
        self.assertEqual((call["verb"], call["args"]["pd"], call["args"]["length"]), ("reg_mr", "pd1", 8192))
