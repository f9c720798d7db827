"""The ways of starting a guest that each cost a full boot."""

import os
import shutil
import unittest

import support
from support import vm


class Boots(unittest.TestCase):
    def test_icount_skips_idle_time_on_one_cpu(self):
        result = vm("sh", "-c", "sleep 900; nproc", flags=["--icount"], timeout=600)
        self.assertEqual(result.stdout, "1\n")

    def test_an_ordinary_user_starts_from_an_empty_cache(self):
        home = support.temp_dir()
        support.run("make", "-s", "-C", support.ROOT, "install", f"BUILD={os.path.relpath(support.BUILD, support.ROOT)}",
                    f"PREFIX={home}/prefix", env={"MAKEFLAGS": ""})
        uid = os.getuid() or 65534
        os.chown(home, uid, -1)
        as_user = () if os.getuid() else ("setpriv", f"--reuid={uid}", f"--regid={uid}", "--clear-groups")
        script = """verbtrace record -- rdmatest qedr-create-qp-einval; modprobe verbtrace && id -u"""
        result = support.run(*as_user, "env", "-u", "VERBTRACE_CACHE", "-u", "XDG_CACHE_HOME", f"HOME={home}",
                             home / "prefix/bin/verbtrace-vm", "--timeout", 600, "--", "sh", "-c", script,
                             cwd=home, timeout=None)
        self.assertIn("rxe_qp_chk_cap", result.stderr)
        self.assertEqual(result.stdout.split()[-1], "0")
        self.assertEqual((home / "verbtrace.data").stat().st_uid, uid)
        self.assertTrue((home / ".cache/verbtrace").is_dir())

    def test_damaged_snapshot_falls_back_to_a_boot(self):
        image = support.kernel_part("6.1", "image")
        cache = support.temp_dir()
        (cache / "series").symlink_to(image.parent.parent / "series")
        (cache / image.parent.name).mkdir()
        (cache / image.parent.name / "image").symlink_to(image)
        options = {"kernel": "6.1", "env": {"VERBTRACE_CACHE": cache}}
        self.assertIn("for the first time", vm("true", **options).stderr)
        draws = {vm("od", "-N", 16, "/dev/urandom", **options).stdout for _ in range(2)}
        self.assertEqual(len(draws), 2)

        state, = cache.glob("*/boot/*/*.state")
        os.truncate(state, 100)
        self.assertIn("booting without a snapshot", vm("true", **options).stderr)
        self.assertFalse(state.exists())

    def tree_like_debians(self):
        image = support.kernel_part("6.1", "image")
        modules, = (image / "lib/modules").iterdir()
        tree = support.temp_dir()
        for directory in ("arch/x86/boot", "include/config"):
            (tree / directory).mkdir(parents=True)
        (tree / "include/config/kernel.release").write_text(modules.name + "\n")
        (tree / "arch/x86/boot/bzImage").symlink_to(image / f"boot/vmlinuz-{modules.name}")
        for entry in (modules / "kernel").iterdir():
            if entry.name != "arch":
                (tree / entry.name).symlink_to(entry)
        return tree, modules

    def test_tree_boots_and_dies_before_the_command_without_its_modules(self):
        tree, modules = self.tree_like_debians()
        result = vm("true", kernel=tree, status=125)
        self.assertIn("Kernel panic", result.stderr)

        self.list_modules(tree, modules)
        self.assertIn("rxe0", vm("ibv_devices", kernel=tree).stdout)

    def list_modules(self, tree, modules, *drivers):
        wanted = ("virtio", "9p", "netfs", "fscache", "overlayfs", "veth", "udp_tunnel", "crc32_gen",
                  "configfs", "infiniband/core", "sw/rxe", *drivers)
        files = (str(path.relative_to(modules / "kernel")) for path in modules.rglob("*.ko"))
        (tree / "modules.order").write_text("".join(
            f"{file}\n" for file in files if any(word in file for word in wanted) and "arch/" not in file))

    def test_tree_gets_a_model_for_its_own_driver(self):
        tree, modules = self.tree_like_debians()
        headers = support.kernel_part("6.1", "headers") / "build"
        shutil.copytree(headers, tree, ignore=lambda place, _: ["scripts", "tools"] * (place == str(headers)),
                        dirs_exist_ok=True)
        for name in ("scripts", "tools"):
            (tree / name).symlink_to(headers / name)
        (tree / "include/config/kernel.release").write_text(modules.name + "\n")
        options = {"kernel": tree, "flags": ["--device", "qedr-iwarp"]}

        self.list_modules(tree, modules)
        self.assertIn("needs qedr as a module", vm("true", status=125, **options).stderr)
        self.list_modules(tree, modules, "/qed", "crc8")
        vm("rdmatest", "qedr-iwarp-inline", **options)


class SecondTry(unittest.TestCase):
    def test_a_guest_that_dies_before_the_command_is_started_once_more(self):
        """The first QEMU is told to share a directory under a tag that the guest does not mount."""
        directory = support.temp_dir()
        wrapper = directory / "qemu-system-x86_64"
        wrapper.write_text(f'''#!/bin/bash
            mkdir {directory}/used 2>/dev/null && set -- "${{@/mount_tag=share/mount_tag=other}}"
            exec {shutil.which(wrapper.name)} "$@"''')
        wrapper.chmod(0o755)
        result = support.vm("echo", "ran", flags=["--cold"], env={"PATH": f"{directory}:{os.environ['PATH']}"})
        self.assertEqual(result.stdout, "ran\n")
        self.assertIn("died before the command began; trying once more", result.stderr)
