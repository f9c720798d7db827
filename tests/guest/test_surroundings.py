"""Causes outside the verbs: what a container lacks, fork, and memory that goes away."""

import unittest

import support
from support import select

GUEST_LONG_KERNELS = ["6.1"]
PROGRAM = support.program("surroundings")
FINDINGS = {
    "no-config": "no_provider", "other-provider": "no_provider", "no-dev": "no_node",
    "closed-dir": "node_mode", "no-fd-list": "open_files", "no-fd-provider": "open_files",
    "no-fd-open": "open_files", "child-page": "fork_protected_page",
    "grandchild": "fork_protected_page", "freed": "stale_region", "heap": "stale_region",
    "moved": "stale_region", "replaced": "stale_region", "discarded": "stale_region",
    "tidy-failure": "stale_region", "tidy-sender": "stale_region",
}
CALLS = {"closed-node": "node_mode", "no-cm-node": "no_node", "cm-child": "credentials_changed",
         "cm-setuid": "credentials_changed"}
AS_NOBODY = "setpriv --reuid=65534 --regid=65534 --clear-groups"


def run_without(directory, arguments, prefix="", **options):
    return support.run("unshare", "-m", "sh", "-c", f"mount -t tmpfs none {directory} && "
                       f"exec {prefix} {support.VERBTRACE} {arguments}", **options)


class Surroundings(unittest.TestCase):
    def test_each_case_has_its_cause_and_the_healthy_have_none(self):
        recording = support.record("sh", "-c", f"for c in $({PROGRAM}); do {PROGRAM} $c; done; true",
                                   flags=["--origin=off"])
        self.assertNotIn("set-up failed", recording.result.stderr)
        self.assertCountEqual([(it["comm"], it["cause_id"]) for it in select(recording.events, "finding")],
                              FINDINGS.items())
        # With no device to be found, explain leaves out its slow replays.
        explained = support.json_lines(
            run_without("/etc/libibverbs.d", f"explain --all --json {recording.path}").stdout)
        self.assertEqual({call["comm"]: call["cause_id"] for call in select(explained)}, CALLS)


class Doctor(unittest.TestCase):
    def test_without_privileges_in_a_container(self):
        for hidden, remedy in ("/etc/libibverbs.d", "rxe.driver"), ("/dev/infiniband", "--device"):
            result = run_without(hidden, "doctor --json", AS_NOBODY, status=1)
            found = {it["feature"]: it for it in select(support.json_lines(result.stdout), "finding")}
            self.assertTrue(found["devices"]["ok"])
            self.assertIn(remedy, found["libibverbs"]["remedy"])
            self.assertEqual(found["rdma_cm"]["ok"], hidden != "/dev/infiniband")
