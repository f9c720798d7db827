"""An answer that was found without debug info gets its lines later, on another machine."""

import unittest

import support


class SavedAnswers(unittest.TestCase):
    def test_lines_are_added_by_build_id(self):
        share = support.temp_dir()
        support.vm("verbtrace", "explain", "-o", "saved.data", "qedr-create-qp-einval", kernel="6.1", cwd=share)

        def check(*flags, **variables):
            result = support.verbtrace("explain", "--json", *flags, share / "saved.data", env=variables)
            (answer,) = support.json_lines(result.stdout)
            self.assertEqual(answer["fix"], {"text": "cap.max_inline_data=512", "verified": True})
            return answer["check"]

        self.assertNotIn("line", check())
        self.assertNotIn("line", check("--debug-dir", support.kernel_part("6.12", "debug")))
        found = check("--debug-dir", support.kernel_part("6.1", "debug"))
        source = support.kernel_part("6.1", "source") / "drivers/infiniband/sw/rxe/rxe_qp.c"
        self.assertTrue(found["file"].endswith("sw/rxe/rxe_qp.c"), found)
        self.assertIn("cap->max_inline_data > ", source.read_text().splitlines()[found["line"] - 1])

        server = support.temp_dir()
        served = server / "buildid" / found["build_id"] / "debuginfo"
        served.parent.mkdir(parents=True)
        served.symlink_to(next(support.kernel_part("6.1", "debug").rglob("rdma_rxe.ko")))
        fetched = check(DEBUGINFOD_URLS=server.as_uri(), DEBUGINFOD_CACHE_PATH=str(server / "cache"))
        self.assertEqual(fetched.get("line"), found["line"])
