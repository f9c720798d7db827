"""Probes on error exits give the origins that return probes give, also while they are swapped."""

import unittest

import origins
import support

GUEST_OPTIONS = []


def evidence(recording):
    return [(call["verb"], call["errno"], (call.get("origin") or {}).get("how"), call.get("stack"))
            for call in recording.calls if call["errno"]]


@unittest.skipUnless(support.HAS_MULTI_KPROBES, "only multi-kprobes are swapped")
class Exits(unittest.TestCase):
    maxDiff = None

    def tearDown(self):
        origins.CACHE.unlink()
        origins.check_all_removed(self)

    def test_with_every_function_swapped(self):
        refusals = f'r={support.program("refusals")}; for name in $($r); do $r $name; done'
        refusals += "".join(f'; {support.program("recorded")} {name}' for name in ("malformed", "bad-mmap"))
        before = origins.record_cases(first=refusals)
        origins.make_all_hot()
        after = origins.record_cases(first=f"cat {origins.TRACEFS}/kprobe_events; {refusals}")
        self.assertGreater(after.result.stdout.count("p:verbtrace_"), 300)
        self.assertEqual(evidence(after), evidence(before))

    def test_failures_during_a_swap(self):
        """The call that waits for a silent peer is in the kernel for nearly all of the time."""
        script = f"""
            "$0" 1000000 & churn=$!
            while [ -d /proc/$churn ]; do "$1" rtr-silent-peer; done &
            while grep -q "rdma_lookup_get_uobject " {origins.TRACEFS}/enabled_functions; do
                "$1" qp-inline
            done
            kill $churn; wait; "$1" qp-inline; true"""
        path = support.temp_dir() / "verbtrace.data"
        support.verbtrace("record", "-o", path, "--", "sh", "-c", script,
                          support.program("churn"), support.program("cases"))
        found = {(call["errno"], call["origin"]["function"], call["origin"]["how"])
                 for call in support.select(support.report("--failed", path))}
        self.assertEqual(found, {("EINVAL", "rxe_qp_chk_cap", "live"),
                                 ("ETIMEDOUT", "rdma_addr_find_l2_eth_by_grh", "live")})
