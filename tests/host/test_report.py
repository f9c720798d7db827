"""What `report` and `explain` print for recordings, with no root and no RDMA."""

from __future__ import annotations

import os
import pty
import unittest

import support
import synthetic
from support import select, verbtrace
from synthetic import call, create_qp, host, start

ORIGIN = {"origin": {"function": "check_caps", "module": "drv", "how": "live"},
          "stack": ["check_caps", "make_qp"]}
CHECK = {"text": "cap->max_inline_data (513) > dev->limit (512)", "function": "check_caps",
         "relation": ">", "values": [{"name": "cap->max_inline_data", "value": 513},
                                     {"name": "dev->limit", "value": 512}]}


def failing(*more, **facts):
    return synthetic.recording(host(**facts), *start(), create_qp(2, 513, errno="EINVAL",
                                                                 notes=ORIGIN), *more)


def on_terminal(*arguments, **environment):
    master, slave = pty.openpty()
    support.run(support.VERBTRACE, *arguments, stdout=slave,
                env={"TERM": "xterm", "NO_COLOR": "", **environment})
    os.close(slave)
    text = os.read(master, 65536).decode()
    os.close(master)
    return text


class Report(unittest.TestCase):
    def test_a_call_has_the_promised_keys(self):
        events = support.report(failing())
        self.assertEqual(events[0]["kind"], "host")
        failed = events[-1]
        self.assertEqual(
            {key: failed[key] for key in ("host", "seq", "pid", "device", "verb", "errno",
                                          "harmless", "injected", "origin", "stack")},
            {"host": "alpha", "seq": 4, "pid": 100, "device": "rxe0", "verb": "create_qp",
             "errno": "EINVAL", "harmless": False, "injected": False, **ORIGIN})
        self.assertEqual(failed["args"]["qp_type"], "IBV_QPT_RC")
        self.assertEqual(failed["args"]["cap"]["max_inline_data"], 513)
        self.assertEqual([earlier["object"] for earlier in failed["history"]], ["pd1", "cq1"])

    def test_text_has_lines_a_table_and_failures(self):
        text = verbtrace("report", failing()).stdout
        self.assertIn("cq1 = create_cq cqe=32 => cqe=32\n", text)
        self.assertRegex(text, r"\ncreate_qp +1 +1 ")
        self.assertIn("create_qp on rxe0 failed with EINVAL (app, pid 100, call 4)\n", text)
        self.assertIn("  origin   check_caps [drv] < make_qp\n", text)

    def test_failed_keeps_only_real_failures(self):
        path = failing(call("query_gid", {"index": 3}, errno="ENODATA"))
        self.assertEqual([event["seq"] for event in support.report("--failed", path)], [4])

    def test_failures_beyond_those_held_in_memory_are_all_listed(self):
        path = failing({"repeat": 21000, "lines": [call("alloc_pd", errno="ENOMEM")]})
        self.assertEqual(verbtrace("report", "--failed", "--json", path).stdout.count("\n"), 21001)
        self.assertIn("ENOMEM (app, pid 100, call 5), 21000 times",
                      verbtrace("report", "--failed", path).stdout)

    def test_like_failures_fold_and_unlike_ones_do_not(self):
        other = failing(create_qp(3, 600, errno="EINVAL", notes=ORIGIN), name="beta")
        text = verbtrace("report", "--failed", failing(), other).stdout
        self.assertEqual(text.count("failed with EINVAL"), 2)
        self.assertIn("(alpha, app, pid 100, call 4), 2 times in 2 recordings", text)

    def test_the_reports_of_one_loss_are_one_group(self):
        path = synthetic.recording(host(), *start(), *(
            {"event": {"kind": "lost", "count": count, "reason": "ring", "text": f"{count} events were lost"}}
            for count in (3, 4)))
        self.assertIn("2 times (7 events in all)", verbtrace("report", "--failed", path).stdout)

    def test_one_function_may_refuse_for_reasons_that_do_not_fold(self):
        def groups(*calls):
            path = synthetic.recording(host(), *start(), *calls)
            return verbtrace("report", "--failed", path).stdout.count("failed with")

        def bind(handle, address, **keys):
            return call("rdma_bind_addr", {"id": handle, "addr": address}, **keys)

        def register(**memory):
            return call("reg_mr", {"pd": 0, "length": 4096}, errno="EFAULT", notes={"memory": memory})

        refused = {"errno": "EINVAL", "fd": 2}
        self.assertEqual(groups(bind(1, "192.0.2.1:5000", **refused), bind(2, "192.0.2.2:5001", **refused)), 1)
        self.assertEqual(groups(bind(1, "192.0.2.1:5000", **refused), bind(2, "[fe80::1]:5000", **refused)), 2)
        self.assertEqual(groups(bind(1, "192.0.2.1:5000", **refused), bind(2, "192.0.2.1:6000", fd=2),
                                call("rdma_listen", {"id": 2}, fd=2), bind(2, "192.0.2.1:5000", **refused)), 2)
        self.assertEqual(groups(register(backing="unmapped", hole=True), register(backing="file", prot="r--")), 2)

    def test_a_long_history_keeps_the_state(self):
        tuning = call("modify_qp", {"qp": 2, "attr_mask": "MIN_RNR_TIMER", "min_rnr_timer": 3})
        path = synthetic.recording(host(), *start(), create_qp(2), synthetic.modify_qp(2, "RTS"),
                                   {"repeat": 30, "lines": [tuning]}, {**tuning, "errno": "EINVAL"})
        self.assertIn("qp_state=RTS", verbtrace("report", "--failed", path).stdout)

    def test_summary_counts_each_verb(self):
        rows = support.report("--summary", failing(call("alloc_pd", reply={"pd": 5})))
        self.assertEqual(select(rows, "summary", verb="alloc_pd")[0]["calls"], 2)
        self.assertEqual(select(rows, "summary", verb="create_qp")[0]["failed"], 1)

    def test_colour_is_for_terminals_that_want_it(self):
        path = failing()
        self.assertIn("\033[", on_terminal("report", "--failed", path))
        self.assertNotIn("\033[", on_terminal("report", "--failed", path, NO_COLOR="1"))
        self.assertNotIn("\033[", verbtrace("report", path).stdout)

    def test_markdown_has_the_failure_a_scenario_and_the_host(self):
        path = failing(name="secret7", gid="::ffff:203.0.113.9")
        text = verbtrace("report", "--markdown", path).stdout
        self.assertTrue(text.startswith("# RDMA: create_qp fails with EINVAL\n"))
        for part in ("check_caps", "cap.max_inline_data=513 => EINVAL", "secret7", "203.0.113.9"):
            self.assertIn(part, text)
        masked = verbtrace("report", "--markdown", "--mask", path).stdout
        self.assertIn("cap.max_inline_data=513 => EINVAL", masked)
        self.assertNotRegex(masked, r"secret7|203\.0\.113")

    def test_masking_spares_versions_that_look_like_addresses(self):
        path = failing(libraries={"libibverbs": "1.14.44.0", "librdmacm": "1.3.44.0"})
        self.assertIn("libibverbs=1.14.44.0 librdmacm=1.3.44.0",
                      verbtrace("report", "--markdown", "--mask", path).stdout)

    def test_mistakes_give_125_and_name_the_cause(self):
        for arguments, why in ((["report", "--json", "--markdown"], "only one of"),
                               (["report", "--mask"], "only with --markdown"),
                               (["report", "--faild"], "did you mean 'failed'"),
                               (["report", "/no/such.data"], "/no/such.data"),
                               (["reprot"], "did you mean 'report'")):
            self.assertIn(why, verbtrace(*arguments, status=125).stderr)

    def test_output_that_cannot_be_written_is_an_error(self):
        with open("/dev/full", "w", encoding="ascii") as full:
            result = verbtrace("report", failing(), stdout=full, status=125)
        self.assertIn("cannot write the output", result.stderr)

    def test_a_file_size_limit_is_an_error_and_leaves_nothing_that_looks_whole(self):
        directory, source = support.temp_dir(), failing()
        limited = ["prlimit", "--fsize=200", support.VERBTRACE]
        with open(directory / "text", "w", encoding="ascii") as text:
            support.run(*limited, "report", source, stdout=text, status=125)
        for command in "extract", "explain":
            result = support.run(*limited, command, "-o", directory / command, source, status=125)
            self.assertIn("File too large", result.stderr)
        self.assertEqual(sorted(path.name for path in directory.iterdir()), ["explain", "text"])
        self.assertIn("cut short", verbtrace("report", directory / "explain", status=None).stderr)


