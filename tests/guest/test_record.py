"""What `verbtrace record` stores of each call, over every route and with both kinds of hooks."""

import re
import unittest
from collections import Counter
from pathlib import Path

from support import (HAS_MULTI_KPROBES, counts, program, record, report, run, select, temp_dir,
                     verbtrace)

CASES = program("cases")
RECORDED = program("recorded")
NO_ORIGINS = ["--origin=off", "--no-driver-hooks"]

# Each failing call of cases.c: its verb, its errno, and the arguments that make it fail.
FAILING = {
    "qp-send-sge": ("create_qp", "EINVAL", {"cap.max_send_sge": 33, "qp_type": "IBV_QPT_RC"}),
    "qp-inline": ("create_qp", "EINVAL", {"cap.max_inline_data": 513, "cap.max_send_wr": 8}),
    "qp-raw-unprivileged": ("create_qp", "EPERM", {"qp_type": "IBV_QPT_RAW_PACKET"}),
    "cq-depth": ("create_cq", "EINVAL", {"cqe": 32768}),
    "mw-type": ("alloc_mw", "EINVAL", {"type": 3}),
    "rtr-no-grh": ("modify_qp", "EINVAL", {"qp_state": "IBV_QPS_RTR", "ah_attr.is_global": 0}),
    "rtr-mask": ("modify_qp", "EINVAL", {"qp_state": "IBV_QPS_RTR", "dest_qp_num": 2}),
    "rtr-silent-peer": ("modify_qp", "ETIMEDOUT", {"ah_attr.grh.dgid": "::ffff:192.0.2.77"}),
    "mr-memlock-small": ("reg_mr", "ENOMEM", {"length": 1 << 20}),
    "mr-memlock-zero": ("reg_mr", "EPERM", {"length": 1 << 20}),
    "mr-read-only": ("reg_mr", "EFAULT", {"access": ["IBV_ACCESS_LOCAL_WRITE"]}),
    "cm-port-taken": ("rdma_bind_addr", "EADDRINUSE", {"addr": "192.0.2.1:4420"}),
}


class Batch:
    """One recording of many commands, each of which is one process."""

    def __init__(self, commands, flags=()):
        script = "".join(f"{line} >&2 & echo $!; wait\n" for line in commands.values())
        self.recording = record("sh", "-c", script, flags=[*NO_ORIGINS, *flags])
        self.pids = dict(zip(commands, map(int, self.recording.result.stdout.split())))

    def calls(self, name, **keys):
        return select(self.recording.calls, pid=self.pids[name], **keys)

    def failures(self, name):
        return select(self.recording.failures, pid=self.pids[name])


def at(tree, path):
    for key in path.split("."):
        tree = tree[key]
    return tree


