"""`explain` gives each everyday mistake its cause, and proves its fix by replay."""

from __future__ import annotations

import unittest

import support
from support import verbtrace

# The case, words of its cause, words of its fix, and whether the fix is verified.
ANSWERS = [
    ("qp-inline", "cap.max_inline_data is 513, over the limit of 512", "cap.max_inline_data=512",
     True),
    # rxe has no raw packet QPs, so the capability only gets the call past this check.
    ("qp-raw-unprivileged", "needs CAP_NET_RAW", "CAP_NET_RAW", False),
    ("mw-type", "type is 3", "type=TYPE_2", True),
    ("rtr-no-grh", "is RoCE, where every address needs a GRH", "ah_attr.is_global=1", True),
    ("rtr-mask", "lacks IBV_QP_MIN_RNR_TIMER, which is required for INIT -> RTR",
     "add IBV_QP_MIN_RNR_TIMER", True),
    ("rtr-gid0", "is link-local, on d0; d0 has no IPv6 route", "use GID 1", True),
    ("rtr-silent-peer", "nobody answered for 192.0.2.77 on d0", "192.0.2.77", False),
    ("mr-memlock-small", "1 MiB exceeds RLIMIT_MEMLOCK of 64 KiB, and the process lacks "
     "CAP_IPC_LOCK", "at least 1028 KiB", True),
    ("mr-memlock-zero", "RLIMIT_MEMLOCK is 0", "RLIMIT_MEMLOCK", True),
    ("mr-read-only", "(LOCAL_WRITE) was asked on a read-only mapping", "writable", True),
    ("cm-port-taken", "port 4420 is held by", "4421", True),
]


def explain(*arguments):
    return support.json_lines(verbtrace("explain", "--json", *arguments).stdout)


class Cases(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        support.run("sysctl", "net.ipv6.conf.d0.disable_ipv6=1")
        names = " ".join(answer[0] for answer in ANSWERS)
        cls.recording = support.record(
            "sh", "-c", f"for name in {names}; do {support.program('cases')} $name; done",
            flags=["--origin=off"], status=1)
        cls.answers = explain("--all", cls.recording.path)

    def test_each_has_its_cause_and_fix(self):
        self.assertEqual(len(self.answers), len(ANSWERS))
        for answer, (name, cause, fix, verified) in zip(self.answers, ANSWERS):
            with self.subTest(name):
                self.assertIn(cause, answer["cause"])
                self.assertIn(fix, answer["fix"]["text"])
                self.assertEqual(answer["fix"]["verified"], verified)

    def test_each_has_its_check(self):
        self.assertEqual([answer.get("check_unknown") for answer in self.answers],
                         [None] * len(ANSWERS))
        self.assertEqual(self.answers[0]["check"]["text"],
                         "cap->max_inline_data (513) > rxe->max_inline_data (512)")
        self.assertEqual(self.answers[0]["check"]["function"], "rxe_qp_chk_cap")

    def test_the_holder_of_a_port_is_named(self):
        self.assertIn(f"cases (pid {self.answers[-1]['pid']})", self.answers[-1]["cause"])

    def test_a_failure_that_does_not_recur_gets_only_what_was_recorded(self):
        support.run("sysctl", "net.ipv6.conf.d0.disable_ipv6=0")
        (failure,) = support.select(self.recording.failures, errno="ENETUNREACH")
        (answer,) = explain("--call", failure["seq"], self.recording.path)
        self.assertNotIn("check", answer)
        self.assertIn("did not recur", answer["check_unknown"])
        self.assertIn("no IPv6 route", answer["cause"])
        self.assertFalse(answer["fix"]["verified"])


class Inputs(unittest.TestCase):
    def test_a_scenario(self):
        path = support.temp_dir() / "busy.scn"
        path.write_text("pd1 = alloc_pd\nmw1 = alloc_mw pd=pd1 type=TYPE_1\n"
                        "dealloc_pd pd=pd1 => EBUSY\n")
        (answer,) = explain(path)
        self.assertEqual(answer["cause"], "pd1 is still used by mw1")
        self.assertEqual(answer["fix"], {"text": "destroy mw1 first", "verified": True})

    def test_a_program_keeps_its_output_out_of_the_json(self):
        result = verbtrace("explain", "--json", "--", support.program("cases"), "cq-depth")
        (answer,) = support.json_lines(result.stdout)
        self.assertIn("create_cq EINVAL", result.stderr)
        self.assertEqual([value["value"] for value in answer["check"]["values"]], [32768, 32767])
        self.assertEqual(answer["fix"], {"text": "cqe=32767", "verified": True})
