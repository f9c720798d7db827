"""`trace` prints what `report` would, while it happens, and its filters lose no failure."""

import signal
import subprocess
import unittest
from pathlib import Path

import support
from support import select

GUEST_LONG_KERNELS = ["6.1"]
CASES, TRACED = support.program("cases"), support.program("traced")
CGROUP = Path("/sys/fs/cgroup/traced")


class Trace(unittest.TestCase):
    def start(self, *command):
        process = subprocess.Popen([str(word) for word in command], text=True, stdin=subprocess.PIPE,
                                   stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        self.addCleanup(process.communicate)
        self.addCleanup(process.kill)
        return process

    def attach(self, *options):
        tracer = self.start(support.VERBTRACE, "trace", "--origin=off", *options)
        self.assertTrue(any("Ctrl-C stops" in line for line in tracer.stderr))
        return tracer

    def test_calls_are_those_of_the_report(self):
        path = support.temp_dir() / "traced.data"
        origins = [] if support.HAS_MULTI_KPROBES else ["--origin=off"]
        result = support.verbtrace("trace", "--json", *origins, "-o", path, "sh", "-c",
                                   f"{CASES} qp-inline; {CASES} wc-no-receive; exit 3", status=3)
        self.assertIn("create_qp EINVAL\n", result.stderr)
        live, saved = support.json_lines(result.stdout), support.report(path)
        for call in select(live):
            self.assertAlmostEqual(call.pop("realtime_ns") - call["time_ns"],
                                   live[0]["start_realtime_ns"], delta=10**9)
        self.assertEqual(select(live), select(saved))
        self.assertEqual([each["status"] for each in select(live, "completion", failed=True)],
                         ["IBV_WC_RNR_RETRY_EXC_ERR"])
        if not origins:
            self.assertEqual(select(live, errno="EINVAL")[0]["origin"]["function"], "rxe_qp_chk_cap")

    def test_blocked_threads_of_running_processes_and_their_children(self):
        jobs = [self.start(TRACED, "blocks"), self.start("sh", "-c", f"({TRACED} blocks; :); :")]
        stranger = self.start(TRACED, "blocks")
        pids = [int(job.stdout.readline()) for job in (*jobs, stranger)]
        tracer = self.attach("-p", f"{jobs[0].pid},{jobs[1].pid}", "-e", "rdma_get_cm_event")
        print(file=stranger.stdin, flush=True)
        for job, pid in zip(jobs, pids):
            print(file=job.stdin, flush=True)
            lines = iter(tracer.stdout.readline, "")
            self.assertRegex(next(line for line in lines if "=> EINTR" not in line),
                             rf"^\d\d:\d\d:\d\d\.\d{{6}} traced\[{pid}/\d+\] - rdma_get_cm_event <unfinished>\n")
            # The trace goes on until the last of them has ended.
            job.communicate()
        self.assertEqual(tracer.wait(), 0)

    def test_failures_among_successes_that_the_kernel_drops(self):
        (CGROUP / "inner").mkdir(parents=True)
        tracer = self.attach("-a", "--failed", "--json", "-d", "rxe0", "--cgroup", CGROUP)
        support.run(CASES, "qp-inline", status=1)
        support.run("sh", "-c", f"echo $$ >{CGROUP}/inner/cgroup.procs; exec {TRACED} busy", status=1)
        tracer.send_signal(signal.SIGINT)
        completion, modify, window = support.json_lines(tracer.stdout.read())
        self.assertEqual(tracer.wait(), 0)
        self.assertEqual((completion["status"], completion["comm"]), ("IBV_WC_REM_INV_REQ_ERR", "traced"))
        self.assertEqual((modify["verb"], modify["errno"], modify["device"]), ("modify_qp", "EINVAL", "rxe0"))
        self.assertEqual(window["args"]["pd"], window["history"][0]["object"])
        # The program makes over 2,100 calls. The 300 queries are dropped however slowly it runs.
        self.assertLess(window["seq"], 2100)

    def test_a_closed_pipe_does_not_end_the_command(self):
        tracer = self.start(support.VERBTRACE, "trace", "--origin=off", "sh", "-c",
                            f"exec >&2; {CASES} qp-inline; read line; {CASES} qp-inline; exit 4")
        self.assertRegex(tracer.stdout.readline(), r" cases\[\d+\] rxe0 open_device => ok <[\d.]+ [um]?s>\n")
        tracer.stdout.close()
        self.assertEqual(tracer.communicate("\n")[1].count("create_qp EINVAL"), 2)
        self.assertEqual(tracer.returncode, 4)