class Cases:
    """The checks that hold for both kinds of hooks."""

    FLAGS = []
    HOOKS = "fentry"

    @classmethod
    def setUpClass(cls):
        commands = {name: f"{CASES} {name}" for name in FAILING}
        for name in ("qp-inline", "rtr-mask", "mr-read-only"):
            commands[f"write {name}"] = f"{RECORDED} without-ioctl {CASES} {name}"
        for name in ("private-methods", "private-data", "malformed", "bad-mmap", "mr-hole", "crowds"):
            commands[name] = f"{RECORDED} {name}"
        commands["threads"] = f"{RECORDED} threads 5"
        commands["doorbell"] = f"{CASES} wc-no-receive"
        commands["missing"] = "cat /dev/infiniband/uverbs9"
        commands["lock"] = "chmod 600 /dev/infiniband/uverbs0"
        commands["denied"] = "setpriv --reuid 65534 cat /dev/infiniband/uverbs0"
        cls.addClassCleanup(run, "chmod", "666", "/dev/infiniband/uverbs0")
        cls.batch = Batch(commands, cls.FLAGS)

    def only_failure(self, name, verb, errno, args=None):
        failures = self.batch.failures(name)
        self.assertEqual([(call["verb"], call["errno"]) for call in failures], [(verb, errno)])
        for path, value in (args or {}).items():
            self.assertEqual(at(failures[0]["args"], path), value, path)
        return failures[0]

    def test_hooks(self):
        self.assertEqual(select(self.batch.recording.events, "host")[0]["hooks"], self.HOOKS)
        self.assertEqual(select(self.batch.recording.events, "lost"), [])

    def test_each_failure_is_reported_once(self):
        for name, expected in FAILING.items():
            with self.subTest(name):
                call = self.only_failure(name, *expected)
                self.assertGreater(call["duration_ns"], 0)
                self.assertEqual(call["device"], "rxe0")

    def test_plain_writes(self):
        for name in ("qp-inline", "rtr-mask", "mr-read-only"):
            with self.subTest(name):
                call = self.only_failure(f"write {name}", *FAILING[name])
                self.assertEqual(call["route"], "write")
                (create_cq,) = self.batch.calls(f"write {name}", verb="create_cq")
                self.assertEqual(create_cq["reply"]["cqe"], 63)

    def test_arguments_are_as_passed_and_replies_as_granted(self):
        call = self.batch.calls("rtr-mask", verb="create_qp")[0]
        self.assertEqual(call["args"]["cap"]["max_inline_data"], 0)
        self.assertEqual(call["reply"]["cap"]["max_inline_data"], 16)

    def test_call_site_of_a_program_that_has_exited(self):
        frame = self.batch.failures("qp-inline")[0]["call_site"][0]
        self.assertEqual((frame["function"], frame["file"]), ("qp_inline", CASES))

    def test_process_facts_are_those_at_the_call(self):
        process = self.batch.failures("mr-memlock-small")[0]["process"]
        self.assertEqual((process["euid"], process["memlock"], process["caps_effective"]),
                         (65534, 65536, "0x0"))
        self.assertEqual((process["comm"], process["exe"]), ("cases", CASES))

    def test_memory(self):
        memory = self.batch.failures("mr-read-only")[0]["memory"]
        self.assertEqual((memory["prot"], memory["backing"]), ("r--", "anonymous"))
        call = self.only_failure("mr-hole", "reg_mr", "EFAULT")
        self.assertEqual(call["memory"]["backing"], "unmapped")
        self.assertEqual(int(call["memory"]["start"], 16), int(call["args"]["addr"], 16) + 4096)

    def test_network(self):
        neighbours = self.batch.failures("rtr-silent-peer")[0]["network"]["neighbours"]
        self.assertIn("192.0.2.77", [neighbour["address"] for neighbour in neighbours])

    def test_port_holder(self):
        holder = self.batch.failures("cm-port-taken")[0]["port_holder"]
        self.assertEqual((holder["pid"], holder["state"]),
                         (self.batch.pids["cm-port-taken"], "LISTEN"))

    def test_open_and_mmap(self):
        self.assertEqual(self.only_failure("denied", "open_device", "EACCES")["device"], "rxe0")
        self.only_failure("missing", "open_device", "ENOENT")
        self.only_failure("bad-mmap", "mmap", "EINVAL", {"offset": "0x7000000"})
        self.assertEqual(len(self.batch.calls("bad-mmap", verb="close_device")), 1)

    def test_threads(self):
        calls = self.batch.calls("threads", verb="create_qp")
        self.assertEqual((len(calls), len({call["tid"] for call in calls})), (40, 8))

    def test_threads_that_share_a_seat_or_inherit_one(self):
        by_thread = Counter(call["tid"] for call in self.batch.calls("crowds", verb="query_port")
                            if call["tid"] != call["pid"])
        self.assertEqual(Counter(by_thread.values()), {2: 600})

    def test_doorbells_are_not_stored(self):
        self.assertEqual(self.batch.calls("doorbell", verb="post_send"), [])
        stored = run(program("stored_bytes"), self.batch.recording.path).stdout
        self.assertIn('"doorbells":1}', stored)

    def test_unknown_methods_are_kept(self):
        self.assertEqual(len(self.batch.calls("private-methods", verb="unknown")), 2)

    def test_malformed_requests_are_kept(self):
        self.assertEqual(len([call for call in self.batch.calls("malformed")
                              if call["errno"] and call["verb"] != "query_device"]), 9)

    def test_nothing_private_is_stored(self):
        connects = self.batch.calls("private-data", verb="rdma_connect")
        self.assertEqual([(call["args"]["private_data_len"], call["args"]["retry_count"])
                          for call in connects], [(48, 5)] * 2)
        self.assertEqual(len(self.batch.calls("private-data", verb="rdma_accept", device="rxe0")), 1)
        stored = run(program("stored_bytes"), self.batch.recording.path, text=False).stdout
        self.assertIsNone(re.search(b"TOPS|SECR|CRET", stored))
        self.assertIsNone(re.search(rb"ffff[89a-f][0-9a-f]{11}(?<!f{16})", stored))


