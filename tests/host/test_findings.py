"""Hangs, kernel warnings and unexplained ends, judged from made-up recordings."""

import json
import random
import unittest

import support
import synthetic
from support import select
from synthetic import PID, call, create_qp, modify_qp

A, B = "::ffff:192.0.2.1", "::ffff:192.0.2.2"
SECOND = 10**9
WATCHED = {"library": False, "data_path": False, "driver_hooks": True}


def record(*lines, name="alpha", gid=A, **facts):
    facts = {"command": ["./app", "a b"], "watched": WATCHED, **facts}
    return synthetic.recording(synthetic.host(name, gid, **facts), *synthetic.start(), *lines)


def end(kind="exit", pid=PID, first=True, **keys):
    return {"event": {"kind": kind, "pid": pid, "comm": "app" if pid == PID else "sh",
                      "first": first, **keys}}


def thread(state, seconds=5, function=None, moment="end", **keys):
    return {"event": {"kind": "thread_state", "pid": PID, "tid": PID, "moment": moment,
                      "state": state, "still_ns": int(seconds * SECOND), "function": function,
                      "called": function, "text": "the thread waited", **keys}}


def qp(outstanding, seconds=5, moment="end", **keys):
    return {"event": {"kind": "qp_state", "pid": PID, "device": "rxe0", "qp_num": 18,
                      "moment": moment, "state": "IBV_QPS_RTS", "connects": True, "dgid": B,
                      "dest_qp_num": 19, "timeout": 14, "retry_cnt": 7, "rnr_retry": 7,
                      "outstanding": outstanding, "still_ns": int(seconds * SECOND),
                      "text": "the QP stood still", **keys}}


def connect(handle, dgid, dest, port=1):
    path = {"ah_attr.is_global": 1, "ah_attr.grh.dgid": dgid, "ah_attr.port_num": port, "dest_qp_num": dest}
    return [create_qp(handle), modify_qp(handle, "INIT", "STATE|PORT", {"port_num": port}),
            modify_qp(handle, "RTR", "STATE|AV|DEST_QPN", path), modify_qp(handle, "RTS")]


def wait(seconds):
    return {"wait": int(seconds * SECOND)}


def log(text, warning=False):
    return {"event": {"kind": "kernel_log", "warning": warning, "text": text}}


def findings(*paths):
    return select(support.report("--failed", *paths), "finding")


def causes(*paths):
    return [finding["cause_id"] for finding in findings(*paths)]


