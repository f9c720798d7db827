"""What inject and sweep refuse while reading their arguments, before they touch the kernel."""

import unittest

import support


class Usage(unittest.TestCase):
    def test_is_refused_with_the_reason_and_the_command_never_starts(self):
        cases = [
            (["inject"], "rules with -e"),
            (["inject", "-e", "aloc_mw:error=EPERM"], "did you mean 'alloc_mw'"),
            (["inject", "-e", "alloc_mw:error=EPERM", "-e", "alloc_pd:when=1"], "no action"),
            (["inject", "--backend=kprobe", "-e", "alloc_mw"], "unknown back end"),
            (["inject", "--backend=lsm", "-e", "create_cq:delay=1s"], "only the module can delay"),
            (["inject", "--backend=module", "-e", "rdma_listen:error=EIO"], "no driver operation"),
            (["inject", "--backend=lsm", "-e", "create_cq:alloc=1"], "only the module can fail an allocation"),
            (["sweep", "--inside", "--error=EIO"], "neither --error"),
            (["sweep", "--inside", "--from=0"], "no trial's number"),
            (["sweep", "--from=2"], "need --inside"),
            (["sweep", "--error=ENOMEN"], "ENOMEM"),
            (["sweep", "--timeout=soon"], "no timeout"),
            (["sweep", "--depth=0"], "no depth"),
        ]
        for arguments, reason in cases:
            with self.subTest(arguments):
                result = support.verbtrace(*arguments, "--", "echo", "started", status=125)
                self.assertEqual(result.stdout, "")
                self.assertIn(reason, result.stderr)
