"""An arm64 guest, whose programs and kernel sign their return addresses. tests/long has more."""

import unittest

import async_cases
import faults
import support

GUEST_ARCH = "arm64"
# Of Debian's arm64 kernels only this has multi-kprobes, without which origins take replays.
GUEST_KERNELS = ["newest"]

# The case, and a pattern for its check.
CHECKS = {
    "qp-inline": r"^cap->max_inline_data \(513\) > rxe->max_inline_data \(512\)$",
    "mw-type": r"mw_type \(3\) is outside 1..2",
    "rtr-mask": r"lacks bit 0x8000 \(IB_QP_MIN_RNR_TIMER\)",
    "mr-memlock-small": r" && capable\(CAP_IPC_LOCK\) returned false",
}


def functions(call):
    return [frame.get("function") for frame in call["call_site"]]


class Checks(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.recording = support.record("sh", "-c", 'for name; do "$0" "$name"; done',
                                       support.program("cases"), *CHECKS, status=1)

    def test_each_failure_has_its_check_and_a_verified_fix(self):
        answers = support.json_lines(support.verbtrace("explain", "--all", "--json", self.recording.path).stdout)
        self.assertEqual(len(answers), len(CHECKS))
        for answer, (name, words) in zip(answers, CHECKS.items()):
            with self.subTest(name):
                self.assertRegex(answer.get("check", {}).get("text", str(answer)), words)
                self.assertTrue(answer["fix"]["verified"])

    def test_both_stacks_are_unwound(self):
        call = self.recording.failures[0]
        self.assertEqual(functions(call)[0], "qp_inline")
        self.assertIn("__libc_start_main", functions(call))
        self.assertEqual((call["stack"][0], call["stack"][-1]), ("rxe_qp_chk_cap", "ib_uverbs_ioctl"))


class Libraries(unittest.TestCase):
    def test_errno_is_read_and_return_probes_do_not_hide_the_caller(self):
        recording = async_cases.record("lib-no-support lib-kernel", "--library", "--no-driver-hooks")
        refusal, from_kernel = recording.failures
        self.assertEqual((refusal["verb"], refusal["errno"]), ("alloc_dm", "EOPNOTSUPP"))
        self.assertIn("main", functions(from_kernel))


class Injection(unittest.TestCase):
    def test_the_module_builds_and_injects(self):
        recording = faults.inject(["create_cq:error=EDQUOT"], support.program("cases"), "cq-depth",
                                  backend="module", status=2)
        self.assertEqual([call["errno"] for call in recording.failures], ["EDQUOT"])
