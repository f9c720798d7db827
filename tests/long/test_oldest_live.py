"""Live origins and hangs on Linux 5.10."""

import signal
import subprocess
import unittest

import support
from support import select

GUEST_OPTIONS = []
GUEST_KERNELS = ["5.10"]

# The first has its cause from the calls alone. Without BTF, the second's send queue cannot be read.
HANGS = ["cq-event", "no-timeout"]


class Origins(unittest.TestCase):
    def test_live(self):
        recording = support.record("sh", "-c", 'for name; do "$0" "$name"; done', support.program("cases"),
                                   "qp-inline", "rtr-mask", "mr-memlock-small", "cm-port-taken",
                                   flags=["--origin=live"], status=1)
        self.assertEqual([(call["origin"]["function"], call["origin"]["how"]) for call in recording.failures],
                         [(name, "live") for name in ("rxe_qp_chk_cap", "rxe_qp_chk_attr", "ib_umem_get",
                                                      "cma_check_port")])
        # It ends in a tail call, so it has left the kernel's stack by then.
        self.assertIn("ib_modify_qp_with_udata", recording.failures[1]["stack"])
        self.assertEqual(select(recording.events, "lost"), [])


class Hangs(unittest.TestCase):
    def test_when_the_job_is_interrupted(self):
        path = support.temp_dir() / "hangs.data"
        script = "".join(f"{support.program('waiting')} {name} & " for name in HANGS) + "wait"
        with subprocess.Popen([support.VERBTRACE, "record", "--origin=off", "-o", path, "sh", "-c", script],
                              stdout=subprocess.PIPE, text=True, start_new_session=True) as job:
            for _ in HANGS:
                while job.stdout.readline() not in ("waiting\n", ""):
                    pass
            support.run("sleep", 10)
            support.run("kill", "-TERM", "--", -job.pid)
            self.assertEqual(job.wait(), 128 + signal.SIGTERM)
        events = support.report(path)
        hang, = select(events, "finding")
        self.assertEqual((hang["cause_id"], hang["call_site"][0]["function"]), ("unacknowledged_event", "destroy_cq"))
        self.assertTrue(select(events, "qp_state", timeout=0, port=1, dgid="::ffff:192.0.2.1"), select(events, "qp_state"))
