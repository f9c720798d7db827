"""`verbtrace inject` on a real kernel. Each run carries many rules, since starting one is slow."""

import unittest

import support
from faults import FAULTED, inject, inject_flags, resources

GUEST_OPTIONS = ["--siw"]


def dice(seed, nth):
    """SplitMix64, as docs/inject.md specifies prob=."""
    x = (seed + nth * 0x9E3779B97F4A7C15) % 2**64
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    x = (x ^ x >> 27) * 0x94D049BB133111EB % 2**64
    return (x ^ x >> 31) / 2**64


def lines(recording):
    return recording.result.stdout.splitlines()


class Errors:
    """What both back ends must do alike."""

    backend = None
    environment = {}
    EVERYTHING = ["query_device", "reg_mr", "alloc_mw", "create_ah", "resize_cq", "create_srq",
                  "modify_srq", "query_srq", "create_qp", "query_qp", "attach_mcast"]
    SELECTING = [
        "create_cq:error=ENOSPC:if=cqe>1:if=cqe<=6:when=2+2:device=rxe0",
        "modify_qp:error=ENETUNREACH:if=qp_state==RTR:if=ah_attr.grh.dgid==::ffff:192.0.2.1:when=2+",
        "reg_mr:error=ENOMEM:prob=0.1:seed=7:when=2+",
        "alloc_pd:error=EDQUOT:device=siw0:when=2",
        "create_qp:error=E2BIG:device=siw0",
        "query_port:error=EIO:device=siw0:if=port_num==1",
        "create_wq:error=EIO",
        "alloc_mw:error=EIO:if=type==2",
        "post_recv:error=EIO",
    ]

    @classmethod
    def setUpClass(cls):
        cls.before = resources()
        rules = [f"{verb}:error=ETXTBSY:when=1:device=rxe0" for verb in cls.EVERYTHING]
        script = (f"{FAULTED} rxe0 everything; {FAULTED} rxe0 cqs rts rts mrs pd;"
                  f"unshare -pf {FAULTED} siw0 pd pd inline port")
        cls.run_ = inject(rules + cls.SELECTING, "sh", "-c", script, env=cls.environment)
        cls.output = lines(cls.run_)

    def test_fails_every_operation(self):
        self.assertEqual(self.output[:11], [f"{verb} ETXTBSY" for verb in self.EVERYTHING])

    def test_selects_by_argument_and_count(self):
        cqs = [line.split()[1] for line in self.output if line.startswith("create_cq")]
        self.assertEqual(cqs, ["ok", "ok", "ENOSPC", "ok", "ENOSPC", "ok"])
        self.assertEqual(self.output[17:20], ["rtr ok", "rts ok", "rtr ENETUNREACH"])

    def test_a_seed_decides_which_calls_fail(self):
        expected = "".join("x" if dice(7, nth) < 0.1 else "." for nth in range(2, 202))
        self.assertEqual(self.output[20], expected)

    def test_selects_by_device_and_follows_into_a_pid_namespace(self):
        self.assertEqual(self.output[21:], ["alloc_pd ok", "alloc_pd EDQUOT", "alloc_pd ok",
                                            "create_qp E2BIG", "query_port EIO"])

    def test_labels_each_failure_once_and_gives_it_no_origin(self):
        injected = [call for call in self.run_.calls if call["injected"]]
        self.assertEqual(injected, self.run_.failures)
        self.assertEqual(len(injected), 17 + self.output[20].count("x"))
        for call in injected:
            self.assertEqual(call["backend"], "lsm" if call["verb"] == "query_device" else self.backend)
            self.assertRegex(call["rule"], f"^{call['verb']}:error={call['errno']}")
            self.assertFalse(call.get("origin"))
        refused, = support.select(injected, verb="modify_qp")
        self.assertEqual((refused["args"]["qp_state"], refused["device"]), ("IBV_QPS_RTR", "rxe0"))

    def test_says_what_each_rule_did(self):
        said = self.run_.result.stderr
        self.assertIn(f"'{self.SELECTING[0]}' fired 2 times (back end: {self.backend})", said)
        self.assertIn("'create_wq:error=EIO' never fired: create_wq was never called", said)
        self.assertIn("'post_recv:error=EIO' never fired: no post_recv reached the kernel", said)
        self.assertIn("if=type==2' never fired: device= or if= ruled out", said)

    def test_leaves_no_object(self):
        self.assertEqual(resources(), self.before)


class ByModule(Errors, unittest.TestCase):
    backend = "module"


class ByLsm(Errors, unittest.TestCase):
    """Where the module cannot load."""

    backend = "lsm"
    environment = {"VERBTRACE_MODULE": "/dev/null"}

    @classmethod
    def setUpClass(cls):
        support.run("rmmod", "verbtrace", status=None)
        super().setUpClass()

    def test_says_why_the_module_did_not_act(self):
        self.assertIn("cannot load /dev/null", self.run_.result.stderr)


