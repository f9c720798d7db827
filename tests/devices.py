"""What the tests of the stock drivers share: a short run of the control path, and the card's files."""

from __future__ import annotations

from pathlib import Path

import support

DEVICES = Path("/sys/class/infiniband")
BY_LID = "ah_attr.dlid=local"
BY_GID = ("ah_attr.is_global=1 ah_attr.grh.sgid_index=gid(ipv4) ah_attr.grh.dgid=gid(ipv4) "
          "ah_attr.grh.hop_limit=1")

OBJECTS = """
pd1 = alloc_pd
cq1 = create_cq cqe=32
mem1 = memory size=64K
mr1 = reg_mr pd=pd1 addr=mem1 length=64K access=LOCAL_WRITE
srq1 = create_srq pd=pd1 attr.max_wr=16 attr.max_sge=1
qp1 = create_qp pd=pd1 send_cq=cq1 recv_cq=cq1 qp_type=RC {queues}
modify_qp qp=qp1 qp_state=INIT port_num=1 qp_access_flags=REMOTE_WRITE \
    attr_mask=STATE|PKEY_INDEX|PORT|ACCESS_FLAGS
"""
CONNECTION = """
modify_qp qp=qp1 qp_state=RTR path_mtu=1024 dest_qp_num=77 rq_psn=5 max_dest_rd_atomic=2 \
    min_rnr_timer=12 ah_attr.port_num=1 {address} \
    attr_mask=STATE|AV|PATH_MTU|DEST_QPN|RQ_PSN|MAX_DEST_RD_ATOMIC|MIN_RNR_TIMER
modify_qp qp=qp1 qp_state=RTS sq_psn=9 timeout=14 retry_cnt=6 rnr_retry=3 max_rd_atomic=4 \
    attr_mask=STATE|SQ_PSN|TIMEOUT|RETRY_CNT|RNR_RETRY|MAX_QP_RD_ATOMIC
query_qp qp=qp1 attr_mask=STATE => qp_state=RTS path_mtu=1024 dest_qp_num=77 rq_psn=5 sq_psn=9 \
    max_dest_rd_atomic=2 max_rd_atomic=4 min_rnr_timer=12 retry_cnt=6 rnr_retry=3
"""
DESTRUCTION = """
destroy_qp qp=qp1
destroy_srq srq=srq1
dereg_mr mr=mr1
destroy_cq cq=cq1
dealloc_pd pd=pd1
"""
QUEUES = "cap.max_send_wr=8 cap.max_recv_wr=8 cap.max_send_sge=1 cap.max_recv_sge=1"


def rdmatest(*names: object, status: int = 0) -> str:
    return support.run(support.RDMATEST, *names, status=status).stdout


def run_scenario(text: str) -> str:
    path = support.temp_dir() / "device.scn"
    path.write_text(text)
    return rdmatest(path)


def explain(scenario: str, more: str = "") -> list[support.Json]:
    """Each distinct failure, explained, of a built-in scenario with more steps before its last."""
    path = support.temp_dir() / "explained.scn"
    *start, last = (support.ROOT / f"scenarios/{scenario}.scn").read_text().splitlines()
    path.write_text("\n".join([*start, more, last, ""]))
    return [answer for answer in support.json_lines(support.verbtrace("explain", "--all", "--json", path).stdout)
            if answer["kind"] != "host"]


def run_control_path(address: str | None) -> None:
    """Makes an object of each kind, takes the QP to RTS if there is an address, and reads it back."""
    text = OBJECTS + (CONNECTION if address else "") + DESTRUCTION
    run_scenario(text.format(queues=QUEUES, address=address))


def identity() -> tuple[str, str, str]:
    """The name of the guest's one device, its PCI function's driver, and its port's link layer."""
    device, = DEVICES.iterdir()
    assert (device / "ports/1/state").read_text() == "4: ACTIVE\n"
    return (device.name, (device / "device/driver").resolve().name,
            (device / "ports/1/link_layer").read_text().strip())


def is_stock(module: str) -> bool:
    return Path(f"/sys/module/{module}/taint").read_text() == "\n"


def reload(*modules: str) -> None:
    """Unloads the modules, last first, and loads them again."""
    support.run("rmmod", *reversed(modules))
    assert not any(DEVICES.iterdir())
    support.run("modprobe", "-a", *modules)


def reported_driver() -> tuple[str, int]:
    """The module and the driver id that verbtrace gives for the guest's one device."""
    host = support.json_lines(support.verbtrace("doctor", "--json", status=None).stdout)[0]
    (device,) = host["devices"]
    return device["driver"], device["driver_id"]


def oversized_mtu_scenario():
    """A file that connects a QP with a path MTU over the port's."""
    connection = CONNECTION.partition("modify_qp qp=qp1 qp_state=RTS")[0]
    text = OBJECTS + connection.replace("1024", "4096").rstrip() + " => EINVAL\n"
    scenario = support.temp_dir() / "mtu.scn"
    scenario.write_text(text.format(queues=QUEUES, address=BY_GID))
    return scenario
