"""A firmware's refusal and the kernel's lines in every output, and what --like takes of them."""

import unittest

import support
import synthetic

REFUSAL = {"opcode": 0x504, "status": 3, "syndrome": 0x4bb88f}
ROW = "firmware RTR2RTS_QP: bad parameter (0x3), syndrome 0x4bb88f, firmware 16.35.2000"
LOGGED = ("mlx5_core 0000:3b:00.0: mlx5_cmd_out_err:835:(pid 100): RTR2RTS_QP(0x504) op_mod(0x0) "
          "failed, status bad parameter(0x3), syndrome (0x4bb88f), err(-22)")


def recording(*calls, link_layer="Ethernet", **facts):
    port = {"port": 1, "state": "ACTIVE", "link_layer": link_layer, "active_mtu": 4096}
    device = {"name": "rxe0", "driver": "mlx5_ib", "fw_ver": "16.35.2000", "ports": [port], **facts}
    return synthetic.recording(synthetic.host(devices=[device]), *synthetic.start(),
                               synthetic.create_qp(2), *calls)


def rts(errno="EINVAL", timeout=14, **notes):
    return synthetic.modify_qp(2, "RTS", "STATE|TIMEOUT", {"timeout": timeout}, errno=errno,
                               notes=notes)


def explanation(path):
    return support.json_lines(support.verbtrace("explain", "--json", path).stdout)[0]


class Refusals(unittest.TestCase):
    def test_every_output_has_it_from_the_tracepoint_or_the_log(self):
        for notes in ({"firmware": REFUSAL}, {"kernel_log": [LOGGED]}):
            path = recording(rts(**notes))
            for command in (["report"], ["report", "--markdown"], ["explain"]):
                self.assertIn(ROW, support.verbtrace(*command, path).stdout)
            failure = explanation(path)
            self.assertEqual(failure["firmware"], {"command": "RTR2RTS_QP", **REFUSAL})
            self.assertEqual((failure["firmware_version"], failure["cause_id"]),
                             ("16.35.2000", "firmware_refusal"))
            self.assertFalse(failure["fix"]["verified"])

    def test_a_status_whose_name_has_brackets(self):
        line = LOGGED.replace("bad parameter(0x3)", "bad packet (discarded)(0x30)")
        self.assertEqual(explanation(recording(rts(kernel_log=[line])))["firmware"]["status"], 0x30)

    def test_a_refusal_that_gives_another_errno_is_not_the_cause(self):
        failure = explanation(recording(rts("EPERM", firmware=REFUSAL)))
        self.assertIn("firmware", failure)
        self.assertNotEqual(failure.get("cause_id"), "firmware_refusal")

    def test_different_syndromes_are_different_failures(self):
        path = recording(rts(firmware=REFUSAL), rts(firmware={**REFUSAL, "syndrome": 1}))
        self.assertEqual(support.verbtrace("report", "--failed", path).stdout.count("RTR2RTS_QP"), 2)

    def test_log_lines_stay_text(self):
        lines = ["first \x1b[2J", "``` # second"]
        path = recording(rts(kernel_log=lines))
        self.assertEqual(support.report("--failed", path)[0]["kernel_log"], lines)
        markdown = support.verbtrace("report", "--markdown", path).stdout
        self.assertRegex(markdown, r"(?s)````text\n.*log +first \\x1b\[2J\n +``` # second")

    def test_malformed_notes_are_passed_over(self):
        for notes in ({"firmware": 7, "kernel_log": "x"}, {"firmware": {"status": "x"}},
                      {"kernel_log": [1, None]}):
            self.assertNotEqual(explanation(recording(rts(**notes))).get("cause_id"),
                                "firmware_refusal")


class Like(unittest.TestCase):
    def said(self, path, *flags):
        """Without a command, verbtrace-vm reads the recording and starts no guest."""
        return support.run(support.VERBTRACE_VM, "--like", path, *flags, status=125).stderr

    def test_the_kind_of_device(self):
        for kind, facts in (("mlx5", {}), ("mlx5-ib", {"link_layer": "InfiniBand"}),
                            ("mlx4", {"driver": "mlx4_ib", "sriov_numvfs": "0"}),
                            ("mlx4-sriov", {"driver": "mlx4_ib", "sriov_numvfs": "8"}),
                            ("qedr", {"driver": "qedr"}), ("hfi1", {"driver": "hfi1"}),
                            ("rxe --siw", {"driver": "siw"})):
            self.assertIn(f"becomes --device {kind},", self.said(recording(**facts)))

    def test_what_cannot_be_modelled(self):
        self.assertIn("no model for rxe0, a device of efa", self.said(recording(driver="efa")))
        self.assertIn("no call on a known device", self.said(synthetic.recording(synthetic.host())))
        self.assertIn("exclude each other", self.said(recording(), "--device", "mlx5"))

    def test_each_request_is_listed_once_and_their_number_is_bounded(self):
        said = self.said(recording(*(rts(firmware=REFUSAL, timeout=n // 2) for n in range(140))))
        self.assertEqual(said.count("will play back"), 64)
        self.assertIn("syndrome 0x4bb88f, for a request with qp_type=RC timeout=14\n", said)
        self.assertIn("12 refusals after the first 64 kinds are left out", said)
