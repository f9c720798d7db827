"""verbtrace builds with the newest tools and on an older glibc, runs on an old one, and makes an RPM."""

import os
import re
import shutil
import unittest

import support
from support import ROOT, run

BUILD = os.path.relpath(support.BUILD, ROOT)
SAMPLE = ROOT / "tests/samples/version1.data"
JOBS = f"-j{os.environ.get('JOBS', os.cpu_count())}"


def make(*arguments):
    return run("make", "-s", JOBS, "-C", ROOT, *arguments, env={"MAKEFLAGS": ""}, timeout=None)


def sysroot(glibc):
    path = f"{BUILD}/glibc-{glibc}/x86_64-conda-linux-gnu/sysroot"
    make(f"BUILD={BUILD}", path)
    return ROOT / path


class Compilers(unittest.TestCase):
    def test_no_warning_on_debian_sid(self):
        root = support.temp_dir()
        run(ROOT / "tests/long/sid-root", cwd=root, timeout=None)
        script = """set -e; mount --rbind /dev dev; mount --rbind /proc proc; mount --rbind "$0" src
                    PATH=/usr/sbin:/usr/bin chroot . "$@\""""
        for compiler, level in (("gcc", "-O2"), ("clang", "-O0")):
            with self.subTest(compiler):
                result = run("unshare", "-rm", "sh", "-c", script, ROOT, "make", "-sk", JOBS, "-C", "/src",
                             f"BUILD=/tmp/{compiler}", f"CC={compiler}", f"CFLAGS={level}", "WERROR=-Werror",
                             "all", "test-programs", "unit-tests", cwd=root, timeout=None,
                             env={"MAKEFLAGS": "", "LC_ALL": "C"})
                self.assertEqual(result.stderr, "")

    def test_compiles_and_links_with_the_glibc_of_rhel_9(self):
        old, build = sysroot("2.34"), support.temp_dir()
        make(f"BUILD={build}", "WERROR=-Werror", "CFLAGS=-O0", f"CPPFLAGS=-isystem {old}/usr/include",
             f"LDFLAGS=--sysroot={old} -B{old}/usr/lib64 -L{old}/usr/lib64 -Wl,--allow-shlib-undefined",
             "LDLIBS=-L/usr/lib/x86_64-linux-gnu")
        versions = re.findall(r"GLIBC_2\.(\d+)", run("objdump", "-T", build / "verbtrace").stdout)
        self.assertEqual(max(map(int, versions)), 34)


class Portable(unittest.TestCase):
    """In a root that holds only glibc 2.28, rdma-core 28 and a copy of build/portable."""

    @classmethod
    def setUpClass(cls):
        make(f"BUILD={BUILD}", "portable")
        work = support.temp_dir()
        cls.root, rdma_core = work / "root", work / "rdma-core"
        run("micromamba", "create", "-qyp", rdma_core, "--override-channels", "-c", "conda-forge",
            "rdma-core=28", "libnl", timeout=None)
        # It looks for its providers where it was installed.
        shutil.copytree(rdma_core, cls.root / rdma_core.relative_to("/"), symlinks=True)
        shutil.copytree(sysroot("2.28") / "lib64", cls.root / "lib64", symlinks=True)
        for library in ("libibverbs.so.1", "librdmacm.so.1", "libnl-3.so.200", "libnl-route-3.so.200"):
            (cls.root / "lib64" / library).symlink_to(rdma_core / "lib" / library)
        shutil.copytree(support.BUILD / "portable", cls.root / "opt")
        shutil.copy(SAMPLE, cls.root)
        for directory in ("dev", "proc", "sys", "lib/modules"):
            (cls.root / directory).mkdir(parents=True)

    def old(self, program, *arguments):
        script = 'mount --rbind /proc proc && PATH=/usr/sbin:/usr/bin chroot . "$@"'
        return run("unshare", "-rm", "sh", "-c", script, "-", f"/opt/bin/{program}", *arguments, cwd=self.root).stdout

    def test_says_what_the_ordinary_build_says(self):
        for program, *arguments in (("verbtrace", "--help"), ("rdmatest", "--list"),
                                    ("verbtrace", "report", "--json", SAMPLE.name),
                                    ("verbtrace", "report", SAMPLE.name), ("verbtrace", "extract", SAMPLE.name)):
            with self.subTest(arguments):
                self.assertEqual(self.old(program, *arguments),
                                 run(support.BUILD / program, *arguments, cwd=SAMPLE.parent).stdout)

    def test_errors_and_signals_have_the_names_that_glibc_gives(self):
        source = r"""#include <stdio.h>
                     const char *strerrorname_np(int), *sigabbrev_np(int);
                     int main(void) {
                         for (int i = -1; i < 600; i++)
                             printf("%s %s\n", strerrorname_np(i) ?: "-", sigabbrev_np(i) ?: "-");
                     }"""
        old, work, names = sysroot("2.28"), support.temp_dir(), []
        for flags in ((), (support.BUILD / "compat/glibc.o", f"--sysroot={old}", f"-B{old}/usr/lib64", f"-L{old}/usr/lib64")):
            run("cc", *flags, "-o", work / "names", "-xc", "-", input=source)
            names.append(run(work / "names").stdout.splitlines())
        self.assertEqual(names[0], names[1])
        self.assertEqual(names[1][1 + 11], "EAGAIN SEGV")

    def test_records_and_explains_in_a_guest(self):
        script = """set -e
                    for directory in dev proc sys lib/modules; do mount --rbind /$directory "$0/$directory"; done
                    chroot "$0" /opt/bin/rdmatest rc-exchange >&2
                    "$0/opt/bin/rdmatest" rc-exchange >&2
                    chroot "$0" /opt/bin/verbtrace record -- /opt/bin/rdmatest qedr-create-qp-einval || :
                    chroot "$0" /opt/bin/verbtrace explain"""
        output = support.vm("sh", "-c", script, self.root).stdout
        self.assertRegex(output, r"origin +rxe_qp_chk_cap")
        self.assertRegex(output, r"check +.*max_")
        self.assertIn("verified", output)


class Rpm(unittest.TestCase):
    EXCUSED = {
        # The project has no address.
        "no-url-tag", "invalid-url",
        # Fedora's build system signs, strips and compresses.
        "no-signature", "no-packager-tag", "unstripped-binary-or-object", "manpage-not-compressed",
        "no-manual-page-for-binary",
        # Debian's rpmlint knows no licence, and asks for tags that Fedora has dropped.
        "invalid-license", "no-group-tag", "no-buildroot-tag",
    }

    def test_is_clean_and_its_programs_run(self):
        build = support.temp_dir()
        make(f"BUILD={build}", "rpm")
        package, = build.glob("verbtrace-*.rpm")
        remarks = run("rpmlint", "-r", ROOT / "packaging/verbtrace.rpmlintrc", package, ROOT / "packaging/verbtrace.spec", status=None).stdout
        self.assertIn("1 packages and 1 specfiles checked", remarks)
        self.assertEqual(set(re.findall(r": [EW]: (\S+)", remarks)) - self.EXCUSED, set())
        self.assertNotIn("busybox", run("rpm", "-qpR", package).stdout)
        run("sh", "-c", 'rpm2cpio "$0" | cpio -id', package, cwd=build)
        self.assertIn("rc-exchange", run(build / "usr/bin/rdmatest", "--list").stdout)
        self.assertIn(run("rpm", "-qp", "--qf", "%{VERSION}", package).stdout,
                      run(build / "usr/bin/verbtrace", "--version").stdout)