class Endings(unittest.TestCase):
    def test_a_failure_without_a_cause_is_in_every_output(self):
        path = record(end(exit_status=3))
        result = support.verbtrace("explain", "--json", path)
        (finding,) = support.json_lines(result.stdout)
        self.assertEqual((finding["finding"], finding["exit_status"], finding["certainty"]),
                         ("program_failed", 3, "unknown"))
        self.assertIn("refusals inside the RDMA libraries", finding["not_watched"])
        self.assertEqual(finding["fix"]["text"], "run 'verbtrace record --library -- ./app 'a b''")
        for command in (["explain"], ["report"], ["report", "--failed"], ["report", "--markdown"],
                        ["report", "--perfetto"]):
            result = support.verbtrace(*command, path)
            self.assertIn("app (pid 100) exited with status 3. The cause is unknown", result.stdout)
            self.assertNotIn("nothing failed", result.stdout + result.stderr)
        json.loads(result.stdout)

    def test_probes_that_missed_the_program_do_not_count_as_watching(self):
        for unhooked, key in ({}, "watched"), ({"libibverbs": "its own rdma-core"}, "not_watched"):
            (finding,) = findings(record(end(exit_status=3), unhooked=unhooked,
                                         watched={**WATCHED, "library": True}))
            self.assertIn("refusals inside the RDMA libraries", finding[key])

    def test_the_process_that_failed_first_is_named(self):
        (finding,) = findings(record(end(first=False, signal=11, address="0x10"),
                                     end(pid=7, first=False, signal=15), end(pid=5, exit_status=1)))
        self.assertEqual(finding["text"], "sh (pid 5) exited with status 1, after app (pid 100) "
                                          "was killed by SIGSEGV at address 0x10")

    def test_an_old_failure_is_not_what_ended_the_wrapper(self):
        (finding,) = findings(record(end(first=False, exit_status=1), wait(9), end(pid=5, exit_status=2)))
        self.assertEqual(finding["text"], "sh (pid 5) exited with status 2")

    def test_a_command_that_succeeds_hides_no_death(self):
        self.assertEqual(causes(record(end(first=False, signal=11))), ["program_died"])
        path = record(end(first=False, signal=9))
        self.assertEqual(causes(path), [])
        self.assertIn("was killed by SIGKILL", support.verbtrace("explain", path).stdout)

    def test_a_known_failure_needs_no_finding(self):
        self.assertEqual(causes(record(create_qp(2, 513, errno="EINVAL"), end(exit_status=1))), [])

    def test_a_failure_that_was_left_behind_hides_no_end(self):
        failure, work = create_qp(2, 513, errno="EINVAL"), call("alloc_pd", reply={"pd": 7})
        (finding,) = findings(record(failure, work, end(exit_status=1)))
        self.assertIn("went on after its last failure, call 4 of its 5", finding["cause"])
        self.assertEqual(causes(record(failure, work, failure, end(exit_status=1))), [])
        self.assertEqual(causes(record(failure, *synthetic.start(7, 2), end(pid=7, signal=11))), ["program_died"])
        self.assertEqual(causes(record(*synthetic.start(7, 2), failure, end(pid=7, signal=11))), [])
        for ending, found in ({"exit_status": 1}, []), ({"signal": 11}, ["program_died"]):
            self.assertEqual(causes(record(failure, synthetic.mark("next"), work, end(**ending))), found)

    def test_an_interruption_is_told_but_is_no_failure(self):
        for lines in ([end(signal=2)], [end("signal", signal=2), end(exit_status=1)],
                      [end(first=False, signal=15), end(pid=5, exit_status=124)],
                      [end("signal", pid=5, signal=2), end(first=False, signal=9)]):
            path = record(thread("asleep", 60, "rdma_get_cm_event"), *lines)
            self.assertEqual(causes(path), [])
            self.assertEqual(support.verbtrace("explain", "--json", path).stdout, "")
            for command in ("explain", "report"):
                result = support.verbtrace(command, path)
                self.assertRegex(result.stdout, "(?s)interrupted by SIG.*the thread waited")
                self.assertNotIn("nothing failed", result.stderr)

    def test_a_signal_that_was_handled_hides_no_crash(self):
        self.assertEqual(causes(record(end("signal", signal=3), wait(60), end(signal=11))), ["program_died"])
        path = record(end("signal", signal=2), end(signal=11))
        self.assertEqual(causes(path), [])
        self.assertRegex(support.verbtrace("explain", path).stdout, "killed by SIGSEGV, after .* SIGINT")


class Threads(unittest.TestCase):
    def test_which_event_was_not_acknowledged(self):
        for reply, remedy in (({"comp_events_reported": 2}, "ibv_ack_cq_events exactly"),
                              ({"async_events_reported": 2}, "ibv_ack_async_event exactly")):
            (hang,) = findings(record(call("destroy_cq", {"cq": 1}, reply),
                                      thread("on_condition", 2, "ibv_destroy_cq"), end(signal=14)))
            self.assertEqual((hang["cause_id"], hang["verb"], hang["object"], hang["seq"]),
                             ("unacknowledged_event", "destroy_cq", "cq1", 4))
            self.assertIn(remedy, hang["fix"]["text"])

    def test_short_waits_and_waits_for_events_are_no_hangs(self):
        for state in (thread("on_condition", 0.5, "ibv_destroy_cq"),
                      thread("in_verb", 2, "ibv_reg_mr"), thread("stopped", 60, "ibv_reg_mr"),
                      thread("asleep", 60, "ibv_get_cq_event"), thread("on_condition", 60)):
            self.assertEqual(causes(record(state, end(signal=2))), [])

    def test_an_injected_delay_is_not_blamed_on_the_kernel(self):
        # The call is stored when it returns, after the look that found the thread inside it.
        delayed = create_qp(2, notes={"injected": True, "rule": "create_qp:delay=9s"},
                            duration_ns=9 * SECOND)
        path = record(delayed, wait(-1), thread("in_verb", 5, "ibv_create_qp"), end(signal=2))
        self.assertEqual(causes(path), ["injected"])

    def test_a_stall_counts_until_it_is_over(self):
        stalled = thread("in_verb", 3, "ibv_reg_mr", "stalled")
        self.assertEqual(causes(record(stalled)), ["stuck_in_kernel"])
        self.assertEqual(causes(record(stalled, thread("in_verb", 9, "ibv_reg_mr", "resumed"))), [])


