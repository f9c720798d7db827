"""Runs rdma-core's suite, and ends each test that waits for a packet which no model delivers.

usage: impatient_suite.py SUITE [ARGUMENT]...
"""

import runpy
import signal
import sys
import unittest

SECONDS = 1.5


def give_up(*_):
    raise TimeoutError


def impatiently(call):
    def limited(test, method):
        if "rdmacm" in test.id():
            test.skipTest("its child processes would wait for ever")
        if "timestamp" in test.id() and "rc_traffic" in test.id():
            test.skipTest("after an error completion it keeps the CQ's lock, and then spins on it")
        signal.setitimer(signal.ITIMER_REAL, SECONDS)
        try:
            call(test, method)
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
    return limited


signal.signal(signal.SIGALRM, give_up)
unittest.TestCase._callTestMethod = impatiently(unittest.TestCase._callTestMethod)
suite = sys.argv.pop(1)
sys.path.insert(0, suite)
runpy.run_path(f"{suite}/run_tests.py", run_name="__main__")
