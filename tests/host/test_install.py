"""`make install`, the completion that it ships, and what `make` says of a missing dependency."""

import re
import unittest

import support


def make(*arguments, **options):
    return support.run("make", "-s", "-C", support.ROOT, *arguments, env={"MAKEFLAGS": ""}, **options)


class Install(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        stage = support.temp_dir() / "a stage"
        cls.variables = (f"BUILD={support.BUILD.relative_to(support.ROOT)}", f"DESTDIR={stage}",
                         "PREFIX=/opt/vt")
        cls.prefix = stage / "opt/vt"
        make("install", *cls.variables)

    def complete(self, *words):
        script = """. "$1"; shift; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
                    _verbtrace; printf '%s\\n' "${COMPREPLY[@]}" """
        completion = self.prefix / "share/bash-completion/completions" / words[0]
        return support.run("bash", "-c", script, "-", completion, self.prefix / "bin" / words[0],
                           *words[1:], cwd="/").stdout.split()

    def test_programs_use_the_installed_data(self):
        (self.prefix / "share/verbtrace/scenarios/only-installed.scn").write_text("# A.\nalloc_pd\n")
        self.assertIn("only-installed", support.run(self.prefix / "bin/rdmatest", "--list").stdout)

    def test_man_pages_name_every_option(self):
        commands = [word for word in self.complete("verbtrace", "") if not word.startswith("-")]
        for words in (["rdmatest"], ["verbtrace-vm"], *(["verbtrace", name] for name in commands)):
            with self.subTest(words=words):
                pages = (self.prefix / "share/man/man1").glob(words[0] + "*.1")
                text = "".join(page.read_text() for page in pages).replace("\\-", "-")
                options = set(self.complete(*words, "--")) - {"--help"}
                self.assertTrue(options)
                self.assertEqual(options - set(re.findall(r"--[a-z-]+", text)), set())

    def test_completion(self):
        self.assertEqual(self.complete("verbtrace", "do"), ["doctor"])
        self.assertEqual(self.complete("verbtrace", "doctor", "--j"), ["--json"])
        self.assertEqual(self.complete("rdmatest", "qedr-create-qp-e"), ["qedr-create-qp-einval"])
        self.assertEqual(self.complete("verbtrace-vm", "--kernel", ""), ["5.10", "6.1", "6.12", "newest"])

    def test_uninstall_leaves_no_file(self):
        self.addCleanup(make, "install", *self.variables)
        make("uninstall", *self.variables)
        self.assertEqual([path for path in self.prefix.rglob("*") if not path.is_dir()], [])


class Dependencies(unittest.TestCase):
    def test_make_names_what_is_missing(self):
        result = make(f"BUILD={support.temp_dir()}", "CLANG=no-such-clang",
                      f"PKG_CONFIG_LIBDIR={support.temp_dir()}", status=2)
        self.assertIn("missing: no-such-clang (Debian package clang)", result.stderr)
        self.assertIn("missing: capstone (Debian package libcapstone-dev)", result.stderr)

    def test_make_names_what_is_too_old(self):
        directory = support.temp_dir()
        (directory / "libbpf.pc").write_text("Name: libbpf\nDescription: Old.\nVersion: 0.5.0\n")
        result = make(f"BUILD={directory}", f"PKG_CONFIG_PATH={directory}", status=2)
        self.assertIn("too old: libbpf is 0.5.0, and verbtrace needs 1.0", result.stderr)

    def test_warnings_are_errors_only_in_tests(self):
        self.assertNotIn("-Werror", make("-n", f"BUILD={support.temp_dir()}").stdout)
        self.assertIn("-Werror", make("-n", f"BUILD={support.temp_dir()}", "test").stdout)
