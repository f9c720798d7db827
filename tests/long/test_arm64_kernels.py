"""On each of Debian's arm64 kernels, every failing call of cases.c gets x86-64's origin and check."""

import mmap
import unittest

import faults
import origins
import support
from checks import answers

GUEST_ARCH = "arm64"
GUEST_KERNELS = ["6.1", "6.12", "6.12-16k", "newest"]

# Linux 7 has moved or renamed these checks.
MOVED = ("qp-raw-unprivileged", "cq-depth", "rtr-no-grh", "rtr-gid0", "mr-memlock-small", "mr-memlock-zero", "mr-read-only")


class Cases(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.recording = origins.record_cases()
        found = support.json_lines(support.verbtrace("explain", "--all", "--json", cls.recording.path, timeout=900).stdout)
        cls.answers = dict(zip((case[0] for case in origins.CASES), found, strict=True))

    def test_origins(self):
        origins.check_cases(self, self.recording, "live" if support.HAS_MULTI_KPROBES else "replay")

    def test_checks(self):
        for name, call in self.answers.items():
            answer = answers.CASES[name]
            if name == "mr-memlock-small":
                limit = 65536 // mmap.PAGESIZE
                answer = answer._replace(numbers=(limit,), words=answer.words.replace("16", str(limit)))
            if origins.IS_7 and name in MOVED:
                answer = answers.Answer(".*", "", answer.numbers)
            with self.subTest(name):
                answers.verify_answer(self, None, answer, call, with_lines=False)

    def test_the_limit_that_is_advised_holds_whole_pages(self):
        fix = self.answers["mr-memlock-small"]["fix"]
        self.assertIn(f"at least {1024 + mmap.PAGESIZE // 1024} KiB", fix["text"])
        self.assertTrue(fix["verified"])


class Injection(unittest.TestCase):
    def inject(self, backend, status):
        return support.run(*faults.injector(["create_cq:error=EDQUOT"], backend), support.program("cases"), "cq-depth",
                           status=status)

    def test_the_module(self):
        self.assertIn("fired 1 time (back end: module)", self.inject("module", 2).stderr)

    def test_doctor_approves_the_lsm_only_where_it_works(self):
        found = support.json_lines(support.verbtrace("doctor", "--json", status=None).stdout)
        (lsm,) = support.select(found, "finding", feature="inject_lsm")
        works = support.KERNEL != "6.1"
        self.assertEqual(lsm["ok"], works, lsm)
        self.inject("lsm", 2 if works else 125)
