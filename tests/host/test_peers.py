"""Pairing the ends of connections across made-up recordings, derived CM events and short grants."""

import unittest

import support
import synthetic
from support import select
from synthetic import call, create_qp, modify_qp

A, B = "::ffff:192.0.2.1", "::ffff:192.0.2.2"
RTR = "STATE|AV|PATH_MTU|DEST_QPN|RQ_PSN"
RTS = "STATE|SQ_PSN|TIMEOUT|RETRY_CNT|RNR_RETRY"
HOUR_NS = 3600 * 10**9


def host(name, gid, gid_type="RoCE v2", **facts):
    line = synthetic.host(name, gid, **facts)
    line["host"]["devices"][0]["ports"][0]["gids"][0]["type"] = gid_type
    return line


def pause(milliseconds):
    return {"wait": milliseconds * 10**6}


def connect(handle, dgid, dest, mtu=1024, rq_psn=0):
    path = {"ah_attr.is_global": 1, "ah_attr.grh.dgid": dgid, "dest_qp_num": dest}
    return [create_qp(handle), modify_qp(handle, "INIT", "STATE|PORT", {"port_num": 1}),
            modify_qp(handle, "RTR", RTR, {**path, "path_mtu": mtu, "rq_psn": rq_psn}),
            modify_qp(handle, "RTS", RTS, {"timeout": 10, "retry_cnt": 1})]


def completion(status, qp_num=18, **request):
    return {"event": {
        "kind": "completion", "status": f"IBV_WC_{status}", "failed": status != "WR_FLUSH_ERR",
        "device": "rxe0", "qp_num": qp_num, "pid": synthetic.PID, "source": "driver",
        "work_request": {"opcode": "IBV_WR_RDMA_WRITE", "length": 2048, **request}}}


def sender(*last, **facts):
    return synthetic.recording(host("alpha", A, **facts), *synthetic.start(), *connect(2, B, 19),
                               pause(10), *last)


def receiver(*lines, gid_type="RoCE v2", clock=0):
    return synthetic.recording(host("beta", B, gid_type, start_realtime_ns=10**18 + clock),
                               *synthetic.start(), *lines)


