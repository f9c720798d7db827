"""Origins in the mode that is not a kernel's default, and after a run was killed."""

import os
import signal
import subprocess
import time
import unittest

import origins
import support

GUEST_OPTIONS = []


class Modes(unittest.TestCase):
    @unittest.skipIf(support.HAS_MULTI_KPROBES, "it is the default")
    def test_live_with_plain_kprobes(self):
        origins.check_cases(self, origins.record_cases("--origin=live"), "live")
        origins.check_all_removed(self)

    @unittest.skipUnless(support.HAS_MULTI_KPROBES, "it is the default")
    def test_replay_on_request_runs_a_repeated_failure_once(self):
        recording = support.record("sh", "-c", '"$0" cq-depth; "$0" cq-depth; true',
                                   support.program("cases"), flags=["--origin=replay"])
        self.assertIn("1 distinct failure,", recording.result.stderr)
        self.assertEqual([(call["origin"]["function"], call["origin"]["how"])
                          for call in recording.failures], [("rxe_cq_chk_attr", "replay")] * 2)

    @unittest.skipIf(support.HAS_MULTI_KPROBES, "it needs no tracing instance")
    def test_the_next_run_clears_what_a_killed_one_left(self):
        command = [support.VERBTRACE, "record", "-o", support.temp_dir() / "killed.data", "--",
                   support.program("cases"), "rtr-silent-peer"]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as run:
            while run.poll() is None and not os.listdir(origins.TRACEFS / "instances"):
                time.sleep(0.05)
            run.kill()
        self.assertEqual(run.returncode, -signal.SIGKILL)
        healthy = support.record(support.program("churn"), 1)
        self.assertNotIn("replay", healthy.result.stderr)
        origins.check_all_removed(self)
