"""A real `git bisect run` over a history of rxe finds the commit that plants a regression."""

import shutil
import unittest

import support

KERNEL = "6.1"
COMMITS = 10
GUILTY = 4
APPLICATION = """\
pd1 = alloc_pd
cq1 = create_cq cqe=32
qp1 = create_qp pd=pd1 send_cq=cq1 recv_cq=cq1 qp_type=RC cap.max_send_sge=32
"""
# The step of docs/replay.md.
STEP = f"""module=$("$0" {KERNEL} .) || exit 125
"$1" --kernel {KERNEL} --module "$module" -- verbtrace replay --bisect "$2" """


class Bisect(unittest.TestCase):
    def git(self, *arguments):
        return support.run("git", "-c", "user.name=Test", "-c", "user.email=test@example.org",
                           *arguments, cwd=self.driver, timeout=None).stdout.strip()

    def edit(self, name, change):
        path = self.driver / name
        text = path.read_text()
        self.assertNotEqual(change(text), text)
        path.write_text(change(text))

    def make_history(self):
        shutil.copytree(support.kernel_part(KERNEL, "source") / "drivers/infiniband/sw/rxe", self.driver)
        self.git("init", "-q")
        commits = []
        for number in range(COMMITS):
            self.edit("rxe_qp.c", lambda text: f"/* Revision {number}. */\n{text}")
            if number == GUILTY:
                self.edit("rxe_qp.c", lambda text: text.replace("max_send_sge > ", "max_send_sge >= "))
            self.git("add", ".")
            self.git("commit", "-q", "-m", f"Revision {number}")
            commits.append(self.git("rev-parse", "HEAD"))
        return commits

    def test_finds_the_planted_regression(self):
        work = support.temp_dir()
        self.driver = work / "rxe"
        commits = self.make_history()

        (work / "application.scn").write_text(APPLICATION)
        support.vm("verbtrace", "record", "--origin=off", "--", "rdmatest", "application.scn",
                   kernel=KERNEL, flags=["--module", support.build_module(KERNEL, self.driver)],
                   cwd=work, status=1)
        support.verbtrace("extract", "-o", "failure.scn", cwd=work)

        self.git("bisect", "start", commits[-1], commits[0])
        output = self.git("bisect", "run", "sh", "-c", STEP, support.ROOT / "user/vm/host/build-module",
                          support.VERBTRACE_VM, work / "failure.scn")
        self.assertIn(f"{commits[GUILTY]} is the first bad commit", output)