class OtherActions(unittest.TestCase):
    RULES = [
        "create_cq:delay=300ms:if=cqe==6",
        "mmap:error=ENOMEM:when=2",
        "query_qp:set=cap.max_inline_data=0:when=1",
        "create_qp:set=cap.max_inline_data=5:if=cap.max_inline_data==64",
        "query_port:set=state=DOWN:when=1",
        "query_port:event=PORT_ERR:when=2",
        "query_port:event=GID_CHANGE:when=2",
        "modify_qp:qp=error:event=QP_FATAL:if=qp_state==RTS:when=1",
        "dealloc_pd:error=EBUSY:when=1",
        "open_device:error=EACCES:when=3",
        "rdma_bind_addr:error=EADDRINUSE:if=addr==192.0.2.1:4421",
        "rdma_resolve_addr:event=ADDR_ERROR:when=1",
        "rdma_resolve_route:event=ROUTE_ERROR:status=-22:when=1",
        "rdma_join_multicast:event=MULTICAST_ERROR:when=1",
        "rdma_connect:event=REJECTED",
    ]

    @classmethod
    def setUpClass(cls):
        # With two devices on one link, the CM could choose either.
        support.run("rdma", "link", "delete", "siw0")
        cls.addClassCleanup(support.run, "rdma", "link", "add", "siw0", "type", "siw", "netdev", "d0")
        cls.run_ = inject(cls.RULES, FAULTED, "rxe0", *"cqs inline port watch-port watch-qp destroy "
                          "open bind route route route join join connect".split())
        cls.output = lines(cls.run_)

    def assert_printed(self, *expected):
        start = self.output.index(expected[0])
        self.assertEqual(self.output[start:start + len(expected)], list(expected))

    def injected(self, kind="call", **keys):
        return support.select(self.run_.events, kind, injected=True, **keys)

    def test_delays(self):
        call, = self.injected(verb="create_cq")
        self.assertEqual((call["errno"], call["backend"]), (None, "module"))
        self.assertGreaterEqual(call["duration_ns"], 300e6)

    def test_fails_a_mapping_a_destruction_an_open_and_a_cm_command(self):
        self.assertNotEqual(self.output[0], "create_cq ok")
        self.assert_printed("dealloc_pd EBUSY", "dealloc_pd ok")
        self.assertNotIn("open ok", self.output)
        self.assert_printed("bind ok",
                            "bind EADDRINUSE")
        self.assertEqual({(call["verb"], call["backend"], call["injected"])
                          for call in self.run_.failures},
                         {("mmap", "module", True), ("dealloc_pd", "lsm", True),
                          ("open_device", "lsm", True), ("rdma_bind_addr", "lsm", True)})

    def test_changes_replies_and_records_what_the_program_got(self):
        self.assert_printed("granted 5", "queried 0", "query_port ok", "port down")
        call, = self.injected(verb="query_qp")
        self.assertEqual(call["reply"]["cap"]["max_inline_data"], 0)

    def test_gives_port_events_to_one_context_alone(self):
        self.assert_printed("own: port error", "own: GID table change", "state ERR")

    def test_breaks_a_qp(self):
        self.assert_printed("state ERR", "own: local work queue catastrophic error",
                            "completion Work Request Flushed Error", "destroy_qp ok")
        self.assertEqual(len(self.injected("qp_error")), 1)

    def test_records_each_async_event_once(self):
        events = support.select(self.run_.events, "async_event")
        self.assertEqual([(event["event"], event["injected"]) for event in events],
                         [(f"IBV_EVENT_{name}", True) for name in ("PORT_ERR", "GID_CHANGE", "QP_FATAL")])

    def test_a_scenario_keeps_the_fault_behind_an_event(self):
        for event, fault, last in [
                (self.injected("qp_error")[0], "modify_qp:qp=error", "query_qp .* => qp_state=ERR"),
                (self.injected("async_event")[0], "query_port:event=PORT_ERR", "get_async_event => PORT_ERR")]:
            scenario = support.verbtrace("extract", "--call", event["seq"], self.run_.path).stdout
            self.assertRegex(scenario, f"(?s)\nfault {fault}.*\n{last}\n$")

    def test_turns_cm_events_into_errors(self):
        self.assert_printed("RDMA_CM_EVENT_ADDR_ERROR -110", "RDMA_CM_EVENT_ROUTE_ERROR -22",
                            "resolved", "RDMA_CM_EVENT_MULTICAST_ERROR -22", "joined",
                            "RDMA_CM_EVENT_REJECTED 28")
        self.assertEqual([event["event"].removeprefix("RDMA_CM_EVENT_")
                          for event in self.injected("cm_event")],
                         ["ADDR_ERROR", "ROUTE_ERROR", "MULTICAST_ERROR", "REJECTED"])

    def test_explain_gives_no_natural_cause(self):
        explained = support.json_lines(support.verbtrace("explain", "--json", self.run_.path).stdout)
        self.assertTrue(any(item.get("injected") for item in explained))
        self.assertEqual([item for item in explained if item.get("injected") and item.get("check")], [])


class Queues(unittest.TestCase):
    def test_events_of_queues_and_a_refused_post(self):
        rules = ["resize_cq:event=CQ_ERR", "query_srq:event=SRQ_LIMIT_REACHED", "post_send:error=ENOMEM"]
        recording = support.record(FAULTED, "rxe0", "everything", "watch-qp", subcommand="inject",
                                   flags=inject_flags(rules, "auto"), status=None)
        self.assertLessEqual({"own: CQ error", "own: SRQ limit reached"}, set(lines(recording)))
        self.assertEqual([(event["event"], event["object"]) for event in
                          support.select(recording.events, "async_event", injected=True)],
                         [("IBV_EVENT_CQ_ERR", "cq1"), ("IBV_EVENT_SRQ_LIMIT_REACHED", "srq2")])
        self.assertEqual([(call["verb"], call["errno"], call["injected"]) for call in recording.failures],
                         [("post_send", "ENOMEM", True)])


class Safety(unittest.TestCase):
    def test_refuses_before_the_command_starts(self):
        nobody = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
        for prefix, rule, reason in (([], "alloc_pd:error=EIO:device=mlx5_0", "no device mlx5_0"),
                                     ([], "aloc_pd:error=EIO", "did you mean 'alloc_pd'"),
                                     (nobody, "alloc_pd:error=EIO", "root")):
            result = support.run(*prefix, support.VERBTRACE, "inject", "-e", rule, "--", "echo",
                                 "started", status=125)
            self.assertEqual(result.stdout, "")
            self.assertIn(reason, result.stderr)
