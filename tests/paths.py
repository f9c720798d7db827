"""Reads the trees of `explain --path`, and builds an rxe whose calls have known shapes."""

from __future__ import annotations

from pathlib import Path

import support
from support import Json


def outline(call: Json, top: str) -> list[str]:
    """The first function named `top` and those below it, as indented lines with their results."""
    nodes = call["path"]["functions"]
    first = [node["function"] for node in nodes].index(top)
    lines = []
    for node in nodes[first:]:
        depth = node["depth"] - nodes[first]["depth"]
        if lines and depth <= 0:
            break
        lines.append(" " * depth + node["function"] + (f"={node['result']}" if "result" in node else "")
                     + (f"*{node['count']}" if "count" in node else ""))
    return lines


def marked(call: Json) -> list[tuple[str, str]]:
    return [(node["function"], node["mark"]) for node in call["path"]["functions"] if "mark" in node]


def build_shaped_rxe(kernel: str) -> Path:
    """On the host. Its create_cq goes through tests/modules/call_shapes.c."""
    return support.build_changed_rxe(
        kernel, ["data/error_paths.c", "modules/call_shapes.c"], r"int rxe_cq_from_init\([^{]*\{\n(?:\t.*;\n)+",
        "\n\terr = take_shape(cqe);\n\tif (err)\n\t\treturn err;\n")
