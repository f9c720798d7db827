"""The kernel's own users beyond the default tests: NFS, SRP, iSER, explain, inject and the I/O path."""

import json
import sys
import unittest

import support
from support import select

GUEST_OPTIONS = []

CONSUMERS = support.ROOT / "tests/consumers"
WRONG_PORT = f"{CONSUMERS} nvme_connect 192.0.2.1 4444"
BLOCKS = 500
COUNT_RUNS = "bpftool --json prog show; echo"


def steps(*actions):
    return "sh", "-c", "; ".join(f"timeout 40 {CONSUMERS} {action}" for action in actions)


def explain(*arguments):
    result = support.verbtrace("explain", "--json", *arguments)
    return support.json_lines(result.stdout), result.stderr


def setUpModule():
    support.run(*steps("plain_netdev", "nvme_target 192.0.2.1 4420"))


class KernelUsers(unittest.TestCase):
    def test_io_passes_no_probe(self):
        support.run("sysctl", "kernel.bpf_stats_enabled=1")
        self.addCleanup(support.run, CONSUMERS, "nvme_disconnect")
        run = support.record("sh", "-c", f"{CONSUMERS} nvme_connect 192.0.2.1 4420; {CONSUMERS} nvme_io 1;"
                             f"{COUNT_RUNS}; {CONSUMERS} nvme_io {BLOCKS}; {COUNT_RUNS}",
                             flags=["--kernel-users"])
        before, after = ({(it["id"], it.get("name")): it.get("run_cnt", 0) for it in json.loads(line)}
                         for line in run.result.stdout.split("\n") if line)
        risen = {key: after[key] - before.get(key, 0) for key in after}
        print(risen, file=sys.stderr)
        # Starting dd opens and maps files, which the capture's hooks see.
        self.assertFalse({key: count for key, count in risen.items() if count >= BLOCKS})
        self.assertFalse(support.report("--failed", run.path))

    def test_nfs_srp_and_iser(self):
        run = support.record(*steps(
            "nfs_server 20049", "nfs_mount 192.0.2.1 20049", "nfs_io", "srp_connect 192.0.2.1 5555",
            "iser_target 198.51.100.1 3260", "nfs_mount 192.0.2.1 20050"),
            flags=["--kernel-users", "--origin=off"], status=None)
        self.assertEqual(run.result.stdout, "over RDMA\n", run.result.stderr)
        self.assertEqual(
            {(it["consumer"], it.get("errno") or it["cause_id"], it.get("peer", {}).get("address"))
             for it in support.report("--failed", run.path) if "consumer" in it},
            {("rpcrdma", "no_listener", "192.0.2.1:20050"), ("ib_srp", "no_listener", "192.0.2.1:5555"),
             ("ib_isert", "ENODEV", None)})
        request, = select(run.calls, verb="rdma_accept")
        self.assertIn(request["object"], [it["object"] for it in select(
            run.events, "cm_event", event="RDMA_CM_EVENT_CONNECT_REQUEST")])

    def test_explain_includes_them(self):
        (failure,), _ = explain("--", CONSUMERS, "nvme_target", "198.51.100.1", 4421)
        self.assertEqual((failure["consumer"], failure["origin"]["function"], failure["cause_id"]),
                         ("nvmet_rdma", "cma_acquire_dev_by_src_ip", "no_rdma_netdev"))

    def test_explain_does_not_blame_a_command_for_the_background(self):
        # The command tells a process that it did not start when to fail, and waits for that.
        go, done = support.temp_dir() / "go", support.temp_dir() / "done"
        support.run("mkfifo", go, done)
        support.run("sh", "-c", f"(cat {go}; {WRONG_PORT}; : >{done}) >/dev/null 2>&1 &")
        found, said = explain("--", "sh", "-c", f": >{go}; cat {done}; ibv_devinfo")
        self.assertEqual(found, [])
        self.assertIn("nvme_rdma had a failure in the background", said)

    def test_inject_fails_only_the_consumer_that_is_named(self):
        self.addCleanup(support.run, CONSUMERS, "nvme_disconnect")
        rules = ["alloc_pd:error=EIO", "alloc_mr:error=ENOMEM:consumer=nvme_rdma:when=3",
                 "modify_qp:error=EPERM:consumer=nvmet_rdma:device=rxe0:if=qp_state==RTR:when=1"]
        run = support.record(*steps(*["nvme_connect 192.0.2.1 4420"] * 3), subcommand="inject",
                             flags=["--origin=off"] + [f"-e{rule}" for rule in rules])
        self.assertEqual(
            [(call["consumer"], call["verb"], call["errno"]) for call in run.failures if call["injected"]],
            [("nvme_rdma", "alloc_mr", "ENOMEM"), ("nvmet_rdma", "modify_qp", "EPERM"),
             ("nvmet_rdma", "rdma_accept", "EPERM")])
        self.assertIn("rule 'alloc_pd:error=EIO' never fired", run.result.stderr)
