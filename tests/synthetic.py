"""Made-up recordings for host tests and benchmarks, written through tests/tools/generate.c."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import support
from support import Json

PID = 100


def host(name: str = "alpha", gid: str = "::ffff:192.0.2.1", **facts: Any) -> Json:
    gids = [{"index": 0, "gid": gid, "type": "RoCE v2", "netdev": "d0"}]
    port = {"port": 1, "state": "ACTIVE", "link_layer": "Ethernet", "gids": gids}
    return {"host": {
        "hostname": name, "kernel": {"release": "6.1.0"}, "start_realtime_ns": 10**18,
        "devices": [{"name": "rxe0", "driver": "rdma_rxe", "ports": [port]}],
        "netdevs": [{"name": "d0", "up": True, "carrier": True, "mtu": 1500}], **facts}}


def call(verb: str, args: Json | None = None, reply: Json | None = None, **keys: Any) -> Json:
    """A call on file 1 of process PID, unless `keys` say otherwise. Objects are handles."""
    def as_text(fields: Json | None) -> Json:
        return {name: str(value) for name, value in (fields or {}).items()}

    return {"verb": verb, "args": as_text(args), "reply": as_text(reply), "pid": PID, "fd": 1,
            **keys}


def start(pid: int = PID, fd: int = 1, **facts: Any) -> list[Json]:
    """A process opens rxe0 and makes a PD with handle 0 and a CQ with handle 1."""
    return [
        {"process": {"pid": pid, "comm": "app", "memlock": -1, **facts}},
        {"file": {"file": fd, "node": "uverbs0", "device": "rxe0"}},
        call("open_device", pid=pid, fd=fd),
        call("alloc_pd", reply={"pd": 0}, pid=pid, fd=fd),
        call("create_cq", {"cqe": 32, "channel": 0xffffffff}, {"cq": 1, "cqe": 32}, pid=pid, fd=fd),
    ]


def create_qp(handle: int, inline: int = 0, **keys: Any) -> Json:
    caps = {"cap.max_send_wr": 8, "cap.max_recv_wr": 8, "cap.max_inline_data": inline}
    return call("create_qp", {"pd": 0, "send_cq": 1, "recv_cq": 1, "qp_type": "RC", **caps},
                {"qp": handle, "qp_num": 16 + handle, **caps}, **keys)


def modify_qp(handle: int, state: str, mask: str = "STATE", args: Json | None = None,
              **keys: Any) -> Json:
    return call("modify_qp", {"qp": handle, "qp_state": state, "attr_mask": mask, **(args or {})},
                **keys)


def mark(name: str) -> Json:
    """The start of a section, as `record --mark` stores it."""
    return {"event": {"kind": "mark", "mark": name, "text": name}}


def churn(rounds: int, threads: int = 1) -> Json:
    """In each round, each thread makes, modifies, queries and destroys a QP: four calls."""
    def steps(handle: int, tid: int) -> list[Json]:
        return [create_qp(handle, tid=tid), modify_qp(handle, "INIT", tid=tid),
                call("query_qp", {"qp": handle}, {"qp_state": "INIT"}, tid=tid),
                call("destroy_qp", {"qp": handle}, tid=tid)]

    by_thread = [steps(1000 + thread, PID + thread) for thread in range(threads)]
    return {"repeat": rounds, "lines": [line for step in zip(*by_thread) for line in step]}


def write(recordings: dict[Path, list[Json]]) -> None:
    lines = [line for path, body in recordings.items() for line in [{"output": str(path)}, *body]]
    support.run(support.program("generate"), input="".join(json.dumps(x) + "\n" for x in lines))


def recording(*lines: Json) -> Path:
    path = support.temp_dir() / "made.data"
    write({path: list(lines)})
    return path


def long_run(calls: int) -> Path:
    """About so many calls from 8 threads, and then one that fails."""
    return recording(host(), *start(), churn(calls // 32, threads=8),
                     create_qp(2, 513, errno="EINVAL"))


def job(ranks: int) -> list[Path]:
    """One file for each rank, on a host of its own. Each ends with the same failure."""
    directory = support.temp_dir()
    files = {directory / f"job.{rank}.data":
             [host(f"node{rank}"), *start(), churn(50), create_qp(2, 513, errno="EINVAL")]
             for rank in range(ranks)}
    write(files)
    return list(files)
