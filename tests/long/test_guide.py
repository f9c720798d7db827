"""The steps of docs/driver-guide.md, from a report on qedr to a patch that a sweep accepts."""

import shutil
import unittest

import support

KERNEL = "6.12"
APPLICATION = "capabilities none\nmemlock 8K\ncq1 = create_cq cqe=1000\n"
# The guide's two patches, as replacements within one function each.
KEEP_ERRNO = [("int qedr_create_cq(", "\tint rc;\n", "\tint rc = -EINVAL;\n"),
              ("int qedr_create_cq(", "err0:\n\treturn -EINVAL;", "err0:\n\treturn rc;")]
UNWIND = [("int qedr_init_user_queue(", "\treturn qedr_init_user_db_rec(udata, dev, q, requires_db_rec);\n", """\
\trc = qedr_init_user_db_rec(udata, dev, q, requires_db_rec);
\tif (!rc)
\t\treturn 0;
\tif (alloc_and_init)
\t\tqedr_free_pbl(dev, &q->pbl_info, q->pbl_tbl);
\telse
\t\tkfree(q->pbl_tbl);
""")]


def patched_driver(edits):
    source = support.temp_dir() / "qedr"
    shutil.copytree(support.kernel_part(KERNEL, "source") / "drivers/infiniband/hw/qedr", source)
    text = (source / "verbs.c").read_text()
    for function, old, new in edits:
        start = text.index(old, text.index(function))
        text = text[:start] + new + text[start + len(old):]
    (source / "verbs.c").write_text(text)
    return ["--module", support.build_module(KERNEL, source)]


class Guide(unittest.TestCase):
    def in_guest(self, script, *flags, status=0):
        result = support.vm("sh", "-c", script, kernel=KERNEL, flags=flags, cwd=self.work, status=status)
        return result.stdout

    def sweep(self, *flags, status):
        self.in_guest("verbtrace sweep --inside --in qedr_create_cq -- rdmatest good.scn", *flags, status=status)
        return {trial["outcome"] for trial in support.json_lines((self.work / "verbtrace.sweep").read_text())}

    def test_from_the_report_to_the_patch(self):
        self.work = support.temp_dir()
        (self.work / "app.scn").write_text(APPLICATION)
        (self.work / "good.scn").write_text("cq1 = create_cq cqe=1000\n")
        like = ["--like", "bug.data"]
        self.in_guest("verbtrace record -o bug.data -- rdmatest app.scn", "--device", "qedr", status=1)

        said = self.in_guest("verbtrace explain --path -o stock.data bug.data; verbtrace extract -o bug.scn bug.data; "
                             "verbtrace replay --bisect bug.scn", *like, status=1)
        self.assertRegex(said, r"qedr_create_cq = -EINVAL(?s:.*)ib_umem_get = ERR_PTR\(-ENOMEM\)")

        first = patched_driver(KEEP_ERRNO)
        said = self.in_guest("verbtrace explain --path -o patched.data bug.scn; verbtrace diff stock.data patched.data",
                             *like, *first, status=1)
        self.assertRegex(said, r"qedr_create_cq returns -EINVAL in the good run and -ENOMEM")
        self.assertEqual(self.sweep(*like, *first, status=1), {"handled", "leak"})
        self.assertEqual(self.sweep(*like, *patched_driver(KEEP_ERRNO + UNWIND), status=0), {"handled"})
