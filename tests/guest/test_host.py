"""The host's facts, its changes during a run, the doctor, and diff on real recordings."""

import os
import unittest
from pathlib import Path

import support
from support import select

CASES = support.program("cases")
CGROUP = Path("/sys/fs/cgroup/limited")

CHANGES = f"""
ip address add 198.51.100.7/24 dev d0
ip link set d0 mtu 1400
ip link add spare type veth peer name spare1
ip link add e0 type veth peer name e1
rdma link add rxe1 type rxe netdev e0
echo 'rdma_rxe: qp at ffff888004a1b2c0 is unwell' > /dev/kmsg
echo 'usb 1-1: nothing to do with us' > /dev/kmsg
{CASES} cm-port-taken
sleep 0.7
rdma link delete rxe1
ip address delete 198.51.100.7/24 dev d0
ip link set d0 mtu 1500
echo $$ > {CGROUP}/inner/cgroup.procs
{CASES} qp-inline
sleep 0.4
"""


def record(*command, flags=()):
    return support.record(*command, flags=["--origin=off", *flags], status=None)


class WatcherTest(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        (CGROUP.parent / "cgroup.subtree_control").write_text("+rdma")
        (CGROUP / "inner").mkdir(parents=True)
        (CGROUP / "rdma.max").write_text("rxe0 hca_handle=5 hca_object=max")
        cls.recording = record("sh", "-c", CHANGES)
        cls.changes = [event["text"] for event in select(cls.recording.events, "host_change")]

    def test_facts(self):
        host = select(self.recording.events, "host")[0]
        self.assertEqual(host["kernel"]["release"], os.uname().release)
        self.assertRegex(host["kernel"]["build_id"], "^[0-9a-f]{40}$")
        (device,) = [device for device in host["devices"] if device["name"] == "rxe0"]
        self.assertEqual((device["driver"], device["uverbs"]), ("rdma_rxe", "uverbs0"))
        port = device["ports"][0]
        self.assertEqual((port["state"], port["active_mtu"], port["gid_table_len"]),
                         ("ACTIVE", 1024, 1024))
        self.assertIn({"index": 1, "gid": "::ffff:192.0.2.1", "type": "RoCE v2", "netdev": "d0"},
                      port["gids"])
        self.assertIn(("192.0.2.0/24", "d0"), [(r["dst"], r.get("dev")) for r in host["routes"]])

    def test_changes_are_on_the_timeline(self):
        for change in ("address 198.51.100.7/24 on d0 appeared",
                       "GID 2 of rxe0 port 1 appeared: ::ffff:198.51.100.7 (RoCE v2 on d0)",
                       "MTU of d0 changed from 1500 to 1400",
                       "device rxe1 appeared: driver rdma_rxe",
                       "device rxe1 went away: driver rdma_rxe",
                       "address 198.51.100.7/24 on d0 went away"):
            self.assertIn(change, self.changes)
        self.assertNotIn("spare", " ".join(self.changes))

    def test_kernel_log(self):
        lines = [event["text"] for event in select(self.recording.events, "kernel_log")]
        self.assertIn("rdma_rxe: qp at <address> is unwell", lines)
        self.assertNotIn("usb", " ".join(lines))

    def test_an_ancestors_cgroup_limit(self):
        (failure,) = select(self.recording.failures, verb="create_qp")
        self.assertEqual(failure["process"]["rdma_cgroup"]["max"]["rxe0"],
                         {"hca_handle": 5, "hca_object": -1})


class DriverTest(unittest.TestCase):
    def test_a_new_description_does_not_hide_the_driver(self):
        description = Path("/sys/class/infiniband/rxe0/node_desc")
        self.addCleanup(description.write_text, "rxe")
        description.write_text("host rxe0")  # as rdma-ndd does
        events = record(CASES, "wc-past-region").events
        (device,) = select(events, "host")[0]["devices"]
        self.assertEqual((device["driver"], device["driver_id"]), ("rdma_rxe", 14))
        (completion,) = select(events, "completion", status="IBV_WC_REM_ACCESS_ERR")
        self.assertEqual((completion["source"], completion["device"]), ("driver", "rxe0"))


class DiffTest(unittest.TestCase):
    def test_one_host_passes(self):
        script = f"{support.RDMATEST} rc-exchange cm-connect; {CASES} rtr-gid0"
        first, second = record("sh", "-c", script), record("sh", "-c", script)
        self.assertEqual(support.verbtrace("diff", first.path, second.path).stdout,
                         "No difference in outcome.\n")

        support.run("sysctl", "net.ipv6.conf.d0.disable_ipv6=1")
        self.addCleanup(support.run, "sysctl", "net.ipv6.conf.d0.disable_ipv6=0")
        bad = record("sh", "-c", script)
        text = support.verbtrace("diff", first.path, bad.path, status=1).stdout
        self.assertRegex(text, r"(?s)outcome: modify_qp.*success.*ENETUNREACH")
        self.assertIn("IPv6 on d0: enabled -> disabled", text)
        self.assertIn("route to fe80::/64 on d0: present -> none", text)


class FlightTest(unittest.TestCase):
    def test_an_old_failure_still_replays(self):
        churn = support.program("churn")
        recording = record("sh", "-c", f"{churn} 500; {CASES} rtr-mask; {churn} 1500",
                           flags=["--flight=64K"])
        self.assertLessEqual(recording.path.stat().st_size, 64 << 10)
        (shed,) = select(recording.events, "lost", reason="flight")
        self.assertGreater(shed["count"], 2000)
        self.assertEqual([call["verb"] for call in recording.failures], ["modify_qp"])
        support.verbtrace("replay", "--bisect", recording.path, status=1)


class DoctorTest(unittest.TestCase):
    AS_NOBODY = ("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", support.VERBTRACE)

    def lacks(self, result):
        findings = select(support.json_lines(result.stdout), "finding", state="missing")
        return {finding["feature"]: finding["remedy"] for finding in findings}

    def test_as_root(self):
        self.assertEqual(list(self.lacks(support.verbtrace("doctor", "--json"))),
                         [] if support.HAS_MULTI_KPROBES else ["multi_kprobes"])

    def test_without_privileges(self):
        remedy = self.lacks(support.run(*self.AS_NOBODY, "doctor", "--json", status=1))["privileges"]
        self.assertIn("root", remedy)
        self.assertIn(remedy, support.run(*self.AS_NOBODY, "doctor", status=1).stdout)
        refusal = support.run(*self.AS_NOBODY, "record", "-o", "/dev/null", "true", status=125)
        self.assertIn(remedy, refusal.stderr)
