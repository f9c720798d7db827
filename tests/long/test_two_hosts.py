"""Two guests each record one end of a connection, and the merged report says what went wrong."""

import unittest

import support
from support import select

# The second guest is the client, whose path MTU is 1024. Both write into the shared directory.
ENDS = f"""
role=$([ $VERBTRACE_VM = 1 ] && echo server || echo client)
end() {{
    verbtrace record --origin=off -o $1.%h.data -- {support.program("two_ends")} $role 192.0.2.1 1 $2
}}
end mtu $([ $role = server ] && echo 256 || echo 1024)
tc qdisc replace dev d0 root netem loss 10%
end loss 1024
true
"""

# Guest 1 starts last, so that its ARP request comes before guest 2's, which would set it right.
FIELD_CASES = f"""
for case in "$@"; do
    sh {support.ROOT}/tests/cases/field-setup.sh $case
    case $case$VERBTRACE_VM in pair-one-subnet*1) until [ -e meet.$case.ends.0 ]; do sleep 0.2; done ;; esac
    MEET=$PWD/meet.$case verbtrace record --origin=off -o $case.%h.data -- {support.program("field")} $case
    [ $case$VERBTRACE_VM != gid-other-netns1 ] || verbtrace explain --json $case.guest1.data > $case.json
    sh {support.ROOT}/tests/cases/field-setup.sh $case undo
done
true
"""


class TwoHosts(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.shared = support.temp_dir()
        support.vm("sh", "-c", ENDS, flags=["--pair"], cwd=cls.shared, timeout=300)

    def merged(self, name: str):
        events = support.report("--failed", *sorted(self.shared.glob(f"{name}.*.data")))
        (completion,) = select(events, "completion")
        self.assertEqual((completion["host"], completion["peer"]["host"]), ("guest2", "guest1"))
        return (completion["status"], completion["cause_id"],
                [finding["finding"] for finding in select(events, "finding")])

    def test_mtu_mismatch(self):
        self.assertEqual(self.merged("mtu"),
                         ("IBV_WC_REM_INV_REQ_ERR", "mtu_mismatch", ["mtu_mismatch"]))

    def test_packet_loss(self):
        self.assertEqual(self.merged("loss"), ("IBV_WC_RETRY_EXC_ERR", "packet_loss", []))


class FieldCases(unittest.TestCase):
    CAUSES = {"pair-one-subnet": ("wrong_nic", "guest2 has two NICs in one subnet, and the wrong one, e1"),
              "pair-gid-change": ("gid_gone", "rxe0 on guest2 lost GID 1 (192.0.2.2 on d0)"),
              "pair-fabric-mtu": ("path_mtu_too_large", "up to 64 bytes")}
    HEALTHY = ["pair-fabric-mtu-healthy", "pair-one-subnet-healthy", "pair-healthy"]

    @classmethod
    def setUpClass(cls):
        cls.shared = support.temp_dir()
        # The cases with a switch come last: guest 2 loses rxe0 when its netdev moves there.
        cases = ["gid-other-netns", "pair-healthy", "pair-gid-change", "pair-fabric-mtu",
                 "pair-fabric-mtu-healthy", "pair-one-subnet", "pair-one-subnet-healthy"]
        support.vm("sh", "-c", FIELD_CASES, "sh", *cases, flags=["--pair"], cwd=cls.shared, timeout=600)

    def merged(self, case: str, *flags: str):
        return support.report(*flags, *(self.shared / f"{case}.guest{n}.data" for n in (1, 2)))

    def test_causes(self):
        for case, (cause_id, words) in self.CAUSES.items():
            with self.subTest(case):
                (completion,) = self.merged(case, "--failed")
                self.assertEqual(completion["cause_id"], cause_id, completion["cause"])
                self.assertIn(words, completion["cause"])

    def test_a_gid_of_another_namespace(self):
        (call,) = support.json_lines((self.shared / "gid-other-netns.json").read_text())
        self.assertEqual(call["cause_id"], "gid_of_other_namespace", call["cause"])
        self.assertIn("(::ffff:198.51.100.5, on net1)", call["cause"])

    def test_no_false_alarm(self):
        for case in self.HEALTHY:
            with self.subTest(case):
                self.assertEqual(len(select(self.merged(case), verb="modify_qp")), 6)
                self.assertEqual(self.merged(case, "--failed"), [])
