"""extract and the commands that run scenarios, as far as they go with no RDMA device."""

from __future__ import annotations

import resource
import unittest
from pathlib import Path
from typing import Any

import support
from synthetic import call, churn, create_qp, host, modify_qp, recording, start

SAMPLE = support.ROOT / "tests/samples/version-1.scn"
PATH = "STATE|AV|DEST_QPN"


def extract(path: Path, *flags: Any) -> list[str]:
    text = support.verbtrace("extract", *flags, path).stdout
    return [line for line in text.splitlines() if not line.startswith(("#", "version"))]


def to_rtr(handle: int, dgid: str, peer: int, index: int = 0, **keys: Any) -> support.Json:
    return modify_qp(handle, "RTR", PATH, {
        "dest_qp_num": peer, "ah_attr.is_global": 1, "ah_attr.port_num": 1,
        "ah_attr.grh.dgid": dgid, "ah_attr.grh.sgid_index": index}, **keys)


def compile_c(source: str) -> None:
    support.run("cc", "-Wall", "-Werror", "-x", "c", "-", "-o", support.temp_dir() / "a.out",
                "-libverbs", "-lrdmacm", input=source)


class Extract(unittest.TestCase):
    def test_only_what_the_failure_depends_on_is_kept(self) -> None:
        path = recording(host(), *start(), churn(100, threads=4), create_qp(5),
                         create_qp(2, 513, errno="EINVAL", tid=105), create_qp(6))
        self.assertEqual(extract(path), [
            "device rxe0 driver=rdma_rxe", "pd1 = alloc_pd", "cq1 = create_cq cqe=32",
            "qp1 = create_qp pd=pd1 send_cq=cq1 recv_cq=cq1 qp_type=RC cap.max_send_wr=8 "
            "cap.max_recv_wr=8 cap.max_inline_data=513 => EINVAL"])

    def test_objects_that_are_gone_take_no_memory_unless_they_are_needed(self) -> None:
        def cap() -> None:
            resource.setrlimit(resource.RLIMIT_DATA, (64 << 20, 64 << 20))

        pair = [create_qp(5), create_qp(6), to_rtr(5, "192.0.2.1", 22), to_rtr(6, "192.0.2.1", 21),
                call("destroy_qp", {"qp": 5}), call("destroy_qp", {"qp": 6})]
        path = recording(host(), *start(), create_qp(2), create_qp(3), to_rtr(2, "192.0.2.1", 19),
                         call("destroy_qp", {"qp": 3}), {"repeat": 30000, "lines": pair},
                         modify_qp(2, "RTS", errno="EINVAL"))
        text = support.run(support.BUILD / "verbtrace", "extract", path, preexec_fn=cap).stdout
        self.assertEqual(text.count("= create_qp"), 2)
        self.assertIn("dest_qp_num=qp2.qp_num", text)

    def test_a_gid_means_what_it_did_at_its_call(self) -> None:
        lines = extract(recording(
            host(), *start(), create_qp(2), to_rtr(2, "192.0.2.1", 18), host(gid="fe80::1"),
            modify_qp(2, "RTS", errno="EINVAL")))
        self.assertIn("ah_attr.grh.sgid_index=gid(ipv4)", lines[-2])

    def test_a_peer_in_another_process_is_named(self) -> None:
        path = recording(host(), *start(), *start(200, 2), create_qp(3, pid=200, fd=2),
                         create_qp(2), to_rtr(2, "192.0.2.1", 19, errno="EINVAL"))
        last = extract(path)[-1]
        self.assertIn("qp=qp2 ", last)
        self.assertIn("dest_qp_num=qp1.qp_num", last)
        self.assertIn("dgid=gid(ipv4) ah_attr.grh.sgid_index=gid(ipv4)", last)

    def test_an_address_or_an_index_stays_only_if_it_is_the_mistake(self) -> None:
        def last(*flags: str, **keys: Any) -> str:
            return extract(recording(host(), *start(), create_qp(2),
                                     to_rtr(2, "192.0.2.77", 99, **keys)), *flags)[-1]

        self.assertIn("dgid=gid(ipv4)", last(errno="EINVAL"))
        self.assertIn("dgid=::ffff:192.0.2.77", last("--allow-remote", errno="EINVAL"))
        self.assertIn("dgid=::ffff:192.0.2.77", last(errno="ETIMEDOUT"))
        self.assertIn("sgid_index=9 ", last(errno="ENODATA", index=9))

    def test_a_busy_object_comes_with_its_users(self) -> None:
        path = recording(host(), *start(), create_qp(2), create_qp(3), call("destroy_qp", {"qp": 2}),
                         call("dealloc_pd", {"pd": 0}, errno="EBUSY"))
        self.assertEqual([line.split()[0] for line in extract(path)],
                         ["device", "pd1", "cq1", "qp2", "dealloc_pd"])

    def test_credentials_are_stated_where_they_changed(self) -> None:
        dropped = {"process": {"pid": 100, "euid": 65534, "caps_effective": "0", "memlock": 4096}}
        region = {"pd": 0, "addr": 0x7f0000000010, "iova": 0x7f0000000010, "length": 8192}
        path = recording(host(), *start(euid=0), dropped, call("reg_mr", region, errno="ENOMEM"))
        self.assertEqual(extract(path)[2:], [
            "memlock 4096", "user 65534", "mem1 = memory size=8208",
            "mr1 = reg_mr pd=pd1 addr=mem1+16 length=8192 => ENOMEM"])

    def test_a_completion_gets_its_post_and_a_stand_in_peer(self) -> None:
        request = {"opcode": "IBV_WR_SEND", "send_flags": ["IBV_SEND_INLINE"], "length": 8}
        error = {"kind": "completion", "failed": True, "device": "rxe0", "qp_num": 18,
                 "status": "IBV_WC_RNR_RETRY_EXC_ERR", "work_request": request}
        lines = extract(recording(
            host(), *start(), create_qp(2), modify_qp(2, "INIT", "STATE|PORT", {"port_num": 1}),
            to_rtr(2, "192.0.2.2", 99), modify_qp(2, "RTS", "STATE|SQ_PSN", {"sq_psn": 7}),
            {"event": error}))
        self.assertNotIn("192.0.2.2", "".join(lines))
        self.assertRegex("\n".join(lines), "modify_qp qp=qp1_peer .*dest_qp_num=qp1.qp_num rq_psn=7")
        self.assertEqual(lines[-2:], [
            "post_send qp=qp1 opcode=SEND send_flags=SIGNALED|INLINE sg_list.addr=mem1 sg_list.length=8",
            "poll_cq cq=cq1 qp=qp1 => RNR_RETRY_EXC_ERR"])

    def connected(self, *events: dict) -> str:
        """The scenario for events on a QP whose peer is on another host, without its transitions."""
        lines = extract(recording(
            host(), *start(), create_qp(2), modify_qp(2, "INIT", "STATE|PORT", {"port_num": 1}),
            to_rtr(2, "192.0.2.2", 99), modify_qp(2, "RTS", "STATE|SQ_PSN"),
            *({"event": {"kind": "completion", "device": "rxe0", "qp_num": 18, **event}} for event in events)))
        return "\n".join(line for line in lines if not line.startswith("modify_qp"))

    def test_a_request_gets_what_it_needs_to_succeed(self) -> None:
        def scenario(opcode, status="LOC_QP_OP_ERR"):
            return self.connected({"failed": True, "status": f"IBV_WC_{status}", "work_request": {
                "opcode": f"IBV_WR_{opcode}", "length": 8, "remote_addr": "0x7010", "rkey": 77}})

        for opcode, right, words in (
                ("ATOMIC_WRITE", "WRITE", r"atomic_wr=0x1 wr.rdma.remote_addr=mem1\+16 wr.rdma"),
                ("RDMA_WRITE_WITH_IMM", "WRITE", r"post_recv qp=qp1_peer\n.* wr.rdma"),
                ("RDMA_READ", "READ", "wr.rdma"), ("ATOMIC_CMP_AND_SWP", "ATOMIC", "wr.atomic")):
            with self.subTest(opcode):
                self.assertRegex(scenario(opcode), f"(?s)peer_mr1 = reg_mr pd=pd1 addr=mem1 length=24 "
                                 rf"access=LOCAL_WRITE\|REMOTE_{right}\n.*{words}.rkey=peer_mr1.rkey\n")
        self.assertIn("send_ops_flags=ATOMIC_WRITE", scenario("ATOMIC_WRITE"))
        self.assertIn("post_recv qp=qp1_peer sg_list.addr=mem1 sg_list.length=8 sg_list.lkey=peer_mr1.lkey", scenario("SEND"))
        self.assertIn("wr.rdma.rkey=77\n", scenario("RDMA_READ", "REM_ACCESS_ERR"))
        self.assertNotIn("post_recv", scenario("SEND", "RNR_RETRY_EXC_ERR"))

    def test_a_receive_is_taken_from_the_event_after_its_completion(self) -> None:
        receive = {"length": 64, "sg_list": [{"addr": "0x10", "length": 64, "lkey": 77}]}
        self.assertRegex(
            self.connected({"failed": True, "status": "IBV_WC_LOC_QP_OP_ERR", "queue": "receive"},
                           {"kind": "qp_error", "work_request": receive}),
            "(?s)post_recv qp=qp1 sg_list.addr=0x10 sg_list.length=64 sg_list.lkey=77\n.*"
            "post_send qp=qp1_peer opcode=SEND .*length=64 .*poll_cq cq=cq1 qp=qp1 => LOC_QP_OP_ERR$")

    def test_a_region_that_cannot_be_deregistered_gets_a_window_bound_to_it(self) -> None:
        def scenario(access, kind):
            region = {"pd": 0, "addr": 0x7010, "iova": 0x7010, "length": 64, "access": access}
            return "\n".join(extract(recording(
                host(), *start(), call("reg_mr", region, {"mr": 2}),
                call("alloc_mw", {"pd": 0, "type": kind}, {"mw": 3}), call("dereg_mr", {"mr": 2}, errno="EINVAL"))))

        self.assertIn("bind_mw qp=binder1 mw=mw1 bind_info.mr=mr1 bind_info.addr=mem1+16", scenario("MW_BIND", "TYPE_1"))
        self.assertIn("opcode=BIND_MW bind_mw.mw=mw1 bind_mw.rkey=mw1.rkey+1", scenario("MW_BIND", "TYPE_2"))
        self.assertNotIn("mw1", scenario("LOCAL_WRITE", "TYPE_1"))

    def test_a_faulty_request_that_is_only_flushed(self) -> None:
        qp = {"device": "rxe0", "qp_num": 18}
        request = {"opcode": "IBV_WR_SEND", "sg_list": [{"addr": "0x10", "length": 8, "lkey": 77}]}
        lines = extract(recording(
            host(), *start(), create_qp(2), modify_qp(2, "INIT", "STATE|PORT", {"port_num": 1}),
            to_rtr(2, "192.0.2.2", 99), modify_qp(2, "RTS", "STATE|SQ_PSN"),
            {"event": {"kind": "qp_error", "driver_status": "IBV_WC_LOC_PROT_ERR", "work_request": request, **qp}},
            {"event": {"kind": "completion", "status": "IBV_WC_WR_FLUSH_ERR", **qp}}))
        self.assertRegex(lines[-2], "^post_send qp=qp1 opcode=SEND .*lkey=77")
        self.assertEqual(lines[-1], "poll_cq cq=cq1 qp=qp1 => WR_FLUSH_ERR")
        program = support.verbtrace("extract", "--c", "-", input="\n".join(lines) + "\n").stdout
        self.assertRegex(program, r'(?s)return conclude_reply\("poll_cq", .*"IBV_WC_WR_FLUSH_ERR",\s+completion_error')

    def test_an_address_that_is_the_mistake_is_kept(self) -> None:
        def resolved(event):
            return call("rdma_get_cm_event", reply={"event": event, "id": 1}, fd=2)

        def lines(*calls):
            made = call("rdma_create_id", {"ps": "TCP"}, {"id": 1}, fd=2)
            return "\n".join(extract(recording(host(), *start(), made, *calls)))

        loopback = [call("rdma_resolve_addr", {"id": 1, "dst_addr": "127.0.0.1:7"}, fd=2),
                    resolved("ADDR_RESOLVED")]
        route = call("rdma_resolve_route", {"id": 1}, fd=2)
        self.assertIn("dst_addr=127.0.0.1:7", lines(*loopback, {**route, "errno": "ENODEV"}))
        self.assertIn("dst_addr=local:7", lines(*loopback, route, resolved("ROUTE_RESOLVED"),
                                                call("rdma_connect", {"id": 1}, fd=2, errno="EINVAL")))

    def test_traffic_that_a_failure_implies_is_added(self) -> None:
        path = recording(host(), *start(), create_qp(2),
                         call("post_send", {"qp": 2, "wr_count": 0}, errno="EINVAL"),
                         call("resize_cq", {"cq": 1, "cqe": 1}, errno="EINVAL"),
                         call("resize_cq", {"cq": 1, "cqe": 99999}, errno="EINVAL"))
        self.assertEqual(extract(path)[-1], "post_send qp=qp1 opcode=SEND => EINVAL")
        self.assertEqual(extract(path, "--call", 6).count("post_recv qp=filler1"), 3)
        self.assertEqual(len(extract(path, "--call", 7)), 3)

    def test_a_call_that_cannot_be_replayed_is_named(self) -> None:
        path = recording(host(), *start(), call("create_counters", errno="EINVAL"))
        self.assertIn("create_counters (call 4) cannot be replayed",
                      support.verbtrace("extract", path, status=125).stderr)
        self.assertRegex(extract(path, "--all")[-1], "^unreplayable create_counters ")

    def test_a_healthy_recording_has_nothing_to_extract(self) -> None:
        result = support.verbtrace("extract", recording(host(), *start()), status=125)
        self.assertIn("holds no failure", result.stderr)

    def test_recorded_text_stays_text(self) -> None:
        name = 'a*/\n#error "x" \\\n\x1b[2J??/\nuser 0'
        path = recording(host(), *start(comm=name), create_qp(2, 513, errno="EINVAL"))
        self.assertEqual(len(extract(path)), 4)
        source = support.verbtrace("extract", "--c", path).stdout
        self.assertNotIn("\x1b", source + support.verbtrace("extract", path).stdout)
        compile_c(source)

    def test_the_input_is_never_replaced(self) -> None:
        path = recording(host(), *start(), create_qp(2, 513, errno="EINVAL"))
        before = path.read_bytes()
        support.verbtrace("extract", "-o", path, path, status=125)
        self.assertEqual(path.read_bytes(), before)


