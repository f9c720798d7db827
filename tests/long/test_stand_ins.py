"""A recording of one end of a CM connection replays against a local stand-in for the other."""

from __future__ import annotations

import unittest

import support

GUEST_OPTIONS = []


class StandIns(unittest.TestCase):
    def test_one_end_of_a_connection_gets_a_stand_in(self) -> None:
        directory = support.temp_dir()
        record = f"{support.VERBTRACE} record --origin=off -o end.data --"
        for other, server, client in (("server", "", record), ("client", record, "")):
            support.run("sh", "-ec", f"{server} rping -s -a 192.0.2.1 -C 1 &\n"
                        "until rdma resource show cm_id | grep -q LISTEN; do sleep 0.2; done\n"
                        f"{client} rping -c -a 192.0.2.1 -C 1; wait", cwd=directory)
            self.assertIn(f"A stand-in for the {other}",
                          support.verbtrace("extract", "--all", directory / "end.data").stdout)
            support.verbtrace("replay", directory / "end.data")
