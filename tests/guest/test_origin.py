"""Origins in each kernel's default mode: live with multi-kprobes, and by replay without."""

import json
import re
import unittest

import origins
import support

COMMON = {"ib_uverbs_cmd_verbs", "rdma_lookup_get_uobject", "uverbs_copy_to", "rxe_create_qp", "rxe_qp_chk_cap",
          "rxe_mmap", "rxe_post_send"}


def listing_after(script):
    return f"{script}; exec cat {origins.TRACEFS}/enabled_functions"


class Origins(unittest.TestCase):
    def test_every_case(self):
        recording = origins.record_cases()
        origins.check_cases(self, recording, "live" if support.HAS_MULTI_KPROBES else "replay")
        self.assertEqual("origins by replay" in recording.result.stderr,
                         not support.HAS_MULTI_KPROBES)
        origins.check_all_removed(self)


@unittest.skipUnless(support.HAS_MULTI_KPROBES, "it has no live origins by default")
class CommonFunctions(unittest.TestCase):
    def tearDown(self):
        origins.check_all_removed(self)

    def return_probes(self, script):
        origins.check_all_removed(self)
        listing = support.record("sh", "-c", listing_after(script)).result.stdout
        return {line.split()[0] for line in listing.splitlines()}

    def test_the_dispatcher_is_told_from_its_caller_by_elimination(self):
        malformed = support.record(support.program("recorded"), "malformed")
        self.assertEqual([(call["errno"], call["stack"]) for call in malformed.failures[:4]],
                         [("EFAULT", ["ib_uverbs_ioctl"]), ("EINVAL", ["ib_uverbs_ioctl"]),
                          ("EINVAL", ["ib_uverbs_cmd_verbs", "ib_uverbs_ioctl"]), ("EINVAL", ["ib_uverbs_ioctl"])])

    def test_functions_with_no_exits_are_hooked(self):
        listing = support.record("sh", "-c", listing_after(": hooks")).result.stdout
        hooked = set(re.findall(r"^(\S+) .*\n\s+direct-->bpf_trampoline", listing, re.M))
        self.assertLess({"_uverbs_get_const_unsigned", "ib_rdmacg_try_charge"}, hooked)
        self.assertEqual([name for name in hooked if name.startswith("rxe_")], [])

    def test_a_short_command_starts_with_return_probes_until_it_has_been_busy(self):
        script = f'{support.program("churn")} 200 >/dev/null'
        origins.SHORT_RUN.parent.mkdir(exist_ok=True)
        # Whether a run counts as brief depends on the host's load.
        origins.SHORT_RUN.write_text(json.dumps({origins.key_of_command("sh", "-c", listing_after(script)): True}))
        self.assertLess(COMMON, self.return_probes(script))
        probed = self.return_probes(script)
        self.assertIn("rxe_reg_user_mr", probed)
        self.assertEqual(probed & COMMON, set())
