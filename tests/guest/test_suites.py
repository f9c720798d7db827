"""`record --mark` and `report --leaks` on real programs."""

import unittest

import support
from support import select

GUEST_LONG_KERNELS = ["6.1"]


class Marks(unittest.TestCase):
    def test_each_call_is_in_the_section_that_was_last_announced(self):
        program = support.program("sections")
        plain = support.run(program, status=3)
        recording = support.record(program, flags=["--origin=off", "--mark", r"^(test_\w+)"], status=3)
        self.assertEqual(
            [(call["args"]["cqe"], call.get("mark")) for call in select(recording.calls, verb="create_cq")],
            [(1, None), (2, "test_unfinished"), (3, "test_split"), (4, "test_vector"),
             (5, "test_vector"), (6, "test_copy"), (7, "test_child")])
        self.assertEqual(select(recording.events, "lost"), [])
        self.assertEqual(recording.result.stdout, plain.stdout)
        self.assertTrue(recording.result.stderr.startswith(plain.stderr))


class Leaks(unittest.TestCase):
    def test_each_leak_has_the_site_that_made_it(self):
        path, _ = support.record_long(support.program("leaky"), 100)
        self.assertCountEqual(
            [(leak["verb"], leak["count"], leak["pinned_bytes"], leak["cause_id"],
              [frame["function"] for frame in leak["call_site"] if frame["file"].endswith("leaky")])
             for leak in support.report("--leaks", path)],
            [("reg_mr", 100, 409600, "never_destroyed", ["register_buffer", "leak_many", "main"]),
             ("alloc_pd", 1, 0, "never_destroyed", ["main"]),
             ("alloc_pd", 1, 0, "never_destroyed", ["leak_late", "main"]),
             ("create_cq", 1, 0, "destroy_refused", ["destroy_in_wrong_order", "main"]),
             ("rdma_create_id", 1, 0, "never_destroyed", ["leak_id", "main"])])
