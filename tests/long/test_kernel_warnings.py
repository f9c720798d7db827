"""A real WARNING and a real oops, planted in a copy of rxe, are tied to the calls that raise them."""

import re
import shutil
import unittest

import support

FAULTS = r"""
	WARN_ON(cqe == 1001);
	if (WARN_ON(cqe == 1002))
		return -EDOM;
	if (cqe == 1003)
		WRITE_ONCE(*(int *)(long)cqe, 0);
"""
SCENARIO = """cq1 = create_cq cqe=1000
cq2 = create_cq cqe=1001
cq3 = create_cq cqe=1002 => EDOM
cq4 = create_cq cqe=1003
"""


def build_rxe(kernel):
    source = support.temp_dir() / "rxe"
    shutil.copytree(support.kernel_part(kernel, "source") / "drivers/infiniband/sw/rxe", source)
    text, count = re.subn(r"int rxe_cq_chk_attr\([^{]*\{\n\tint count;\n",
                          lambda start: start[0] + FAULTS, (source / "rxe_cq.c").read_text())
    assert count == 1
    (source / "rxe_cq.c").write_text(text)
    return support.build_module(kernel, source)


class KernelWarnings(unittest.TestCase):
    def check(self, kernel):
        share = support.temp_dir()
        (share / "faults.scn").write_text(SCENARIO)
        script = "sysctl kernel.panic_on_oops=0; verbtrace record --origin=off -- rdmatest faults.scn"
        support.vm("sh", "-c", script, kernel=kernel, flags=["--module", build_rxe(kernel)],
                   cwd=share, status=None)
        events = support.report(share / "verbtrace.data")
        calls = {call["args"]["cqe"]: call["seq"] for call in support.select(events, verb="create_cq")}
        passed, failed, oops = support.select(events, "finding")
        self.assertEqual((passed["seq"], failed["seq"]), (calls[1001], calls[1002]))
        self.assertIn("which succeeded", passed["cause"])
        self.assertIn("which failed with EDOM", failed["cause"])
        self.assertIn("during create_cq, which never returned: BUG: kernel NULL", oops["cause"])
        for finding in (passed, failed, oops):
            self.assertEqual(finding["function"], "rxe_cq_chk_attr")
            self.assertIn("rxe_create_cq", " ".join(finding["kernel_log"]))

    def test_on_6_1(self):
        self.check("6.1")

    def test_on_6_12(self):
        self.check("6.12")
