"""Failures with no failing system call: completions, CM events, async events, library refusals."""

import subprocess
import time

import support
from async_cases import CASES, FAILURES, FIELD, Cases, record
from support import select

FLUSH = "IBV_WC_WR_FLUSH_ERR"


class DriverHooks(Cases):
    @classmethod
    def setUpClass(cls):
        cls.recording = record(
            "wrong-rkey wrong-lkey stale-key region-rights qp-rights small-receive receive-lkey "
            "peer-gone peer-not-ready psn-mismatch mtu-mismatch flushes orderly cq-overflow "
            "cm-no-listener cm-rejected cm-orderly bind-rights bind-bounds window-rights "
            "window-key passed-before gid-gone",
            then=f"{FIELD} cq-overrun & {FIELD} ud-srq-past-region; wait; " + "".join(f"{CASES} {case}; " for case in (
                "cm-silent-peer", "wc-wrong-qpn", "wc-no-receive", "wc-past-region")))

    def test_wrong_qpn(self):
        event = self.failure("cases", status="IBV_WC_RETRY_EXC_ERR")
        self.assert_cause(event, "no_such_qp", "No QP 0x4242 exists at the destination")
        self.assertEqual(event["local"]["gid"], "::ffff:192.0.2.1")
        self.assertEqual(event["local"]["object"], event["object"])
        self.assertEqual(event["peer"], {"qp_num": 0x4242, "gid": "::ffff:192.0.2.1"})
        settings = event["settings"]
        self.assertEqual([settings[key] for key in ("timeout", "retry_cnt", "rnr_retry")],
                         [12, 2, 1])
        self.assertIs(event["fix"]["verified"], False)

    def test_no_receive(self):
        self.assert_cause(self.failure("cases", status="IBV_WC_RNR_RETRY_EXC_ERR"), "no_receive",
                          "posted no receive")

    def test_past_region(self):
        event = self.failure("cases", status="IBV_WC_REM_ACCESS_ERR")
        self.assert_cause(event, "out_of_bounds", "64 bytes at offset 4090 of a 4096-byte region")
        self.assertEqual(event["work_request"]["opcode"], "IBV_WR_RDMA_WRITE")

    def test_silent_peer(self):
        event = self.failure("cases", "cm_event")
        self.assertEqual((event["event"], event["status"]), ("RDMA_CM_EVENT_ADDR_ERROR", -110))
        self.assert_cause(event, "no_neighbour", "nobody answered for 192.0.2.77 on d0")

    def test_other_causes(self):
        for case, cause_id, word in (
                ("wrong-rkey", "wrong_key", "rkey 0xbad00"),
                ("wrong-lkey", "wrong_key", "lkey 0xbad00"),
                ("stale-key", "stale_key", "deregistered"),
                ("region-rights", "region_rights", "IBV_ACCESS_REMOTE_READ"),
                ("qp-rights", "qp_rights", "IBV_ACCESS_REMOTE_WRITE"),
                ("peer-gone", "peer_gone", "was destroyed"),
                ("peer-not-ready", "peer_not_ready", "never reached RTR"),
                ("psn-mismatch", "psn_mismatch", str(0xfff000)),
                ("bind-rights", "region_rights", "without IBV_ACCESS_MW_BIND"),
                ("bind-bounds", "out_of_bounds", "The window runs past the end of the local region"),
                ("window-rights", "window_rights", "bound without IBV_ACCESS_REMOTE_WRITE"),
                ("window-key", "stale_key", "last bound that window"),
                ("gid-gone", "gid_gone", "lost GID 2 (198.51.100.9 on d0)"),
                ("mtu-mismatch", "mtu_mismatch", "has 256")):
            with self.subTest(case):
                self.assert_cause(self.failure(case), cause_id, word)

    def test_both_sides_of_a_receive_that_fails(self):
        sent = self.failure("small-receive", queue="send")
        self.assert_cause(sent, "receive_too_small", "64 bytes", "16-byte")
        self.assertTrue(self.failure("small-receive", queue="receive")["consequence"])
        self.assert_cause(self.failure("receive-lkey", queue="receive"), "wrong_key", "0xbad00")
        self.assertTrue(self.failure("receive-lkey", queue="send")["consequence"])

    def test_flushes_fold_under_the_first_error(self):
        event = self.failure("flushes")
        self.assertEqual((event["wr_id"], event["flushed"]), ("0xabc", 5))

    def test_orderly_shutdown_is_no_alarm(self):
        failed = {event.get("comm") for event in self.recording.events if event.get("failed")}
        for case in ("orderly", "cm-orderly"):
            self.assertTrue(self.events(case, "completion", status=FLUSH))
            self.assertNotIn(case, failed)

    def test_async_event(self):
        event = self.events("cq-overflow", "async_event", failed=True)[0]
        made = self.events("cq-overflow", "call", verb="create_cq")[-1]
        self.assertEqual((event["event"], event["object"]), ("IBV_EVENT_CQ_ERR", made["object"]))

    def test_cq_overrun(self):
        event = self.events("field", "async_event", failed=True)[0]
        self.assert_cause(event, "cq_overflow", "of 7 entries overflowed", "requests outstanding")

    def test_receive_in_an_srq(self):
        self.assert_cause(self.failure("field"), "out_of_bounds", "The receive in the SRQ",
                          "1064 bytes at offset 0 of a 512-byte region")

    def test_sizes_that_had_passed(self):
        self.assertEqual(self.failure("passed-before")["work_request"]["earlier"],
                         {"count": 2, "longest": 2000})

    def test_rejections(self):
        self.assert_cause(self.failure("cm-no-listener", "cm_event", status=8), "no_listener",
                          "port 4430", "192.0.2.1:4431")
        event = self.failure("cm-rejected", "cm_event", status=28)
        self.assertIn("consumer reject", event["reason"])
        self.assert_cause(event, "rejected", "rdma_reject")

    def test_established_is_made_by_librdmacm(self):
        events = self.events("cm-orderly", "cm_event", event="RDMA_CM_EVENT_ESTABLISHED")
        self.assertEqual([event.get("made_by") for event in events], ["librdmacm", None])


