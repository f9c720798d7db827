"""Causes of a refused destroy or detach, from made-up recordings and so without a replay."""

import unittest

import support
from synthetic import call, create_qp, host, recording, start

IN_CORE = {"origin": {"function": "ib_uverbs_detach_mcast", "module": "ib_uverbs", "how": "live"}}


def explain(*calls):
    (answer,) = support.json_lines(support.verbtrace("explain", "--json", recording(host(), *start(), *calls)).stdout)
    return answer


def group(verb, gid="ff0e::1", lid=1, **keys):
    return call(f"{verb}_mcast", {"qp": 2, "gid": gid, "lid": lid}, **keys)


class ObjectsInUse(unittest.TestCase):
    def test_a_detach_is_compared_with_what_came_before(self):
        for earlier, words in (([group("attach", lid=7)], "it was attached with lid=7$"),
                               ([group("attach", gid="ff0e::2")], "its latest attach_mcast had gid=ff0e::2 lid=1$"),
                               ([group("attach"), group("detach")], "call 6 has already detached it$"),
                               ([], "its history has no attach_mcast")):
            with self.subTest(words):
                self.assertRegex(explain(create_qp(2), *earlier, group("detach", errno="EINVAL", notes=IN_CORE))["cause"], words)

    def test_only_a_region_that_allows_windows_has_them_blamed(self):
        def refused(access, pd):
            region = {"pd": 0, "addr": 0x7000, "iova": 0x7000, "length": 64, "access": access}
            return explain(call("alloc_pd", reply={"pd": 5}), call("reg_mr", region, {"mr": 2}),
                           *(call("alloc_mw", {"pd": pd, "type": "TYPE_2"}, {"mw": handle}) for handle in (3, 4)),
                           call("dereg_mr", {"mr": 2}, errno="EINVAL"))

        self.assertRegex(refused("MW_BIND", 0)["cause"], "these are the windows of its PD: mw1, mw2$")
        for access, pd in (("LOCAL_WRITE", 0), ("MW_BIND", 5)):
            self.assertNotEqual(refused(access, pd).get("cause_id"), "window_bound")
