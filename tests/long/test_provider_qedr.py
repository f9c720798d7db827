"""qedr gives other errnos than ENOMEM when memory cannot be locked."""

import provider_checks

GUEST_OPTIONS = ["--device", "qedr"]


class Qedr(provider_checks.Cases):
    cases = "memlock-cq memlock-qp memlock-srq memlock-mr"

    def test_the_limit_is_named(self):
        for case in self.cases.split():
            with self.subTest(case):
                self.assert_fixed(case, "ulimit -l", "RLIMIT_MEMLOCK of 256 KiB")
        self.assertEqual(self.answer("memlock-srq")["errno"], "EFAULT")

    def test_the_providers_complaints_are_not_repeated_by_replays(self):
        self.assertIn("create qp: failed", self.recording.result.stderr + self.recording.result.stdout)
        self.assertNotIn("create qp: failed", self.explained.stderr + self.explained.stdout)
