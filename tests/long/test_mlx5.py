"""Real clients on the mlx5 model, and firmware that refuses what the kernel itself needs too."""

import os
import re
import unittest

import devices
import support
import synthetic
from support import vm

DEVICES = {"mlx5": ["--gid", "3"], "mlx5-ib": []}


def passing_tests(device):
    rows = (line.split() for line in (support.ROOT / "tests/data/mlx5_suite.txt").read_text().splitlines())
    return [f"tests.{row[0]}" for row in rows if row[0] != "#" and row[1:] in ([], [device])]


class Clients(unittest.TestCase):
    def check_each_guest(self, check):
        for kernel in support.KERNELS:
            for device in DEVICES:
                with self.subTest(kernel=kernel, device=device):
                    check(device, {"kernel": kernel, "flags": ["--device", device]})

    def test_rdma_cores_suite(self):
        def check(device, guest):
            names = passing_tests(device)
            said = vm("/usr/bin/python3", support.rdma_core_suite() / "run_tests.py",
                      "--dev", "mlx5_0", *DEVICES[device], *names, **guest).stderr
            self.assertRegex(said, rf"Ran {len(names)} tests.*\s+OK\n")

        self.check_each_guest(check)

    def test_ucx_finds_its_transports_and_its_devx_qp_runs_out_of_retries(self):
        def check(_device, guest):
            result = vm("sh", "-c", "ucx_info -d; UCX_RC_MLX5_TIMEOUT=10ms "
                        "ucx_perftest -l -t put_bw -x rc_mlx5 -d mlx5_0:1 2>&1; true", **guest)
            self.assertLessEqual({"rc_mlx5", "ud_mlx5"},
                                 set(re.findall(r"Transport: (\w+)", result.stdout)))
            self.assertIn("synd 0x15 vend 0x81", result.stdout)
            self.assertNotIn("does not know", result.stderr)

        self.check_each_guest(check)


class FirmwareErrors(unittest.TestCase):
    def test_the_drivers_load_and_the_program_is_refused(self):
        scenario = support.temp_dir() / "connection.scn"
        text = (support.ROOT / "scenarios/mlx5-retry-exceeded.scn").read_text()
        scenario.write_text(text.partition("post_recv")[0])
        for kernel in support.KERNELS:
            for command, verb in (("ALLOC_PD", "alloc_pd"), ("CREATE_CQ", "create_cq"),
                                  ("CREATE_MKEY", "reg_mr"), ("CREATE_QP", "create_qp"),
                                  ("RTR2RTS_QP", "modify_qp .*=RTS")):
                with self.subTest(kernel=kernel, command=command):
                    result = vm("rdmatest", "--quiet", scenario, kernel=kernel, status=1,
                                flags=["--device", "mlx5", "--firmware-error", f"{command}:0x6:0x1"])
                    self.assertRegex(result.stdout, rf"{verb}.*\s+it gave: EBUSY")


class UnfitQemu(unittest.TestCase):
    def test_one_line_says_so(self):
        directory = support.temp_dir()
        (directory / "qemu-system-x86_64").write_text("#!/bin/sh\nexit 1\n")
        (directory / "qemu-system-x86_64").chmod(0o755)
        result = vm("true", flags=["--device", "mlx5"], status=125,
                    env={"PATH": f"{directory}:{os.environ['PATH']}"})
        self.assertRegex(result.stderr, r"\Averbtrace-vm: this QEMU cannot run the mlx5 model.*\n\Z")