class Fentry(Cases, unittest.TestCase):
    pass


class Kprobes(Cases, unittest.TestCase):
    FLAGS = ["--hooks", "kprobes"]
    HOOKS = "kprobes"


class Preemptible(unittest.TestCase):
    """Busy programs on a kernel that preempts BPF programs, as the newest always does."""

    PROGRAMS, ROUNDS = 8, 40
    BUSY = f"for i in $(seq {PROGRAMS}); do {program('churn')} {ROUNDS} & done"

    def setUp(self):
        model = Path("/sys/kernel/debug/sched/preempt")
        self.addCleanup(model.write_text, re.search(r"\((\w+)\)", model.read_text())[1])
        model.write_text("full")
        self.path = temp_dir() / "verbtrace.data"

    def test_no_call_is_lost(self):
        """Each rping waits inside the CM's entry, where a return probe has few slots by default."""
        script = (f"for i in $(seq 12); do rping -s -p $((7000 + i)) & waiting=\"$waiting $!\"; done; "
                  f"({self.BUSY}; {CASES} qp-inline; wait); kill $waiting; wait")
        verbtrace("record", "-o", self.path, *([] if HAS_MULTI_KPROBES else ["--origin=off"]), "--",
                  "sh", "-c", script)
        failed = report("--failed", self.path)
        self.assertEqual(select(failed, "lost"), [])
        (call,) = select(failed)
        self.assertEqual((call["verb"], call["errno"]), ("create_qp", "EINVAL"))
        if HAS_MULTI_KPROBES:
            self.assertEqual(call["origin"]["function"], "rxe_qp_chk_cap")
        calls = counts(self.path)
        for verb in "query_qp", "destroy_qp":
            self.assertEqual(calls[verb], self.PROGRAMS * self.ROUNDS)

    def test_no_fault_is_lost(self):
        result = verbtrace("inject", *NO_ORIGINS, "-o", self.path, "-e",
                           "query_qp:set=cap.max_inline_data=7", "--", "sh", "-c", f"{self.BUSY}; wait")
        self.assertIn(f"fired {self.PROGRAMS * self.ROUNDS} times", result.stderr)
        replies = re.findall(r"query_qp.* cap\.max_inline_data=(\d+)", verbtrace("report", self.path).stdout)
        self.assertEqual(replies, ["7"] * self.PROGRAMS * self.ROUNDS)


class WithoutIPv6(unittest.TestCase):
    """It runs last, since it changes the guest's network."""

    def test_no_route(self):
        run("sysctl", "net.ipv6.conf.d0.disable_ipv6=1")
        (call,) = record(CASES, "rtr-gid0", flags=NO_ORIGINS, status=1).failures
        self.assertEqual((call["verb"], call["errno"]), ("modify_qp", "ENETUNREACH"))
        self.assertEqual(call["args"]["ah_attr"]["grh"]["sgid_index"], 0)
        (netdev,) = [netdev for netdev in call["network"]["netdevs"] if netdev["name"] == "d0"]
        self.assertTrue(netdev["ipv6_disabled"])
