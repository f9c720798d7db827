"""Recordings that grow in one way each, to show that the commands that read them keep in step."""

from __future__ import annotations

from pathlib import Path
from typing import Callable

import synthetic
from support import Json
from synthetic import call, create_qp, modify_qp

REFUSED = create_qp(2, 513, errno="EINVAL")


def region(number: int, **keys: object) -> Json:
    address = 0x7f0000000000 + number * 8192
    return call("reg_mr", {"pd": 0, "addr": address, "iova": address, "length": 4096},
                {"mr": 10 + number, "lkey": 10 + number, "rkey": 10 + number}, **keys)


def regions(count: int) -> list[Json]:
    return [*map(region, range(count)), *(call("dereg_mr", {"mr": 10 + n}) for n in range(count // 2)),
            region(count, errno="ENOMEM")]


def completions(count: int) -> list[Json]:
    """QPs to another host, each with a region and an error completion."""
    lines, errors = [], []
    for n in range(count // 4):
        qp = 100000 + n
        path = {"dest_qp_num": 7, "ah_attr.is_global": 1, "ah_attr.port_num": 1,
                "ah_attr.grh.dgid": "192.0.2.77"}
        request = {"opcode": "IBV_WR_SEND", "sg_list": [{"addr": "0x0", "length": 8, "lkey": 10 + n}]}
        lines += [region(n), create_qp(qp), modify_qp(qp, "INIT", "STATE|PORT"),
                  modify_qp(qp, "RTR", "STATE|AV|DEST_QPN", path), modify_qp(qp, "RTS", "STATE|SQ_PSN")]
        errors.append({"event": {"kind": "completion", "failed": True, "device": "rxe0", "qp_num": 16 + qp,
                                 "status": "IBV_WC_LOC_PROT_ERR", "work_request": request}})
    return lines + errors


def connections(count: int) -> list[Json]:
    """Ids that connect to another host and stay."""
    def steps(handle: int) -> list[Json]:
        def event(name: str) -> Json:
            return call("rdma_get_cm_event", reply={"event": name, "id": handle}, fd=2)

        return [call("rdma_create_id", {"ps": "TCP"}, {"id": handle}, fd=2),
                call("rdma_resolve_addr", {"id": handle, "dst_addr": "192.0.2.77:7"}, fd=2),
                event("ADDR_RESOLVED"), call("rdma_connect", {"id": handle}, fd=2),
                event("CONNECT_RESPONSE")]

    return [line for handle in range(count // 4) for line in steps(handle)] + [REFUSED]


def failures(count: int) -> list[Json]:
    """Each asks for another size."""
    return [create_qp(2, 513 + n, errno="EINVAL") for n in range(count)]


SHAPES: list[Callable[[int], list[Json]]] = [regions, completions, connections, failures]


def recording(shape: Callable[[int], list[Json]], count: int) -> Path:
    return synthetic.recording(synthetic.host(), *synthetic.start(), *shape(count))


def commands(path: Path) -> dict[str, list[str | Path]]:
    """In an order in which each finds the file that it reads."""
    scenario = path.with_suffix(".scn")
    return {"extract --c": ["extract", "--c", path],
            "extract --all": ["extract", "--all", "-o", scenario, path],
            "reading its scenario": ["extract", scenario],
            "report": ["report", path],
            "report --markdown": ["report", "--markdown", path],
            "diff": ["diff", path, path]}
