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

    def assert_unanswered(self, cause_id, *lines, **options):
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
            event = self.assert_unanswered("packet_loss", *connect(3, A, 18), pause(50),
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
        self.assert_unanswered("psn_mismatch", *connect(3, A, 18, rq_psn=7))
        self.assertEqual(self.findings(), ["psn_mismatch"])
        self.assert_unanswered("gid_type_mismatch", *connect(3, A, 18), gid_type="RoCE v1")
        self.assertEqual(self.findings(), ["gid_type_mismatch"])
        self.assert_unanswered("peer_connected_elsewhere", *connect(3, A, 99))

    def test_wrong_number_is_corrected_from_the_other_end(self):
        event = self.assert_unanswered("no_such_qp", *connect(5, A, 18))
        self.assertIn("dest_qp_num=21", event["fix"]["text"])

    def test_a_qp_that_was_connected_to_a_later_owner_of_the_number_is_not_proposed(self):
        event = self.explain(sender(completion("RETRY_EXC_ERR"), call("destroy_qp", {"qp": 2}), pause(10),
                                    *connect(5, A, 18)), receiver())
        self.assertEqual(event["cause_id"], "no_such_qp")
        self.assertNotIn("dest_qp_num=21", event["fix"]["text"])

    def test_a_peer_that_the_driver_stopped_is_not_taken_for_packet_loss(self):
        stop = {"event": {"kind": "qp_error", "device": "rxe0", "qp_num": 19, "pid": synthetic.PID}}
        event = self.explain(synthetic.recording(
            host("alpha", A), *synthetic.start(), *connect(2, A, 19), *connect(3, A, 18), pause(50), stop,
            pause(1), completion("RETRY_EXC_ERR")))
        self.assertEqual(event["cause_id"], "peer_failed")
        self.assertEqual(select(self.events, "qp_error"), [])

    def test_lost_records_withhold_the_claim(self):
        self.assert_unanswered("no_answer", {"event": {"kind": "lost", "count": 3}})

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


MAC_A, MAC_B, MAC_OTHER = "02:00:00:00:00:01", "02:00:00:00:00:02", "02:00:00:00:00:03"


def nic(name, mac, *addresses, **keys):
    return {"name": name, "up": True, "lladdr": mac, "addresses": list(addresses), **keys}


def neighbour(address, mac):
    return {"host": {"neighbours": [{"address": address, "dev": "d0", "state": "REACHABLE", "lladdr": mac}]}}


def port_changes(gid, **keys):
    """The facts that the recorder stores when it sees that the port changed."""
    facts = synthetic.host(gid=gid)["host"]
    facts["devices"][0]["ports"][0].update(keys)
    return [{"host": {"devices": facts["devices"]}}]


class PathBeforePacketLoss(unittest.TestCase):
    OWN = [nic("d0", MAC_A, "192.0.2.1/24")]
    PEERS = [nic("d0", MAC_B, "192.0.2.2/24")]
    SECOND = nic("e1", MAC_OTHER, "192.0.2.3/24")
    UNANSWERED = completion("RETRY_EXC_ERR")

    def explain(self, own, peers=(), mtu=1024, own_nics=OWN, peers_nics=PEERS):
        def end(name, gid, nics, *lines):
            facts = host(name, gid, netdevs=nics)
            facts["host"]["devices"][0]["ports"][0]["active_mtu"] = mtu
            return synthetic.recording(facts, *synthetic.start(), *lines)

        paths = [end("alpha", A, own_nics, *connect(2, B, 19, mtu), pause(5000), *own)]
        if peers is not None:
            paths.append(end("beta", B, peers_nics, *connect(3, A, 18, mtu), *peers))
        return select(support.report("--failed", *paths), "completion", host="alpha")[0]

    def assert_cause(self, event, cause_id, words=""):
        self.assertEqual(event["cause_id"], cause_id, event["cause"])
        self.assertIn(words, event["cause"])

    def test_what_the_peer_lost_while_connected(self):
        for change, cause_id, words in [
                (port_changes("::ffff:192.0.2.12"), "gid_gone", "rxe0 on beta lost GID 0 (192.0.2.2 on d0)"),
                (port_changes(B, state="DOWN"), "port_down", "port 1 of rxe0 on beta"),
                (port_changes(B, active_mtu=512), "port_mtu", "went from 1024 to 512")]:
            event = self.explain([self.UNANSWERED], [pause(1000), *change])
            self.assert_cause(event, cause_id, words)
            self.assertTrue(event["cause"].startswith("The peer's"))

    def test_an_own_gid_that_went_away_needs_no_other_end(self):
        change = port_changes("::ffff:192.0.2.11")
        self.assert_cause(self.explain([*change, pause(1000), self.UNANSWERED], None), "gid_gone", "This end's")
        self.assert_cause(self.explain([*change, completion("LOC_QP_OP_ERR")], None), "gid_gone")
        self.assert_cause(self.explain([self.UNANSWERED, pause(100), *change], None), "gid_gone", "inferred")

    def test_a_change_at_another_time_is_no_cause(self):
        gone, back = port_changes("::ffff:192.0.2.12"), port_changes(B)
        for lines in ([pause(9000), *gone], [pause(1000), *gone, pause(1000), *back], [pause(1000), *back]):
            self.assert_cause(self.explain([self.UNANSWERED], lines), "packet_loss")

    def test_the_wrong_nic_answered(self):
        event = self.explain([self.UNANSWERED, neighbour("192.0.2.2", MAC_OTHER)],
                             peers_nics=[*self.PEERS, self.SECOND])
        self.assert_cause(event, "wrong_nic", "beta has two NICs in one subnet, and the wrong one, e1, answered ARP")
        self.assertIn("arp_ignore=1", event["fix"]["text"])

    def test_the_acknowledgements_went_to_the_wrong_nic(self):
        event = self.explain([self.UNANSWERED], [neighbour("192.0.2.1", MAC_OTHER)],
                             own_nics=[*self.OWN, self.SECOND])
        self.assert_cause(event, "wrong_nic", "alpha has two NICs")

    def test_the_neighbour_entry_of_the_failure_counts(self):
        lines = [self.UNANSWERED, neighbour("192.0.2.2", MAC_OTHER), pause(9000),
                 call("destroy_qp", {"qp": 2}), neighbour("192.0.2.2", MAC_B)]
        self.assert_cause(self.explain(lines), "wrong_neighbour", MAC_OTHER)

    def test_two_nics_are_no_cause_by_themselves(self):
        nics = [*self.PEERS, self.SECOND]
        event = self.explain([self.UNANSWERED, neighbour("192.0.2.2", MAC_B)], peers_nics=nics)
        self.assert_cause(event, "packet_loss")
        self.assertNotIn("NIC", event["cause"])
        self.assert_cause(self.explain([self.UNANSWERED], peers_nics=nics), "packet_loss", "may have answered ARP")

    def test_a_bond_may_answer_with_a_slave(self):
        nics = [nic("d0", MAC_B, "192.0.2.2/24", bond={"mode": "balance-alb"}), nic("e1", MAC_OTHER, master="d0")]
        self.assert_cause(self.explain([self.UNANSWERED, neighbour("192.0.2.2", MAC_OTHER)], peers_nics=nics),
                          "packet_loss")

    def test_small_messages_pass_and_large_ones_do_not(self):
        def after(longest, mtu=4096, length=8192):
            earlier = {"earlier": {"count": 3, "longest": longest}} if longest else {}
            return self.explain([completion("RETRY_EXC_ERR", length=length, **earlier)], mtu=mtu)

        self.assert_cause(after(64), "path_mtu_too_large", "up to 64 bytes")
        self.assert_cause(after(64, mtu=1024), "packet_loss", "A lower MTU on the way is possible")
        self.assert_cause(after(None), "packet_loss", "jumbo frames")
        for event in (after(8192), after(64, length=64)):
            self.assert_cause(event, "packet_loss")
            self.assertNotRegex(event["cause"], "MTU|jumbo")


class OtherEvidence(unittest.TestCase):
    def failures(self, *lines):
        return support.report("--failed", sender(*lines))

    def test_an_overflow_counts_the_queues_that_feed_the_cq(self):
        overflow = {"event": {"kind": "async_event", "event": "IBV_EVENT_CQ_ERR", "failed": True,
                              "device": "rxe0", "object_kind": "cq", "file": 1, "handle": 1}}
        event, flush = self.failures(*map(create_qp, (3, 4, 5)), call("destroy_qp", {"qp": 5}), overflow,
                                     completion("WR_FLUSH_ERR"))
        self.assertRegex(event["cause"], "cq1 of 32 entries overflowed.*Its 3 QPs can have 48 requests")
        self.assertIn("cqe=48", event["fix"]["text"])
        self.assertEqual((flush["cause_id"], flush["consequence"]), ("cq_overflow", True))

    def test_counters_give_the_status_only_if_one_rose_at_that_time(self):
        def cause(wait, **rises):
            found = {"kind": "qp_error", "source": "qp_state", "device": "rxe0", "qp_num": 18}
            counters = {"kind": "counters", "device": "rxe0", "rises": rises}
            return self.failures({"event": found}, pause(wait), {"event": counters})[0]["cause_id"]

        self.assertEqual(cause(10, retry_rnr_exceeded_err=1, rcvd_rnr_err=7), "no_receive")
        self.assertEqual(cause(10, retry_exceeded_err=1), "no_answer")
        self.assertEqual(cause(10, retry_exceeded_err=1, retry_rnr_exceeded_err=1), "unknown")
        self.assertEqual(cause(60000, retry_exceeded_err=1), "unknown")

    def test_a_peer_that_left_just_before_the_poll_is_not_blamed(self):
        def cause(wait):
            found = {"kind": "qp_error", "source": "qp_state", "device": "rxe0", "qp_num": 20}
            counters = {"kind": "counters", "device": "rxe0", "rises": {"retry_exceeded_err": 1}}
            return self.failures(*connect(4, A, 21), *connect(5, A, 20), pause(3000), call("destroy_qp", {"qp": 5}),
                                 pause(wait), {"event": found}, {"event": counters})[0]["cause_id"]

        self.assertEqual((cause(300), cause(2000)), ("packet_loss", "peer_gone"))


class GidOfAnotherNamespace(unittest.TestCase):
    GIDS = [{"index": 0, "gid": A, "type": "RoCE v2", "netdev": "d0"},
            {"index": 1, "gid": "::ffff:198.51.100.5", "type": "RoCE v2", "netdev": "net1"}]
    POD = {"net_namespace": 2, "netdevs": [nic("net1", MAC_B, "198.51.100.5/24")],
           "routes": [{"dst": "198.51.100.0/24", "dev": "net1"}],
           "gids": [{**gid, "device": "rxe0", "port": 1} for gid in GIDS]}

    def explain(self, namespace, index, destination, **notes):
        facts = host("alpha", A, net_namespace=1, netdevs=[nic("d0", MAC_A, "192.0.2.1/24")],
                     routes=[{"dst": "192.0.2.0/24", "dev": "d0"}])
        facts["host"]["devices"][0]["ports"][0]["gids"] = self.GIDS
        path = {"ah_attr.is_global": 1, "ah_attr.port_num": 1, "ah_attr.grh.sgid_index": index,
                "ah_attr.grh.dgid": f"::ffff:{destination}"}
        made = synthetic.recording(facts, *synthetic.start(namespaces={"net": namespace}), create_qp(2),
                                   modify_qp(2, "RTR", RTR, path, errno="ETIMEDOUT", notes=notes))
        return support.json_lines(support.verbtrace("explain", "--json", made).stdout)[0]

    def test_the_processs_own_gid_is_named(self):
        for notes in ({}, {"network": self.POD}):
            event = self.explain(2, 0, "198.51.100.6", **notes)
            self.assertEqual(event["cause_id"], "gid_of_other_namespace", event["cause"])
            self.assertIn("sgid_index=1", event["fix"]["text"])

    def test_a_silent_peer_stays_one(self):
        for event in (self.explain(1, 0, "192.0.2.77"), self.explain(2, 0, "192.0.2.77"),
                      self.explain(2, 1, "198.51.100.6", network=self.POD)):
            self.assertEqual(event["cause_id"], "no_answer", event["cause"])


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
