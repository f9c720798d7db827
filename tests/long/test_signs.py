"""The signs of an error completion that are left on hardware, tried on rxe without its hooks."""

import os
import subprocess
import time

import support
from silent_cases import CASES, SILENT, Cases
from support import select

GUEST_OPTIONS = []


class Signs(Cases):
    """By default, while a program that is not recorded fails too."""

    @classmethod
    def setUpClass(cls):
        path = support.temp_dir() / "verbtrace.data"
        command = [support.VERBTRACE, "record", "--origin=off", "--no-driver-hooks", "-o", path,
                   "--", "sh", "-c", f"{CASES} wc-wrong-qpn; {SILENT} extended"]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True,
                              stderr=subprocess.DEVNULL,
                              env={**os.environ, "SILENT_LINGER": "1"}) as recorder:
            recorder.stdout.readline()
            support.run(SILENT, "wrong-rkey")
            while recorder.poll() is None and not select(support.report(path), "qp_error",
                                                         comm="extended"):
                time.sleep(2)
            recorder.communicate("\n")
        cls.recording = support.Recording(path, None)

    def test_the_programs_own_message(self):
        event = self.failure("cases", source="ibv_wc_status_str")
        self.assertEqual((event["status"], event["object"]), ("IBV_WC_RETRY_EXC_ERR", "qp1"))
        self.assert_cause(event, "no_such_qp", "0x4242")

    def test_qp_state(self):
        self.assertTrue(self.events("extended", "qp_error", source="qp_state", failed=True))

    def test_counters(self):
        rises = [event["rises"] for event in select(self.recording.events, "counters")]
        self.assertEqual(sum(rise.get("retry_exceeded_err", 0) for rise in rises), 1)

    def test_other_processes_are_left_out(self):
        self.assertFalse(select(self.recording.events, "completion",
                                status="IBV_WC_REM_ACCESS_ERR"))

    def test_a_qp_that_its_program_stops_is_no_failure(self):
        recording = support.record(SILENT, "stop-and-go", flags=["--origin=off", "--no-driver-hooks"])
        self.assertGreater(len(select(recording.events, verb="modify_qp")), 100)
        self.assertEqual(select(recording.events, "qp_error"), [])
