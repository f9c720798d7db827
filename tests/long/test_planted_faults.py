"""`sweep --inside` on a copy of rxe with the faulty error paths of tests/modules/planted_faults.c."""

import functools
import shutil
import unittest

import support

CQ_LEAK, QP_ERROR_PATH, UNWINDING, SOUND, OOPS, HANG, PANIC = (1 << bit for bit in range(7))

EDITS = {
    "rxe_cq.c": ("\tif (cq->queue)\n", "\tif (cq->queue && !(planted & PLANTED_CQ_LEAK))\n"),
    "rxe_qp.c": ("err2:\n", "err2:\n\tif (!WARN_ON_ONCE(planted & PLANTED_QP_ERROR_PATH))\n\t"),
    "rxe_verbs.c": ("static int rxe_alloc_pd(", """\
static int real_alloc_pd(struct ib_pd *ibpd, struct ib_udata *udata);
static int rxe_alloc_pd(struct ib_pd *ibpd, struct ib_udata *udata)
{
\treturn planted_alloc_pd() ?: real_alloc_pd(ibpd, udata);
}
static int real_alloc_pd("""),
}


@functools.cache
def plant(kernel):
    source = support.temp_dir() / "rxe"
    shutil.copytree(support.kernel_part(kernel, "source") / "drivers/infiniband/sw/rxe", source)
    for name, (old, new) in EDITS.items():
        text = (source / name).read_text()
        assert text.count(old) == 1, name
        (source / name).write_text('#include "planted_faults.h"\n' + text.replace(old, new))
    for name in "planted_faults.c", "planted_faults.h":
        shutil.copy(support.ROOT / "tests/modules" / name, source)
    with open(source / "Makefile", "a") as makefile:
        makefile.write("\nrdma_rxe-y += planted_faults.o\n")
    return support.build_module(kernel, source)


def findings(trials):
    """But for one that the stock rxe of 6.1 has: its pools give EINVAL for a lack of memory."""
    return [(trial["verb"], trial["function"], trial["outcome"]) for trial in trials
            if trial["finding"] and (trial["function"], trial["outcome"]) != ("__rxe_add_to_pool", "wrong_errno")]


def leaked(trial):
    return [(leak["function"], leak["allocator"], leak["blocks"]) for leak in trial["leaks"]]


class Planted(unittest.TestCase):
    kernel = "6.12"

    def sweep(self, planted, extent, *flags, status=1):
        """Returns the guest's result and the trials that it left on disk."""
        work = support.temp_dir()
        script = f'echo {planted} >/sys/module/rdma_rxe/parameters/planted; exec verbtrace sweep "$@"'
        result = support.vm("sh", "-c", script, "sh", "--inside", "--in=rdma_rxe", *flags, "--", support.program("control_verbs"),
                            extent, kernel=self.kernel, flags=["--module", plant(self.kernel)], cwd=work,
                            status=status)
        return result, support.json_lines((work / "verbtrace.sweep").read_text())

    def test_a_leak_without_a_fault_and_an_error_path_that_leaks_and_warns(self):
        result, trials = self.sweep(CQ_LEAK | QP_ERROR_PATH, "qp", "--in=rxe_qp_from_init")
        clean, *found = [trial for trial in trials if trial["finding"]]
        self.assertEqual((clean["number"], clean["verb"], clean["outcome"]), (0, "create_cq", "leak"))
        self.assertIn(("rxe_queue_init", "vmalloc_user", 1), leaked(clean))
        self.assertIn("leak without any fault", result.stdout)
        self.assertGreaterEqual(len(found), 2)
        for trial in found:
            self.assertEqual((trial["verb"], trial["outcome"]), ("create_qp", "kernel_warning+leak"))
            self.assertIn("rxe_qp_from_init", trial["detail"])
            self.assertIn(("rxe_queue_init", "vmalloc_user", 1), leaked(trial))
            self.assertIn("rxe_create_qp", " ".join(trial["leaks"][0]["stack"]))

    def test_other_mistakes_in_unwinding(self):
        _, trials = self.sweep(UNWINDING, "pd")
        self.assertEqual(findings(trials), [("alloc_pd", "leaks_pages", "leak"),
                                            ("alloc_pd", "unwinds_too_little", "leak"),
                                            ("alloc_pd", "unwinds_too_little", "leak"),
                                            ("alloc_pd", "gives_wrong_errno", "wrong_errno")])
        pages = next(trial for trial in trials if trial["function"] == "leaks_pages" and trial["finding"])
        self.assertEqual([leak["bytes"] for leak in pages["leaks"]], [8192])

    def test_caches_and_late_frees_are_no_leaks(self):
        _, trials = self.sweep(SOUND, "pd", status=int(self.kernel == "6.1"))
        self.assertEqual(findings(trials), [])
        # Only the cache's allocation may fail: the others are the first use and __GFP_NOFAIL.
        self.assertEqual([trial["outcome"] for trial in trials if trial["function"] == "keeps_and_defers"],
                         ["tolerated"])


class PlantedOnOldest(Planted):
    kernel = "6.1"


class PlantedOnNewest(Planted):
    kernel = "newest"


class Damage(unittest.TestCase):
    kernel = "6.12"
    sweep = Planted.sweep

    def test_an_oops_ends_the_sweep(self):
        result, trials = self.sweep(OOPS, "pd")
        self.assertEqual(trials[-1]["function"], "meets_the_worst")
        self.assertIn("kernel_crash", trials[-1]["outcome"])
        self.assertIn("meets_the_worst", trials[-1]["kernel_stack"][0])
        self.assertIn(f"--from {trials[-1]['number'] + 1}", result.stderr)

    def test_a_hang_in_the_kernel_ends_the_sweep(self):
        _, trials = self.sweep(HANG, "pd", "--timeout=8")
        self.assertEqual(findings(trials), [("alloc_pd", "meets_the_worst", "hang")])
        self.assertIn("meets_the_worst", " ".join(trials[-1]["kernel_stack"]))

    def test_the_last_trial_outlives_the_guest(self):
        _, trials = self.sweep(PANIC, "pd")
        self.assertEqual((trials[-1]["function"], trials[-1]["outcome"]), ("meets_the_worst", "unfinished"))
