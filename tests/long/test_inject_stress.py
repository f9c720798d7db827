"""Several injectors, kills, unloads and devices that come and go, all beside other work."""

import os
import random
import signal
import subprocess
import time
import unittest

import support
from faults import FAULTED, Running, module_is_loaded, resources, start_removal, unload_module

GUEST_OPTIONS = []
CYCLES = int(os.environ.get("VERBTRACE_TEST_CYCLES", 200))
RULES = ["create_qp:error=ENOMEM:prob=0.5", "create_qp:delay=3600s:when=3", "destroy_qp:delay=2ms"]


class Isolation(unittest.TestCase):
    def test_faults_reach_nobody_else_and_end_with_their_injector(self):
        support.run("rdma", "link", "add", "rxe9", "type", "rxe", "netdev", "d1")
        first = Running(self, "rxe0 pause pd pause pd pause inline pd inline", "alloc_pd:error=EDQUOT:when=2..3",
                        "create_qp:error=ENOMEM", "alloc_pd:delay=3600s:when=4")
        self.assertEqual(first.read(), "paused")
        second = Running(self, "rxe0 pause pd pause pd", "alloc_pd:error=EMLINK:when=2+", backend="lsm")
        self.assertEqual(second.read(), "paused")
        stuck = Running(self, "rxe9 load", "create_qp:delay=3600s")
        self.assertEqual(stuck.read(), "loading")
        bystander = Running(self, "rxe0 pd load")
        self.assertEqual([bystander.read(), bystander.read()], ["alloc_pd ok", "loading"])
        self.assertEqual([first.step(), second.step()], ["alloc_pd EDQUOT", "alloc_pd EMLINK"])
        self.assertNotEqual(support.run("rmmod", "verbtrace", status=None).returncode, 0)

        removal = start_removal("rxe9")
        self.assertRegex(stuck.finish(), "^failures")
        self.assertEqual(removal.wait(), 0)
        second.kill()
        self.assertEqual([second.step(), first.step()], ["alloc_pd ok", "alloc_pd EDQUOT"])
        self.assertEqual(first.step(), "create_qp ENOMEM")
        first.kill()
        self.assertEqual([first.read(), first.read()], ["alloc_pd ok", "create_qp ok"])
        unload_module()
        self.assertEqual(bystander.finish(), "failures 0")


class Stress(unittest.TestCase):
    def setUp(self):
        self.to_victim, self.from_victim = (support.temp_dir() / "pipe" for _ in range(2))
        os.mkfifo(self.to_victim)
        os.mkfifo(self.from_victim)
        support.run("modprobe", "verbtrace")
        module = f"/lib/modules/{os.uname().release}/updates/verbtrace.ko"
        unload_module()
        # Loading every provider is most of the time that a program takes to start.
        support.run("find", "/etc/libibverbs.d", "-type", "f", "!", "-name", "rxe.driver", "-delete")
        victim = f"exec {FAULTED} rxe9 load <{self.to_victim} >{self.from_victim}"
        self.injectors = self.enterContext(subprocess.Popen(
            [support.program("injectors"), "sh", "-c", victim], stdin=subprocess.PIPE,
            stdout=subprocess.PIPE, text=True, env={**os.environ, "VERBTRACE_MODULE": module}))

    def cycle(self, dice):
        """Returns how many of the victim's calls failed."""
        support.run("rdma", "link", "add", "rxe9", "type", "rxe", "netdev", "d1")
        print(dice.choice(RULES), file=self.injectors.stdin, flush=True)
        injector = int(self.injectors.stdout.readline())
        with open(self.to_victim, "w") as victim_input, open(self.from_victim) as victim_output:
            self.assertEqual(victim_output.readline(), "loading\n")
            self.assertTrue(module_is_loaded())
            time.sleep(dice.uniform(0, 0.1))
            removals = []
            endings = [lambda: os.kill(injector, signal.SIGKILL), unload_module]
            endings.insert(dice.randrange(3), lambda: removals.append(start_removal("rxe9")))
            for ending in endings:
                ending()
            victim_input.close()
            failures = int(victim_output.read().removeprefix("failures "))
        self.assertEqual(removals[0].wait(), 0)
        self.assertFalse(module_is_loaded())
        return failures

    def test_leaves_no_warning_and_no_object(self):
        before = resources()
        dice = random.Random(5)
        bystander = Running(self, "rxe0 light-load")
        self.assertEqual(bystander.read(), "loading")
        self.assertGreater(sum(self.cycle(dice) for _ in range(CYCLES)), 0)
        self.assertEqual(bystander.finish(), "failures 0")
        self.assertEqual(resources(), before)