class QueuePairs(unittest.TestCase):
    def test_completions_that_will_wake_nobody(self):
        def judged(*lines):
            return findings(record(*connect(2, B, 19), *lines, end(signal="SIGALRM")))

        sleeper = thread("asleep", function="ibv_get_cq_event")
        for armed, words in ((True, "armed only afterwards"), (False, "is not armed")):
            (hang,) = judged(sleeper, qp(0, unpolled=2, armed=armed))
            self.assertEqual(hang["cause_id"], "missed_event")
            self.assertRegex(hang["cause"], f"holds 2 completions .* {words}")
        for healthy in ([sleeper, qp(0)], [sleeper, qp(0, 2, unpolled=2)], [thread("asleep"), qp(0, unpolled=2)],
                        [sleeper, thread("active", tid=PID + 1), qp(0, unpolled=2)],
                        [thread("stopped", function="ibv_get_cq_event"), qp(0, unpolled=2)]):
            self.assertNotIn("missed_event", [finding["cause_id"] for finding in judged(*healthy)])

    def client(self, *lines):
        return record(*connect(2, B, 19), wait(10), *lines, end(signal=2))

    def server(self, seconds, *lines):
        """It started a minute before the client, on a clock that is an hour off."""
        first, *rest = connect(3, A, 18)
        return record(first, wait(60), *rest, wait(seconds), *lines, call("destroy_qp", {"qp": 3}),
                      name="beta", gid=B, start_realtime_ns=10**18 + 3600 * SECOND)

    def test_a_peer_on_another_host_that_was_killed(self):
        for outstanding in (0, 3):
            (hang,) = findings(self.client(qp(outstanding)), self.server(5, end(signal=9)))
            self.assertEqual((hang["cause_id"], hang["peer"]["host"]), ("peer_gone", "beta"))
            self.assertRegex(hang["cause"], r"about 5\.0 s earlier; app .* killed by SIGKILL")

    def test_a_peer_that_outlived_the_stall_is_not_blamed(self):
        self.assertEqual(causes(self.client(qp(3)), self.server(11, end(signal=2))), ["packet_loss"])

    def test_a_card_is_blamed_only_for_what_stays_within_one_port(self):
        for port, blamed in (1, True), (2, False):
            gids = {1: A, port: B if port == 2 else A}
            ports = [{"port": number, "state": "ACTIVE", "link_layer": "Ethernet",
                      "gids": [{"index": 0, "gid": gid, "type": "RoCE v2"}]} for number, gid in gids.items()]
            (hang,) = findings(record(*connect(2, gids[port], 19), *connect(3, A, 18, port), wait(10), qp(3),
                                      devices=[{"name": "rxe0", "driver": "mlx4_ib", "ports": ports}]))
            self.assertEqual((hang["cause_id"], "it is the card" in hang["cause"]), ("packet_loss", blamed))

    def test_a_peer_out_of_sight_is_not_guessed_at(self):
        (hang,) = findings(self.client(qp(3)))
        self.assertEqual((hang["cause_id"], hang["certainty"]), ("no_answer", "unknown"))
        self.assertIn("With retry_cnt=7, rxe retries for ever", hang["cause"])
        self.assertEqual(causes(self.client(qp(3, seconds=2))), [])

    def test_a_peer_that_left_in_order_matters_only_to_one_who_waits(self):
        for lines, expected in (([thread("active")], ["peer_gone"]), ([thread("asleep")], []),
                                ([thread("active"), qp(0, 0, qp_num=30)], []),
                                ([thread("active"), qp(0, qp_num=30)], [])):
            self.assertEqual(causes(self.client(qp(0), *lines), self.server(5)), expected)

    def test_a_peer_that_exits_with_0_left_in_order(self):
        self.assertEqual(causes(self.client(qp(0), thread("asleep")),
                                self.server(5, end(exit_status=0))), [])

    def test_a_counter_is_believed_only_if_nobody_else_uses_the_device(self):
        (hang,) = findings(self.client(qp(None, not_ready=True)))
        self.assertEqual((hang["cause_id"], hang["certainty"]), ("no_receive", "inferred"))
        (hang,) = findings(self.client(qp(None, not_ready=True), qp(None, not_ready=True, qp_num=30)))
        self.assertEqual((hang["cause_id"], hang["object"]), ("no_receive", None))
        self.assertEqual(causes(self.client(qp(None, not_ready=True, shared=True))), [])

    def test_a_qp_that_is_older_than_the_recording(self):
        keys = {"older": True, "peer": {"presence": "gone", "gone_ns": 4 * SECOND}}
        (hang,) = findings(record(qp(1, 0, "attach", **keys), qp(1, **keys), attached={"pid": PID}))
        self.assertEqual((hang["cause_id"], hang["object"], hang["settings"]["retry_cnt"]),
                         ("peer_gone", "qp1", 7))