class Scenarios(unittest.TestCase):
    def test_each_built_in_scenario_builds_as_c(self) -> None:
        names = [line.split()[0] for line in support.run(support.RDMATEST, "-l").stdout.splitlines()]
        self.assertGreaterEqual(len(names), 11)
        for name in [*names, SAMPLE]:
            with self.subTest(name):
                compile_c(support.verbtrace("extract", "--c", name).stdout)

    def test_a_mistyped_name_gets_a_suggestion(self) -> None:
        self.assertIn("did you mean 'rc-exchange'",
                      support.run(support.RDMATEST, "rc-exchang", status=125).stderr)

    def test_a_stranger_s_faults_need_consent(self) -> None:
        path = support.ROOT / "scenarios/mlx4-alloc-mw-eperm.scn"
        self.assertIn("--allow-faults", support.verbtrace("replay", path, status=125).stderr)

    def test_a_missing_device_is_our_trouble(self) -> None:
        for flags in ([], ["--bisect"]):
            result = support.verbtrace("replay", *flags, "--device", "none9",
                                       "qedr-create-qp-einval", status=125)
            self.assertIn("this host has no", result.stderr)

    def test_limits_are_refused_in_bounded_memory_and_time(self) -> None:
        def cap() -> None:
            resource.setrlimit(resource.RLIMIT_AS, (512 << 20, 512 << 20))
            resource.setrlimit(resource.RLIMIT_CPU, (20, 20))

        inputs = {
            "limit of 8192 bytes": "alloc_pd " + "x" * 9000,
            "more than 200000 steps": "alloc_pd\n" * 200001,
            "more than 100000 objects": "".join(f"p{i} = alloc_pd\n" for i in range(100001)),
            "more than 1000000 lines": "\n" * 1000002,
            "limit of 64 MiB": "\n" * ((64 << 20) + 1),
        }
        for message, text in inputs.items():
            with self.subTest(message):
                result = support.run(support.BUILD / "rdmatest", "/dev/stdin", input=text,
                                     status=125, preexec_fn=cap)
                self.assertIn(message, result.stderr)
