"""Two guests each record one end of a connection, and the merged report says what went wrong."""

import unittest

import support
from support import select

# The second guest is the client. The shared directory holds both recordings.
END = f"""
role=$([ $VERBTRACE_VM = 1 ] && echo server || echo client)
mtu=$([ $role = server ] && echo $0 || echo 1024)
verbtrace record --origin=off -o %h.data -- {support.program("two_ends")} $role 192.0.2.1 1 $mtu
true
"""


class TwoHosts(unittest.TestCase):
    def merged(self, server_mtu: int, *flags: str):
        shared = support.temp_dir()
        support.vm("sh", "-c", END, server_mtu, flags=["--pair", *flags], cwd=shared, timeout=300)
        events = support.report("--failed", *sorted(shared.glob("*.data")))
        (completion,) = select(events, "completion")
        self.assertEqual((completion["host"], completion["peer"]["host"]), ("guest2", "guest1"))
        return completion, [finding["finding"] for finding in select(events, "finding")]

    def test_mtu_mismatch(self):
        completion, findings = self.merged(256)
        self.assertEqual((completion["status"], completion["cause_id"], findings),
                         ("IBV_WC_REM_INV_REQ_ERR", "mtu_mismatch", ["mtu_mismatch"]))

    def test_packet_loss(self):
        completion, findings = self.merged(1024, "--loss", "10")
        self.assertEqual((completion["status"], completion["cause_id"], findings),
                         ("IBV_WC_RETRY_EXC_ERR", "packet_loss", []))
