"""Every known refusal gets its check: on both kernels, with debug info and without."""

import unittest

import support
from checks import answers


class AllChecks(unittest.TestCase):
    def test_answers(self):
        names = [*answers.CASES, *answers.REFUSALS]
        for kernel in support.KERNELS:
            for flags in ([], ["--debuginfo"]):
                calls = answers.find_checks(kernel, names, ["--siw", *flags])
                for name in names:
                    with self.subTest(kernel=kernel, flags=flags, case=name):
                        answers.verify(self, kernel, name, calls[name], with_lines=bool(flags))