class Warnings(unittest.TestCase):
    HEADLINE = "WARNING: CPU: 0 PID: 100 at rxe_qp.c:7 rxe_qp_check+0x1c/0x90 [rdma_rxe]"
    DUMP = (log(HEADLINE, True), log("RIP: 0010:rxe_qp_check+0x1c/0x90 [rdma_rxe]"),
            log("rxe_create_qp+0x10/0x80 [rdma_rxe]"), log("rdma_rxe: something else"))

    def test_it_is_tied_to_its_call_in_every_output(self):
        path = record(create_qp(2), create_qp(3, notes={"kernel_log": [self.HEADLINE]}),
                      create_qp(4), *self.DUMP)
        (finding,) = support.json_lines(support.verbtrace("explain", "--json", path).stdout)
        self.assertEqual([finding[key] for key in ("finding", "seq", "verb", "object", "function")],
                         ["kernel_warning", 5, "create_qp", "qp2", "rxe_qp_check"])
        self.assertEqual(len(finding["kernel_log"]), 3)
        self.assertIn("qp2 = create_qp", support.verbtrace("report", "--markdown", path).stdout)
        for flags in (["--failed"], ["--markdown"], ["--failed", "--perfetto"]):
            self.assertIn(self.HEADLINE, support.verbtrace("report", *flags, path).stdout)

    def test_a_stray_one_hides_no_failure(self):
        self.assertEqual(causes(record(*self.DUMP, end(exit_status=1))),
                         ["kernel_warning", "program_failed"])
        path = record(*self.DUMP, create_qp(2, 513, errno="EINVAL"))
        self.assertIn("create_qp fails with EINVAL", support.verbtrace("report", "--markdown", path).stdout)

    def test_neither_chatter_nor_failures_crowd_it_out(self):
        path = record(*(create_qp(2, 513 + n, errno="EINVAL") for n in range(12)),
                      {"repeat": 20000, "lines": [log("rdma_rxe: chatter")]}, *self.DUMP)
        self.assertIn(self.HEADLINE, support.verbtrace("report", "--markdown", path).stdout)

    def test_only_the_same_fault_is_folded(self):
        again, other = self.HEADLINE.replace("CPU: 0", "CPU: 1"), self.HEADLINE.replace(":7", ":8")
        path = record(*self.DUMP, log(again, True), *self.DUMP[1:], log(other, True))
        groups = support.json_lines(support.verbtrace("explain", "--json", path).stdout)
        self.assertEqual([group["occurrences"] for group in groups], [2, 1])

    def test_a_headline_of_linux_7_loses_its_task_too(self):
        place = "WARNING: rxe_qp.c:7 at rxe_qp_check+0x1c/0x90 [rdma_rxe]"
        self.assertEqual(findings(record(log(place + ", CPU#1: app/100", True)))[0]["headline"], place)

    def test_the_headlines_of_one_oops_are_one_finding(self):
        oops = [log("BUG: kernel NULL pointer dereference, address: <address>", True),
                log("Oops: 0002 [#1] PREEMPT SMP NOPTI", True), log("RIP: 0010:rxe_bad+0x1/0x9")]
        self.assertEqual([finding["function"] for finding in findings(record(*oops, *self.DUMP))],
                         ["rxe_bad", "rxe_qp_check"])