class TwoHosts(unittest.TestCase):
    def explain(self, *paths):
        self.events = support.report("--failed", *paths)
        return select(self.events, "completion", host="alpha")[0]

    def assert_silence(self, cause_id, *lines, **options):
        event = self.explain(sender(completion("RETRY_EXC_ERR")), receiver(*lines, **options))
        self.assertEqual(event["cause_id"], cause_id, event["cause"])
        return event

    def findings(self):
        return [finding["finding"] for finding in select(self.events, "finding")]

    def test_mtu_mismatch(self):
        event = self.explain(sender(completion("REM_INV_REQ_ERR")),
                             receiver(*connect(3, A, 18, mtu=256)))
        self.assertEqual((event["cause_id"], event["peer"]["host"]), ("mtu_mismatch", "beta"))
        self.assertEqual(event["fix"], {"text": "set path_mtu=256 at both ends", "verified": False})
        self.assertEqual(self.findings(), ["mtu_mismatch"])

    def test_mtu_is_not_blamed_for_a_message_that_fits(self):
        event = self.explain(sender(completion("RETRY_EXC_ERR", length=64)),
                             receiver(*connect(3, A, 18, mtu=256)))
        self.assertEqual(event["cause_id"], "packet_loss")

    def test_packet_loss_whatever_the_clocks_say(self):
        for clock in (-HOUR_NS, 0, HOUR_NS):
            event = self.assert_silence("packet_loss", *connect(3, A, 18), pause(50),
                                        call("destroy_qp", {"qp": 3}), clock=clock)
            self.assertNotIn("MTU", event["cause"])
            self.assertEqual(self.findings(), [])

    def test_destroyed_peer_whatever_the_clocks_say(self):
        for clock in (-HOUR_NS, HOUR_NS):
            event = self.explain(
                sender(pause(50), completion("RETRY_EXC_ERR")),
                receiver(*connect(3, A, 18), call("destroy_qp", {"qp": 3}), clock=clock))
            self.assertEqual(event["cause_id"], "peer_gone")

    def test_disagreements(self):
        self.assert_silence("psn_mismatch", *connect(3, A, 18, rq_psn=7))
        self.assertEqual(self.findings(), ["psn_mismatch"])
        self.assert_silence("gid_type_mismatch", *connect(3, A, 18), gid_type="RoCE v1")
        self.assertEqual(self.findings(), ["gid_type_mismatch"])
        self.assert_silence("peer_connected_elsewhere", *connect(3, A, 99))

    def test_wrong_number_is_corrected_from_the_other_end(self):
        event = self.assert_silence("no_such_qp", *connect(5, A, 18))
        self.assertIn("dest_qp_num=21", event["fix"]["text"])

    def test_lost_records_withhold_the_claim(self):
        self.assert_silence("no_answer", {"event": {"kind": "lost", "count": 3}})

    def test_subnets_are_a_failure_only_if_nothing_gets_through(self):
        netdevs = [{"name": "d0", "addresses": ["192.0.2.1/31"]}]
        peer = receiver(*connect(3, A, 18))
        (remark,) = select(support.report(sender(netdevs=netdevs), peer), "finding")
        self.assertEqual((remark["finding"], remark["failed"]), ("subnet_mismatch", False))
        event = self.explain(sender(completion("RETRY_EXC_ERR"), netdevs=netdevs), peer)
        self.assertIn("different subnets", event["cause"])
        self.assertEqual(self.findings(), ["subnet_mismatch"])

    def test_one_end_alone_gets_no_guess(self):
        for status in ("RETRY_EXC_ERR", "REM_ACCESS_ERR", "REM_INV_REQ_ERR"):
            event = self.explain(sender(completion(status, rkey=5, remote_addr="0x10")))
            self.assertIn("The cause is unknown", event["cause"])

    def test_the_earliest_cause_leads(self):
        # By its clock, the peer fails an hour after the completion that it causes.
        files = [sender(completion("RETRY_EXC_ERR")),
                 receiver(create_qp(3), modify_qp(3, "RTR", errno="EINVAL"), clock=HOUR_NS)]
        event = self.explain(*files)
        self.assertEqual((event["cause_id"], event["consequence"]), ("peer_not_ready", True))
        text = support.verbtrace("report", "--failed", *files).stdout
        self.assertLess(text.index("EINVAL"), text.index("IBV_WC_RETRY_EXC_ERR"))

    def test_evidence_outlives_many_later_objects(self):
        region = call("reg_mr", {"pd": 0, "iova": 4096, "length": 100, "access": "REMOTE_WRITE"},
                      {"mr": 9, "lkey": 5, "rkey": 5})
        path = synthetic.recording(
            host("alpha", A), *synthetic.start(), region, *connect(2, A, 19), *connect(3, A, 18),
            completion("REM_ACCESS_ERR", rkey=5, remote_addr="0x1000"),
            call("dereg_mr", {"mr": 9}), call("destroy_qp", {"qp": 3}), synthetic.churn(17000))
        self.assertIn("2048 bytes at offset 0 of a 100-byte region", self.explain(path)["cause"])

    def test_a_bare_status_is_tied_to_the_only_qp(self):
        said = completion("RNR_RETRY_EXC_ERR")
        del said["event"]["qp_num"], said["event"]["work_request"]
        self.assertEqual(self.explain(sender(said))["object"], "qp1")
        self.assertIsNone(self.explain(sender(create_qp(4), said))["object"])

    def test_requests_of_different_kinds_do_not_fold(self):
        path = sender(*connect(3, B, 20), completion("REM_ACCESS_ERR"),
                      completion("REM_ACCESS_ERR", qp_num=19, opcode="IBV_WR_RDMA_READ"))
        text = support.verbtrace("report", "--failed", path).stdout
        self.assertEqual((text.count("completion of"), text.count("2 times")), (2, 0))

    def test_an_invalid_message_is_not_called_too_long(self):
        refused = completion("REM_INV_REQ_ERR")
        refused["event"].update(queue="receive", work_request={"length": 100})
        self.assertEqual(self.explain(sender(refused))["cause_id"], "unknown")

    def test_an_opcode_that_the_qp_type_lacks(self):
        for qp_type, opcode, cause_id in [("UC", "RDMA_READ", "wrong_opcode"), ("UC", "RDMA_WRITE", "unknown"),
                                          ("UD", "RDMA_WRITE", "wrong_opcode"), ("RC", "RDMA_READ", "unknown")]:
            made = create_qp(3)
            made["args"]["qp_type"] = qp_type
            event = self.explain(sender(made, completion("LOC_QP_OP_ERR", 19, opcode=f"IBV_WR_{opcode}")))
            self.assertEqual(event["cause_id"], cause_id, (qp_type, opcode))

    def test_an_offset_in_place_of_an_address(self):
        region = call("reg_mr", {"pd": 0, "addr": 0x7000, "iova": 0x7000, "length": 4096, "access": "REMOTE_WRITE"},
                      {"mr": 5, "lkey": 9, "rkey": 9})
        event = self.explain(sender(completion("REM_ACCESS_ERR", rkey=9, remote_addr="0x10")),
                             receiver(region, *connect(3, A, 18)))
        self.assertEqual(event["fix"]["text"], "give an address and not an offset: add 0x7000")

    def test_rights_that_were_withdrawn_afterwards_are_not_blamed(self):
        def cause(*lines):
            path = synthetic.recording(host("alpha", A), *synthetic.start(), *connect(2, A, 19),
                                       *connect(3, A, 18), pause(10), *lines)
            return self.explain(path)["cause_id"]

        withdraw = modify_qp(3, "RTS", "ACCESS_FLAGS", {"qp_access_flags": 0})
        self.assertEqual(cause(withdraw, pause(10), completion("REM_INV_REQ_ERR")), "qp_rights")
        self.assertEqual(cause(completion("REM_INV_REQ_ERR"), pause(10), withdraw), "unknown")

    def test_what_follows_from_a_fault_gets_no_natural_cause(self):
        def labels(rule):
            return {"injected": True, "backend": "lsm", "rule": rule}

        def assert_injected(failure, *lines):
            event = self.explain(synthetic.recording(host("alpha", A), *synthetic.start(),
                                                     *connect(2, A, 19), *lines, pause(500), failure))
            self.assertEqual((event["cause_id"], event["injected"]), ("injected", True))

        made, *rest = connect(3, A, 18)
        assert_injected(completion("RETRY_EXC_ERR"), {**made, "notes": labels("create_qp:set=qp_num=19")}, *rest)
        assert_injected(completion("RETRY_EXC_ERR"), made, *rest, {"event": {
            "kind": "qp_error", "failed": True, "device": "rxe0", "qp_num": 19, **labels("modify_qp:qp=error")}})
        assert_injected(completion("REM_ACCESS_ERR", rkey=9), made, *rest,
                        call("reg_mr", {"pd": 0}, {"mr": 5, "lkey": 8, "rkey": 9}, notes=labels("reg_mr:set=rkey=9")))

    def test_flushes(self):
        flush = completion("WR_FLUSH_ERR")
        self.assertTrue(self.explain(sender(flush))["failed"])
        asked = support.report("--failed", sender(modify_qp(2, "ERR"), flush))
        self.assertEqual(select(asked, "completion"), [])

    def test_a_ring_of_hosts_with_the_same_numbers(self):
        def gid(rank):
            return f"::ffff:10.0.0.{rank % 100 + 1}"

        directory = support.temp_dir()
        files = {directory / f"{rank}.data": [
            host(f"node{rank}", gid(rank)), *synthetic.start(), *connect(2, gid(rank + 1), 19),
            *connect(3, gid(rank - 1), 18, mtu=512 if rank == 42 else 1024)] for rank in range(100)}
        synthetic.write(files)
        (finding,) = select(support.report("--failed", *files), "finding")
        self.assertEqual({finding["local"]["host"], finding["peer"]["host"]}, {"node41", "node42"})