class AsOnHardware(Cases):
    """What is left of an error completion without probes in the driver. Another program fails too."""

    @classmethod
    def setUpClass(cls):
        path = support.temp_dir() / "verbtrace.data"
        script = f"{CASES} wc-wrong-qpn >&2; {FAILURES} stop-and-go >&2 & {FAILURES} unanswered; wait"
        command = [support.VERBTRACE, "record", "--origin=off", "--no-driver-hooks", "-o", path,
                   "--", "sh", "-c", script]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True,
                              stderr=subprocess.DEVNULL) as recorder:
            recorder.stdout.readline()
            support.run(FAILURES, "wrong-rkey")
            while recorder.poll() is None and not select(support.report("--failed", path), "qp_error"):
                time.sleep(1)
            recorder.communicate()
        cls.recording = support.Recording(path, None)

    def test_the_programs_own_message(self):
        event = self.failure("cases", source="ibv_wc_status_str")
        self.assertEqual((event["status"], event["object"]), ("IBV_WC_RETRY_EXC_ERR", "qp1"))
        self.assert_cause(event, "no_such_qp", "0x4242")

    def test_a_qp_in_the_error_state_gets_its_status_from_the_counters(self):
        self.assert_cause(self.failure("unanswered", "qp_error", source="qp_state"), "no_such_qp",
                          "probably failed with IBV_WC_RETRY_EXC_ERR", "0x4343")
        rises = [event["rises"] for event in select(self.recording.events, "counters")]
        self.assertEqual(sum(rise.get("retry_exceeded_err", 0) for rise in rises), 2)

    def test_other_processes_are_left_out(self):
        self.assertFalse(select(self.recording.events, "completion",
                                status="IBV_WC_REM_ACCESS_ERR"))

    def test_a_qp_that_its_program_stops_is_no_failure(self):
        self.assertGreater(len(self.events("stop-and-go", "call", verb="modify_qp")), 20)
        self.assertEqual(self.events("stop-and-go", "qp_error"), [])


class Libraries(Cases):
    @classmethod
    def setUpClass(cls):
        cls.recording = record(
            "lib-no-support lib-rereg lib-full-queue lib-cm lib-cm-depth lib-kernel lib-masked extended "
            "wrong-rkey flushes",
            "--library", "--data-path", "--no-driver-hooks")

    def refusal(self, case: str):
        found = [call for call in self.recording.failures if call["comm"] == case]
        self.assertEqual(len(found), 1, found)
        return found[0]

    def test_refusals(self):
        for case, verb, errno, module in (
                ("lib-no-support", "alloc_dm", "EOPNOTSUPP", "libibverbs"),
                ("lib-rereg", "rereg_mr", "EOPNOTSUPP", "libibverbs"),
                ("lib-full-queue", "post_recv", "ENOMEM", "librxe"),
                ("lib-cm", "create_qp", "EINVAL", "librdmacm")):
            call = self.refusal(case)
            self.assertEqual((call["verb"], call["errno"], call["origin"]["module"]),
                             (verb, errno, module))
        self.assertEqual(self.refusal("lib-no-support")["args"]["length"], 64)
        self.assertRegex(self.refusal("lib-full-queue")["object"], r"^qp\d+$")

    def test_refusals_get_a_reason(self):
        for case, reason in (("lib-no-support", "does not implement ibv_alloc_dm()"),
                             ("lib-full-queue", "the receive queue of qp"),
                             ("lib-cm", "rdma_create_qp() refuses a PD"),
                             ("lib-cm-depth", "it: initiator_depth is 200, over the limit of 128")):
            answer = support.verbtrace("explain", "--call", self.refusal(case)["seq"], self.recording.path)
            self.assertIn(reason, answer.stdout)

    def test_members_that_a_mask_excludes_are_not_stored(self):
        call = self.refusal("lib-masked")
        self.assertEqual((call["route"], sorted(call["args"])),
                         ("library", ["cap", "pd", "qp_type", "recv_cq", "send_cq", "sq_sig_all"]))

    def test_the_kernels_refusal_is_not_repeated(self):
        self.assertNotEqual(self.refusal("lib-kernel")["route"], "library")

    def test_cost_is_announced(self):
        self.assertIn("--data-path", self.recording.result.stderr)

    def test_polled_completions(self):
        self.assert_cause(self.failure("wrong-rkey", source="provider"), "wrong_key")
        self.assertEqual(len(self.events("wrong-rkey", "completion")), 1)
        self.assertEqual(self.failure("flushes")["flushed"], 5)

    def test_extended_cq_and_qp(self):
        self.assert_cause(self.failure("extended", source="provider"), "out_of_bounds",
                          "32 bytes at offset 4088")
