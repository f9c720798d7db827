"""`explain` on mistakes whose check is easy to misread."""

import unittest

import support
from support import verbtrace

GUEST_OPTIONS = []
GUEST_KERNELS = ["6.12"]

REFUSALS = support.program("refusals")
# The case, a pattern for its cause, words of its fix, and whether the fix is verified.
ANSWERS = [
    # The handler has its QP from a void pointer, and passes it on only if the port is valid.
    ("init-port", r"port_num is 9, over the limit of 1 .*phys_port_cnt", "port_num=1", True),
    ("rtr-mtu", r"path_mtu is 6, over the limit of IBV_MTU_4096 = 5", "path_mtu=1024, the port's", True),
    ("rtr-empty-gid", r"has no GID at index 77", "use GID 1", True),
    # The deciding bit is one of the device's capabilities, and not of the access.
    ("mr-on-demand", r"^access has IBV_ACCESS_ON_DEMAND", "drop IBV_ACCESS_ON_DEMAND", True),
    # The check is on the number of pages, so its range is not that of the length.
    ("mr-empty", r"^length is 0, which rxe0 refuses", "length=1", True),
    ("mr-iova", r"different offsets in their pages", "iova=0x1000", True),
    ("mcast-unicast", r"fe80::1, which is no multicast address", "the multicast group's address", True),
    ("cm-low-port", r"needs CAP_NET_BIND_SERVICE", "CAP_NET_BIND_SERVICE", True),
    ("cm-wildcard", r"^port 5555 is held by id\d+ of refusals .* wildcard", "5556", True),
    ("cm-listen-shared", r"^port 5556 is held by id\d+ of refusals", "5557", False),
    ("cm-route-early", r"is in the state ADDR_BOUND, .* needs it in ADDR_RESOLVED", "rdma_resolve_addr", False),
    ("cm-no-scope", r"^addr is a link-local address that does not name its link", "sin6_scope_id", False),
    ("post-early", r"is in INIT, and takes sends only once it is in RTS", "move it to RTS", False),
    ("rtr-twice", r"was already moved to RTS, from which it cannot go to RTR", "RESET", False),
    # Dropping the bit would pass too, but the bit is allowed.
    ("rts-stated-state", r"^cur_qp_state says INIT, but qp\d+ is in RTR", "cur_qp_state=RTR", True),
    # A size that the replay's made-up completions fit in would not do for the program's.
    ("cq-shrink", r"holds more than 2 completions", "poll cq", False),
    ("cm-forked", r"^the event channel .* comes from another process", "open the event channel", False),
    ("srq-empty", r"^attr.max_wr is 0, which rxe0 refuses", "attr.max_wr=1", True),
    ("qp-attached", r"still attached to a multicast group", "detach_mcast", True),
]

# The same for mistakes.c, with the cause's id first. The two joins fail in one function.
MISTAKES = [
    ("mcast-detach-lid", "not_attached", r"it was attached with lid=49153$", "lid=49153", True),
    ("qkey-controlled", "capability", r"^a qkey with the bit 0x80000000 needs CAP_NET_RAW", "CAP_NET_RAW", True),
    ("mw-mr-bound", "window_bound", r"^mr\d+ cannot be deregistered while .* only window of its PD: mw\d+$",
     "dealloc_mw on mw", True),
    ("cm-join-tcp", "qp_type", r"^id\d+ was created with the QP type RC", "RDMA_PS_UDP", False),
    ("cm-join-zero", "not_multicast", r"^addr is the zero address", "the multicast group's address", True),
    ("cm-after-setuid", "credentials_changed", r"euid has since changed from 0 to 65534$", "after any change", False),
    ("cq-other-context", "other_context", r"^send_cq has the handle 0, .*here it is pd\d+'s.* cq\d+, which was made "
     "on another context$", "the same ibv_context", False),
]


class Rarer(unittest.TestCase):
    def test_each_has_its_cause_and_fix(self):
        names = " ".join(answer[0] for answer in ANSWERS)
        recording = support.record("sh", "-c", f"for name in {names}; do {REFUSALS} $name; done", status=1)
        answers = support.json_lines(verbtrace("explain", "--json", "--all", recording.path).stdout)
        self.assertEqual(len(answers), len(ANSWERS))
        for answer, (name, cause, fix, verified) in zip(answers, ANSWERS):
            with self.subTest(name):
                self.assertRegex(answer["cause"], cause)
                self.assertIn(fix, answer["fix"]["text"])
                self.assertEqual(answer["fix"]["verified"], verified)
                self.assertTrue(answer["call_site"])
        # Several structs hold a struct ib_uobject, so BTF cannot say which one this is.
        self.assertNotIn("async_event_file", answers[-1]["check"]["text"])

    def test_a_cause_agrees_with_the_check_and_has_a_group_of_its_own(self):
        names = " ".join(mistake[0] for mistake in MISTAKES)
        recording = support.record("sh", "-c", f"for name in {names}; do {support.program('mistakes')} $name; done",
                                   status=1)
        answers = support.json_lines(verbtrace("explain", "--json", "--all", recording.path).stdout)
        self.assertEqual([answer["cause_id"] for answer in answers], [mistake[1] for mistake in MISTAKES])
        for answer, (name, _, cause, fix, verified) in zip(answers, MISTAKES):
            with self.subTest(name):
                self.assertRegex(answer["cause"], cause)
                self.assertIn(fix, answer["fix"]["text"])
                self.assertEqual(answer["fix"]["verified"], verified)

    def test_an_error_completion_gets_the_function_that_set_its_status(self):
        (answer,) = support.json_lines(verbtrace("explain", "--json", "--", support.program("cases"), "wc-past-region").stdout)
        self.assertEqual((answer["origin"]["function"], answer["cause_id"]), ("rxe_completer", "out_of_bounds"))
        # The syndrome of the NAK for a remote access error.
        self.assertIn(0x62, [value["value"] for value in answer["check"]["values"]])

    def test_a_zero_is_shown_and_the_next_command_is_quoted(self):
        path = support.temp_dir() / "my run.data"
        said = verbtrace("record", "--origin=off", "-o", path, "--", REFUSALS, "srq-empty", status=1).stderr
        self.assertRegex(said, r"asked .* attr.max_wr=0 ")
        self.assertIn(f"verbtrace explain '{path}'\n", said)

    def test_a_program_is_run_again_for_what_a_replay_cannot_repeat(self):
        """No scenario can name a PD that does not exist."""
        result = verbtrace("explain", "--json", "--", REFUSALS, "mr-stale-pd")
        (answer,) = support.json_lines(result.stdout)
        self.assertIn("again under the probes", result.stderr)
        self.assertEqual(answer["check"]["function"], "lookup_get_idr_uobject")
        self.assertEqual(answer["cause"], "pd has the handle 4321, and this context has no such pd")
