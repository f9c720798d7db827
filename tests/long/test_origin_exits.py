"""Probes on error exits give the origins that return probes give, also while they are swapped."""

import json
import subprocess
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
        origins.make_common()
        before = origins.record_cases(first=refusals)
        origins.make_common("ib_uverbs", "ib_core", "rdma_ucm", "rdma_cm", "rdma_rxe")
        after = origins.record_cases(first=f"cat {origins.TRACEFS}/kprobe_events {origins.TRACEFS}/enabled_functions; {refusals}")
        self.assertGreater(after.result.stdout.count("p:verbtrace_"), 300)
        self.assertGreater(after.result.stdout.count("bpf_trampoline"), 25)
        self.assertEqual(evidence(after), evidence(before))

    def test_return_probes_under_another_recorders_hooks(self):
        origins.make_common("ib_uverbs", "ib_core")
        command = [support.BUILD / "verbtrace", "record", "-o", support.temp_dir() / "other.data", "--",
                   "sh", "-c", "echo; cat"]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
            other.stdout.readline()
            origins.make_common()
            origins.check_cases(self, origins.record_cases(), "live")

    def test_failures_during_a_swap(self):
        """The call that waits for a silent peer is in the kernel for nearly all of the time."""
        origins.make_common("rdma_ucm")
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

    def test_a_brief_command_is_remembered(self):
        """A loaded host can make any one run last too long."""
        noted = {origins.key_of_command("/bin/true"): True}
        for _ in range(5):
            support.record("/bin/true")
            if origins.SHORT_RUN.exists() and json.loads(origins.SHORT_RUN.read_text()) == noted:
                return
        self.fail("it never was")

    def test_data_path_brings_back_the_probes_that_kernel_users_spares(self):
        origins.make_common()
        for flags in (["--kernel-users"], ["--kernel-users", "--data-path"]):
            origins.check_all_removed(self)
            listing = support.record("cat", origins.TRACEFS / "enabled_functions", flags=flags).result.stdout
            self.assertEqual("rdma_get_gid_attr " in listing, "--data-path" in flags)
