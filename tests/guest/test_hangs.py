"""What hung programs are found to be waiting for, when they are killed and while they run."""

import signal
import subprocess
import unittest

import support
from support import select

WAITING = support.program("waiting")
# The cause, and the verb or the opcode that is stuck.
HANGS = {
    "cq-event": ("unacknowledged_event", "destroy_cq"),
    "async-event": ("unacknowledged_event", "destroy_srq"),
    "cm-event": ("unacknowledged_event", "rdma_destroy_id"),
    "no-receive": ("no_receive", "IBV_WR_SEND"),
    "no-timeout": ("peer_gone", "IBV_WR_RDMA_WRITE"),
    "peer-in-init": ("peer_not_ready", "IBV_WR_RDMA_WRITE"),
    "no-reads": ("no_initiator_resources", "IBV_WR_RDMA_READ"),
}
# 6.1 does not wait for a userfaultfd while it pins memory.
if support.KERNEL != "6.1":
    HANGS["in-kernel"] = ("stuck_in_kernel", "reg_mr")


def gist(finding):
    return finding["cause_id"], finding.get("verb") or finding["work_request"]["opcode"]


def await_waiting(process, count=1):
    for _ in range(count):
        while (line := process.stdout.readline()) != "waiting\n":
            assert line, "the program ended"


class Hangs(unittest.TestCase):
    def start(self, *command):
        process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL,
                                   text=True, start_new_session=True)
        self.addCleanup(process.communicate)
        self.addCleanup(support.run, "kill", "-KILL", "--", -process.pid, status=None)
        return process

    def test_each_kind_when_the_whole_job_is_interrupted(self):
        path = support.temp_dir() / "hangs.data"
        script = "".join(f"{WAITING} {name} & " for name in [*HANGS, "idle"]) + "wait"
        job = self.start(support.VERBTRACE, "record", "--origin=off", "-o", path, "sh", "-c", script)
        await_waiting(job, len(HANGS) + 1)
        # A recording that is still being written has the hangs too.
        for _ in range(120):
            if len(select(support.report("--failed", path), "finding")) >= len(HANGS):
                break
            support.run("sleep", 1)
        support.run("kill", "-TERM", "--", -job.pid)
        self.assertEqual(job.wait(), 128 + signal.SIGTERM)
        found = {gist(hang): hang for hang in select(support.report("--failed", path), "finding")}
        self.assertCountEqual(found, HANGS.values())
        self.assertIn("ibv_ack_cq_events", found[HANGS["cq-event"]]["fix"]["text"])
        self.assertEqual(found[HANGS["cq-event"]]["call_site"][0]["function"], "destroy_cq")
        if "in-kernel" in HANGS:
            self.assertIn("ib_umem_get", found[HANGS["in-kernel"]]["stack"])

    def test_while_it_runs(self):
        process = self.start(WAITING, "no-timeout")
        await_waiting(process)
        (hang,) = support.json_lines(support.verbtrace("explain", "--json", "-p", process.pid).stdout)
        self.assertEqual(gist(hang), HANGS["no-timeout"])
        self.assertIn("With timeout=0 the QP waits for ever", hang["cause"])
        self.assertIsNone(process.poll())

    def test_a_crash_without_a_cause(self):
        recording = support.record("sh", "-c", f"{WAITING} crash; exit 4", flags=["--origin=off"],
                                   status=4)
        self.assertRegex(recording.result.stderr, r"sh \(pid \d+\) exited with status 4, after "
                         r"waiting \(pid \d+\) was killed by SIGSEGV at address 0x10\. The cause is unk")
