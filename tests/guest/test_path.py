"""`explain --path` on the stock rxe, and `diff` of two paths."""

import unittest

import support
from paths import marked, outline

SCENARIO = """\
pd1 = alloc_pd
cq1 = create_cq cqe=32
qp1 = create_qp pd=pd1 send_cq=cq1 recv_cq=cq1 qp_type=RC cap.max_inline_data=513 => EINVAL
"""


def explain(*arguments):
    return support.json_lines(support.verbtrace("explain", "--path", "--json", *arguments).stdout)[0]


class Path(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        work = support.temp_dir()
        (work / "bug.scn").write_text(SCENARIO)
        cls.saved, cls.again = work / "saved.data", work / "again.data"
        cls.answer = explain("-o", cls.saved, work / "bug.scn")
        cls.recording = support.record("rdmatest", work / "bug.scn", flags=["--origin=off"])

    def test_the_check_is_marked_below_the_callers_of_its_origin(self):
        nodes = self.answer["path"]["functions"]
        self.assertEqual(marked(self.answer), [(self.answer["origin"]["function"], "check")])
        self.assertEqual((nodes[0]["function"], nodes[0]["result"]), ("ib_uverbs_ioctl", "-EINVAL"))
        self.assertEqual(outline(self.answer, "rxe_qp_chk_init"), ["rxe_qp_chk_init=-EINVAL", " rxe_qp_chk_cap=-EINVAL"])
        self.assertLessEqual(set(self.answer["stack"]), {node["function"] for node in nodes})
        self.assertGreaterEqual(nodes[0]["duration_ns"], sum(node["duration_ns"] for node in nodes if node["depth"] == 1))

    def test_a_replayed_success_takes_the_path_that_the_scenario_took(self):
        seq = support.select(self.recording.calls, verb="alloc_pd")[0]["seq"]
        answer = explain("--call", seq, "-o", self.again, self.recording.path)
        self.assertEqual((answer["verb"], answer["errno"], marked(answer)), ("alloc_pd", None, []))
        self.assertEqual(outline(answer, "rxe_alloc_pd"), ["rxe_alloc_pd=0", " __rxe_add_to_pool=0"])
        self.assertIn("the same for the 1 call", support.verbtrace("diff", self.saved, self.again).stdout)