class Like(unittest.TestCase):
    def test_a_refusal_comes_again_for_the_same_request_only(self):
        directory = support.temp_dir()
        same = (devices.OBJECTS + devices.CONNECTION.partition("query_qp")[0]).format(
            queues=devices.QUEUES, address=devices.BY_GID).replace("1024", "4096")
        (directory / "same.scn").write_text(same.rstrip() + " => EINVAL\n")
        (directory / "other.scn").write_text(same.replace("timeout=14", "timeout=13"))
        vm("sh", "-c", "ip link set d0 mtu 9000 && verbtrace record --origin=off -- rdmatest same.scn",
           flags=["--device", "mlx5", "--firmware-error", "RTR2RTS_QP:0x3:0x4bb88f"], cwd=directory)
        result = vm("sh", "-c", "rdmatest --quiet other.scn && verbtrace explain && "
                    "verbtrace replay --bisect", status=1, flags=["--like", "verbtrace.data"],
                    cwd=directory)
        self.assertIn("the card may refuse that too", result.stdout)
        self.assertIn("other.scn: 8 of 8 calls as written", result.stdout)
        self.assertIn("played back from the recording: RTR2RTS_QP: bad parameter (0x3), "
                      "syndrome 0x4bb88f", result.stderr)

    def test_a_queue_is_matched_by_the_size_that_the_provider_made_of_it(self):
        directory = support.temp_dir()
        for name, depth, outcome in (("same", 100, "ENOMEM"), ("other", 10, "ok")):
            (directory / f"{name}.scn").write_text(f"""
                pd1 = alloc_pd
                cq1 = create_cq cqe=32
                create_srq pd=pd1 attr.max_wr={depth} attr.max_sge=1 => {outcome}
                create_qp pd=pd1 send_cq=cq1 recv_cq=cq1 qp_type=RC cap.max_send_wr={depth} \
                    cap.max_recv_wr=50 cap.max_recv_sge=3 cap.max_inline_data=100 => {outcome}
                """)
        vm("verbtrace", "record", "--origin=off", "--", "rdmatest", "same.scn", cwd=directory,
           flags=["--device", "mlx5-ib", "--firmware-error", "CREATE_QP:0x8:0x1",
                  "--firmware-error", "CREATE_RMP:0x8:0x2"])
        said = vm("sh", "-c", "rdmatest same.scn other.scn && verbtrace extract -o again.scn && "
                  "rdmatest again.scn", flags=["--like", "verbtrace.data"], cwd=directory).stderr
        self.assertEqual(said.count("played back from the recording"), 2)

    def test_the_limits_are_the_recorded_ones(self):
        port = {"port": 1, "state": "ACTIVE", "link_layer": "InfiniBand", "active_mtu": 2048}
        for driver, limits in {
                "mlx5_ib": {"max_qp": 1 << 18, "max_cqe": 65535, "max_qp_rd_atom": 8, "max_qp_wr": 2048},
                "mlx4_ib": {"max_qp_wr": 8159, "max_cqe": 65535, "max_srq_wr": 4095},
                "qedr": {"max_qp": 4000, "max_qp_wr": 2000},
                "hfi1": {"max_qp_wr": 5000, "max_sge": 20, "max_cqe": 70000}}.items():
            path = synthetic.recording(
                synthetic.host(devices=[{"name": "rxe0", "driver": driver, "ports": [port]}]),
                *synthetic.start(),
                synthetic.call("query_device", reply={"phys_port_cnt": 1, **limits}))
            said = vm("ibv_devinfo", "-v", flags=["--like", path]).stdout
            if driver == "mlx5_ib":
                limits["active_mtu"] = 2048
            for name, value in limits.items():
                with self.subTest(driver=driver, limit=name):
                    self.assertRegex(said, rf"\t{name}:\s+{value}\b")


