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