class Explain(unittest.TestCase):
    """The recorded driver exists nowhere, so nothing is replayed and no probe is loaded."""

    def recording(self, *calls):
        facts = host()
        facts["host"]["devices"][0]["driver"] = "no_such_driver"
        return synthetic.recording(facts, *start(memlock=65536, caps_effective="0x0"), *calls)

    def explain(self, *arguments):
        return support.json_lines(verbtrace("explain", "--json", *arguments).stdout)

    def test_recorded_facts_give_a_cause_but_no_verified_fix(self):
        path = self.recording(call("reg_mr", {"pd": 0, "length": 1 << 20}, errno="ENOMEM"))
        (answer,) = self.explain(path)
        self.assertNotIn("check", answer)
        self.assertIn("this host has", answer["check_unknown"])
        self.assertIn("RLIMIT_MEMLOCK of 64 KiB", answer["cause"])
        self.assertFalse(answer["fix"]["verified"])

    def test_a_containers_capabilities_do_not_count(self):
        for namespace, blamed in [(0xeffffffd, False), (0xf0000123, True)]:
            process = {"process": {"pid": synthetic.PID, "caps_effective": "0x1ffffffffff",
                                   "namespaces": {"user": namespace}}}
            (answer,) = self.explain(self.recording(
                process, call("reg_mr", {"pd": 0, "length": 1 << 20}, errno="ENOMEM")))
            self.assertEqual("user namespace" in answer.get("cause", ""), blamed)

    def test_a_busy_object_names_its_users(self):
        path = self.recording(create_qp(2), call("dealloc_pd", {"pd": 0}, errno="EBUSY"))
        self.assertEqual(self.explain(path)[0]["cause"], "pd1 is still used by qp1")

    def test_the_recording_alone_settles_these(self):
        group = {"qp": 2, "gid": "ff0e::1"}
        for cause, calls in {
            "pd has the handle 7, and this context has no such pd": [
                call("reg_mr", {"pd": 7}, errno="ENOENT")],
            "the range maps a file": [
                call("reg_mr", {"pd": 0, "addr": 4096, "length": 4096}, errno="EFAULT", notes={
                    "origin": {"function": "ib_umem_get", "module": "ib_uverbs"}, "memory": {"backing": "file", "start": "0x1000", "end": "0x2000", "prot": "rw-"}})],
            "RLIMIT_NOFILE": [call("create_comp_channel", errno="EMFILE")],
            "length is -4096 as a signed number": [
                call("reg_mr", {"pd": 0, "addr": 8192, "length": 2**64 - 4096}, errno="EINVAL")],
            "qp1 is still attached": [
                create_qp(2), call("attach_mcast", group), call("destroy_qp", {"qp": 2}, errno="EBUSY")],
        }.items():
            with self.subTest(cause):
                self.assertIn(cause, self.explain(self.recording(*calls))[0]["cause"])
        path = self.recording(create_qp(2), call("attach_mcast", group), call("detach_mcast", group),
                              call("destroy_qp", {"qp": 2}, errno="EBUSY"))
        self.assertNotIn("cause", self.explain(path)[0])

    def test_each_inlined_frame_is_shown_once(self):
        frames = [{"function": name, "file": "drv.c", "line": line}
                  for name, line in [("atomic_read", 1), ("check_caps", 2), ("make_qp", 3), ("make_qp", 4)]]
        check = {**CHECK, **frames[1], "inlined": frames}
        text = verbtrace("explain", self.recording(create_qp(2, 513, errno="EINVAL", notes={"check": check}))).stdout
        self.assertEqual([line.strip() for line in text.splitlines() if "drv.c" in line],
                         ["drv.c:2 in check_caps", "inlined at drv.c:3 in make_qp"])

    def test_no_cause_is_made_up(self):
        path = self.recording(create_qp(2, 513, errno="EINVAL"))
        self.assertFalse({"check", "cause", "fix"} & self.explain(path)[0].keys())
        self.assertIn("cause    unknown", verbtrace("explain", path).stdout)

    def test_an_injected_failure_gets_no_natural_cause(self):
        labels = {"injected": True, "backend": "module", "rule": "reg_mr:error=ENOMEM"}
        path = self.recording(call("reg_mr", {"pd": 0, "length": 1 << 20}, errno="ENOMEM",
                                   notes=labels))
        (answer,) = self.explain(path)
        self.assertIn("injected", answer["cause"])
        self.assertNotIn("fix", answer)

    def test_an_injected_event_is_not_called_unknown(self):
        labels = {"injected": True, "backend": "lsm", "rule": "rdma_get_cm_event:event=ROUTE_ERROR"}
        path = self.recording(call("rdma_get_cm_event", reply={"event": "ROUTE_ERROR", "id": 1},
                                   notes=labels))
        self.assertIn("injected", self.explain(path)[0]["cause"])

    def test_answers_are_saved_apart_from_the_input(self):
        path = self.recording(call("reg_mr", {"pd": 0, "length": 1 << 20}, errno="ENOMEM"))
        before = path.read_bytes()
        saved = path.with_name("answered.data")
        (answer,) = self.explain("-o", saved, path)
        self.assertEqual(support.report("--failed", saved)[0]["cause"], answer["cause"])
        self.assertIn("would alter", verbtrace("explain", "-o", path, path, status=125).stderr)
        self.assertEqual(path.read_bytes(), before)

    def test_a_saved_check_is_kept(self):
        path = self.recording(create_qp(2, 513, errno="EINVAL", notes={"check": CHECK}))
        self.assertEqual(self.explain(path)[0]["check"], CHECK)

    def test_call_chooses_the_failure(self):
        path = self.recording(create_qp(2, 513, errno="EINVAL"), call("alloc_pd", errno="ENOMEM"))
        self.assertEqual([answer["seq"] for answer in self.explain(path)], [4])
        self.assertEqual([answer["seq"] for answer in self.explain(path, "--call", 5)], [5])
        self.assertEqual([answer["seq"] for answer in self.explain("--all", path)], [4, 5])
        self.assertIn("did not fail", verbtrace("explain", "--call", 2, path, status=125).stderr)
        self.assertIn("no call 9", verbtrace("explain", "--call", 9, path, status=125).stderr)

    def test_a_healthy_recording_has_nothing_to_explain(self):
        result = verbtrace("explain", self.recording())
        self.assertEqual(result.stdout, "")
        self.assertIn("nothing failed in 3 calls", result.stderr)