class Methods(unittest.TestCase):
    def test_ucx_makes_no_unknown_call_and_none_that_fails(self):
        directory = support.temp_dir()
        vm("verbtrace", "record", "--origin=off", "--", "sh", "-c", "ucx_info -d; "
           "UCX_RC_MLX5_TIMEOUT=10ms ucx_perftest -l -t put_bw -x rc_mlx5 -d mlx5_0:1; true",
           flags=["--device", "mlx5"], cwd=directory)
        calls = support.select(support.report(directory / "verbtrace.data"))
        self.assertEqual([call for call in calls if call["verb"] == "unknown" or
                          call["errno"] and not call["harmless"]], [])
        self.assertIn("INIT2RTR_QP", {call["args"].get("command") for call in calls})

    def test_without_devx_libmlx5_and_ucx_try_other_ways_and_nothing_fails(self):
        directory = support.temp_dir()
        vm("verbtrace", "record", "--origin=off", "--", "sh", "-c", "ibv_devinfo -v; ucx_info -d",
           flags=["--device", "mlx5", "--firmware-error", "CREATE_UCTX:0x2:0x1"], cwd=directory)
        calls = support.select(support.report(directory / "verbtrace.data"))
        self.assertEqual([call for call in calls if call["errno"] and not call["harmless"]], [])
        self.assertLessEqual({"get_context", "create_qp"},
                             {call["verb"] for call in calls if call["recovered"]})

    def test_no_call_of_the_whole_suite_is_unknown(self):
        directory = support.temp_dir()
        vm("verbtrace", "record", "--origin=off", "--", "/usr/bin/python3",
           support.ROOT / "tests/long/impatient_suite.py", support.rdma_core_suite(),
           "--dev", "mlx5_0", *DEVICES["mlx5"], status=1, flags=["--device", "mlx5"],
           cwd=directory, timeout=400)
        calls = support.counts(directory / "verbtrace.data")
        self.assertGreater(calls["mlx5dv_devx_general_cmd"], 100)
        self.assertNotIn("unknown", calls)

    def test_devx_qps_of_two_hosts_are_paired(self):
        directory = support.temp_dir()
        for host in (1, 2):
            vm("sh", "-c", f"""
                hostname host{host}
                ip address flush dev d0 scope global && ip address add 192.0.2.{host}/24 dev d0
                until grep -qs c000:020{host} /sys/class/infiniband/mlx5_0/ports/1/gids/3; do sleep 0.1; done
                HOST={host} verbtrace record --origin=off -o {host}.data -- {support.program("mlx5_card")} devx-end
                """, flags=["--device", "mlx5"], cwd=directory)
        self.assertEqual(support.select(support.report(directory / "1.data"), "finding"), [])
        finding, = support.select(support.report(directory / "1.data", directory / "2.data"), "finding")
        self.assertRegex(finding["cause"], "on host2 sends from sq_psn 9, .* on host1 expects rq_psn 7")

    def test_without_the_tracepoint_the_answer_comes_from_the_reply(self):
        directory = support.temp_dir()
        vm("verbtrace", "record", "--origin=off", "--no-driver-hooks", "--",
           support.program("mlx5_card"), "devx-pair", flags=["--device", "mlx5"], cwd=directory)
        call, = support.select(support.report(directory / "verbtrace.data"), errno="EREMOTEIO")
        self.assertEqual((call["firmware"]["command"], call["firmware"]["status"]), ("RTR2RTS_QP", 0x10))

    def test_explain_runs_the_program_again_for_the_check_that_refused_a_method(self):
        said = vm("verbtrace", "explain", "--json", "--all", "--", support.program("mlx5_card"),
                  "devx-pair", flags=["--device", "mlx5"]).stdout
        by_driver, by_firmware = support.select(support.json_lines(said))
        self.assertIn("devx", by_driver["check"]["function"].lower())
        self.assertEqual(by_firmware["cause_id"], "firmware_refusal")

    def test_memory_for_devx_queues_counts_against_the_limit(self):
        failure, = support.json_lines(vm("verbtrace", "explain", "--json", "--",
                                         support.program("mlx5_card"), "devx-pin",
                                         flags=["--device", "mlx5"]).stdout)
        self.assertEqual((failure["verb"], failure["args"]["length"], failure["cause_id"]),
                         ("mlx5dv_devx_umem_reg", 1 << 20, "memlock"))