def cm(verb, args=None, reply=None, **keys):
    return call(verb, args, reply, fd=2, **keys)


def cm_event(event, **keys):
    return cm("rdma_get_cm_event", reply={"id": 7, "event": event}, **keys)


def derived(kind, *lines):
    path = synthetic.recording(synthetic.host(), *synthetic.start(),
                               cm("rdma_create_id", reply={"id": 7}), *lines)
    return select(support.report(path), kind)


class CmEvents(unittest.TestCase):
    def test_made_up_route_error(self):
        kernels, made = derived("cm_event", cm_event("ROUTE_RESOLVED"),
                                cm("rdma_query", {"id": 7}, errno="EINVAL"))
        self.assertFalse(kernels["failed"])
        self.assertEqual((made["event"], made["made_by"], made["object"], made["failed"]),
                         ("RDMA_CM_EVENT_ROUTE_ERROR", "librdmacm", "id1", True))
        self.assertIn("EINVAL", made["reason"])

    def test_made_up_connect_error_needs_the_librarys_clean_up(self):
        steps = [create_qp(2), cm_event("CONNECT_RESPONSE"),
                 cm("rdma_init_qp_attr", {"id": 7, "qp_state": "INIT"}),
                 modify_qp(2, "RTR", errno="EINVAL")]
        self.assertEqual(derived("cm_event", *steps, modify_qp(2, "ERR"))[-1]["event"],
                         "RDMA_CM_EVENT_CONNECT_ERROR")
        self.assertEqual(len(derived("cm_event", *steps, call("destroy_qp", {"qp": 2}))), 1)

    def test_a_later_failure_of_the_program_makes_no_event(self):
        events = derived("cm_event", cm_event("ADDR_RESOLVED"), cm("rdma_query", {"id": 7}),
                         cm("rdma_resolve_route", {"id": 7}, errno="EINVAL"))
        self.assertEqual([event["failed"] for event in events], [False])

    def test_the_network_is_the_one_noted_at_the_event(self):
        *lines, event = attempt(7, "none", "198.51.100.9:7", "ADDR_ERROR", -110)
        event["notes"] = {"network": {"routes": [{"dst": "198.51.100.0/24", "dev": "pod0"}]}}
        self.assertIn("nobody answered for 198.51.100.9 on pod0", derived("cm_event", *lines, event)[0]["cause"])

    def test_injected_event_keeps_its_labels_and_gets_no_natural_cause(self):
        labels = {"injected": True, "backend": "lsm", "rule": "a rule"}
        (event,) = derived("cm_event", cm_event("ROUTE_ERROR", notes=labels))
        self.assertLessEqual(labels.items(), event.items())
        self.assertEqual(event["cause"], "It was injected by the rule a rule")