class Strangers(unittest.TestCase):
    def test_any_values_in_any_order(self):
        draw = random.Random(16)
        models = [end(signal=11, address="0x1", call_site=[{}]), end("signal", signal=2),
                  thread("on_condition", 5, "ibv_destroy_cq"), thread("in_verb", stack=["f"]),
                  qp(1, older=True, unsent=True), qp(0, peer={"presence": "gone", "pid": 7}),
                  qp(None, not_ready=True), qp(2, peer={"presence": "here"}), *Warnings.DUMP,
                  Surroundings.OBSTACLE, Surroundings().lost(), Surroundings().lost("in_child"),
                  {"event": {"kind": "unfinished_call", "pid": PID, "kernel_log": [Warnings.HEADLINE]}}]
        values = [None, -1, 0, 19, 2**63 - 1, True, "", "end", "\x1b[2J", [], [1], {}]

        def spoil(line):
            return {"event": {key: draw.choice(values) if key != "kind" and draw.random() < 0.2 else value
                              for key, value in line["event"].items()}}

        for _ in range(30):
            path = record(*connect(2, B, 19), *map(spoil, draw.choices(models, k=6)))
            self.assertNotIn("\x1b", support.verbtrace("report", path, path).stdout)


class Surroundings(unittest.TestCase):
    REGISTER = call("reg_mr", {"pd": 0, "addr": 0x5010, "length": 64}, {"mr": 2})
    OBSTACLE = {"event": {"kind": "obstacle", "pid": PID, "obstacle": "no_node", "device": "mlx5_1",
                          "node": "uverbs1", "usable": 1, "process_failed": True}}

    def lost(self, loss="unmapped", start="0x5010", **keys):
        return {"event": {"kind": "lost_pages", "pid": PID, "object_kind": "mr", "file": 1, "handle": 2,
                          "loss": loss, "addr": "0x5010", "length": 64, "start": start, **keys}}

    def test_a_container_misses_only_the_device_that_it_names(self):
        for word, cause in ("UCX_NET_DEVICES=mlx5_1:1", "no_node"), ("mlx5_10", "program_failed"):
            self.assertEqual(causes(record(self.OBSTACLE, end(exit_status=1), command=["env", word])), [cause])

    def test_when_a_region_counts_as_stale(self):
        kept, gap = self.lost(abandoned=True), {"event": {"kind": "lost", "count": 1}}
        for lines, expected in (
                ([kept], ["stale_region"]),
                ([self.lost(then_sent=True), end(signal=2)], ["stale_region"]),
                ([self.lost(), end(exit_status=1)], ["stale_region"]),
                ([self.lost("discarded"), end(signal=6)], ["stale_region"]),
                ([self.lost()], []),
                ([self.lost(), end(exit_status=0)], []),
                ([kept, end(exit_status=0)], ["stale_region"]),
                ([self.lost(then_sent=True, has_cache=True)], []),
                ([self.lost("discarded", abandoned=True)], []),
                ([kept, gap], []),
                ([kept, end(signal=2)], []),
                ([kept, create_qp(3, 513, errno="EINVAL"), end(exit_status=1)], [])):
            with self.subTest(lines):
                self.assertEqual(causes(record(self.REGISTER, *lines)), expected)

    def test_a_bug_report_tries_no_scenario(self):
        path = record(self.REGISTER, self.lost(), end(exit_status=1))
        self.assertNotIn("To reproduce", support.verbtrace("report", "--markdown", path).stdout)

    def test_what_a_child_touched(self):
        for address, words in ("0x5008", "shares a page"), ("0x504f", "the region itself"):
            (finding,) = findings(record(self.REGISTER, self.lost("in_child", address), end(signal=11)))
            self.assertIn(words, finding["cause"])
