"""Runs the cases of tests/programs/async_failures.c, and finds the events of each by its process name."""

import unittest

import support
from support import select

FAILURES = support.program("async_failures")
CASES = support.program("cases")
FIELD = support.program("field")


def record(cases: str, *flags: str, then: str = "") -> support.Recording:
    return support.record("sh", "-c", f"{FAILURES} {cases} || exit; {then} true",
                          flags=["--origin=off", *flags])


class Cases(unittest.TestCase):
    recording: support.Recording

    def events(self, case: str, kind: str, **keys):
        return select(self.recording.events, kind, comm=case, **keys)

    def failure(self, case: str, kind: str = "completion", **keys):
        found = self.events(case, kind, failed=True, **keys)
        self.assertEqual(len(found), 1, found)
        return found[0]

    def assert_cause(self, event, cause_id: str, *words: str):
        self.assertEqual(event.get("cause_id"), cause_id, event)
        for word in words:
            self.assertIn(word, event["cause"])