def attempt(handle, source, destination, event, status=0):
    return [cm("rdma_create_id", reply={"id": handle}),
            cm("rdma_resolve_addr", {"id": handle, "src_addr": source, "dst_addr": destination}),
            cm("rdma_get_cm_event", reply={"id": handle, "event": event, "status": status})]


def request(handle, source, destination, answer, **keys):
    lines = [cm("rdma_get_cm_event", reply={"id": handle, "event": "CONNECT_REQUEST"}, **keys),
             cm("rdma_query", {"id": handle}, {"src_addr": source, "dst_addr": destination}, **keys),
             cm(f"rdma_{answer}", {"id": handle}, **keys)]
    if answer == "accept":
        lines.append(cm("rdma_get_cm_event", reply={"id": handle, "event": "ESTABLISHED"}, **keys))
    return lines


class Recoveries(unittest.TestCase):
    REJECTED = attempt(1, "192.0.2.1:5001", "192.0.2.2:80", "REJECTED", 28)
    ACCEPTED = request(2, "192.0.2.1:80", "192.0.2.2:5002", "accept")

    def is_recovered(self, lines, *others):
        paths = [synthetic.recording(host("alpha", A), *synthetic.start(), *lines), *others]
        (event,) = select(support.report(*paths), "cm_event", event="RDMA_CM_EVENT_REJECTED")
        self.assertEqual(len(select(support.report("--failed", *paths), "cm_event")), event["failed"])
        self.assertNotEqual(event["recovered"], event["failed"])
        self.assertEqual("despite 1 RDMA_CM_EVENT_REJECTED" in support.verbtrace("report", *paths).stdout,
                         event["recovered"])
        return event["recovered"]

    def test_only_a_later_connection_to_the_same_port_is_a_retry(self):
        same = attempt(2, "192.0.2.1:5003", "192.0.2.2:80", "CONNECT_RESPONSE")
        other = attempt(2, "192.0.2.1:5003", "192.0.2.2:81", "CONNECT_RESPONSE")
        self.assertTrue(self.is_recovered(self.REJECTED + same))
        self.assertFalse(self.is_recovered(same + self.REJECTED))
        self.assertFalse(self.is_recovered(self.REJECTED + other))

    def test_crossed_requests_in_one_recording(self):
        self.assertTrue(self.is_recovered(self.ACCEPTED + self.REJECTED))
        self.assertTrue(self.is_recovered(self.REJECTED + self.ACCEPTED))
        self.assertFalse(self.is_recovered([*self.ACCEPTED, pause(7000), *self.REJECTED]))
        nobody_listens = attempt(1, "192.0.2.1:5001", "192.0.2.2:80", "REJECTED", 8)
        self.assertFalse(self.is_recovered(self.ACCEPTED + nobody_listens))

    def test_crossed_requests_must_be_of_the_process_that_rejected(self):
        connects = attempt(1, "192.0.2.2:5002", "192.0.2.1:80", "CONNECT_RESPONSE")
        for pid, recovered in ((synthetic.PID, True), (synthetic.PID + 1, False)):
            peer = receiver(*connects, *request(2, "192.0.2.2:80", "192.0.2.1:5001", "reject", pid=pid))
            self.assertEqual(self.is_recovered(self.ACCEPTED + self.REJECTED, peer), recovered)


class ShortGrants(unittest.TestCase):
    def query(self, **caps):
        return call("query_qp", {"qp": 2}, {f"cap.{name}": size for name, size in caps.items()})

    def test_at_creation(self):
        (finding,) = derived("finding", call("create_cq", {"cqe": 64}, {"cq": 5, "cqe": 63}))
        self.assertEqual(finding["shortfalls"], [{"field": "cqe", "asked": 64, "granted": 63}])

    def test_at_a_later_query(self):
        (finding,) = derived("finding", create_qp(2, 13), self.query(max_send_wr=8, max_recv_wr=8))
        self.assertEqual(finding["shortfalls"],
                         [{"field": "cap.max_inline_data", "asked": 13, "granted": 0}])

    def test_larger_grants_and_queues_that_the_provider_sizes(self):
        for caps in ({"max_send_wr": 15, "max_recv_wr": 15, "max_inline_data": 16},
                     {"max_recv_wr": 8}):
            self.assertEqual(derived("finding", create_qp(2, 13), self.query(**caps)), [])
