"""The check behind each refused call of cases.c and refusals.c, as read from the kernel's source."""

import functools
import re
from typing import NamedTuple

import support


class Answer(NamedTuple):
    function: str  # a pattern for the function that holds the check, or one that it is inlined in
    line: str  # a pattern for the source line
    numbers: tuple = ()  # among the check's values
    words: str = ""  # a pattern for its text, even without debug info


CASES = {
    "qp-send-sge": Answer("rxe_qp_chk_cap", "cap->max_send_sge >", (33, 32), r"^cap->max_send_sge \(33\) > rxe->attr.max_send_sge \(32\)$"),
    "qp-inline": Answer("rxe_qp_chk_cap", "cap->max_inline_data >", (513, 512), r"^cap->max_inline_data \(513\) > rxe->max_inline_data \(512\)$"),
    "qp-raw-unprivileged": Answer("create_qp|.*QP_CREATE", r"capable\(CAP_NET_RAW", (), r"capable\(CAP_NET_RAW\) returned false"),
    "cq-depth": Answer("rxe_cq_chk_attr", "cqe > rxe->attr.max_cqe", (32768, 32767), r"^cqe \(32768\) > rxe->attr.max_cqe"),
    "mw-type": Answer("ib_uverbs_alloc_mw", "cmd.mw_type != ", (3,), r"mw_type \(3\) is outside 1..2"),
    "rtr-no-grh": Answer("rdma_check_ah_attr|rdma_fill_sgid_attr", "ah_flags & IB_AH_GRH", (), r"ah_flags \(0\) lacks bit 0x1"),
    "rtr-mask": Answer("ib_modify_qp_is_ok", r"\(mask & req_param\) != req_param", (), r"lacks bit 0x8000 \(IB_QP_MIN_RNR_TIMER\)"),
    "rtr-gid0": Answer("addr6_resolve", "dst_lookup_flow", (-101,), "dst_lookup_flow.* returned -ENETUNREACH"),
    "rtr-silent-peer": Answer("rdma_addr_find_l2_eth_by_grh", r"if \(ret\)", (-110,)),
    "mr-memlock-small": Answer("ib_umem_get", "new_pinned > lock_limit", (16,), r"\(16\).* && capable\(CAP_IPC_LOCK\) returned false"),
    "mr-memlock-zero": Answer("ib_umem_get", "can_do_mlock", (), r"can_do_mlock\(\) returned false"),
    "mr-read-only": Answer("ib_umem_get", "pin_user_pages_fast", (-14,), "pin_user_pages_fast.* returned -EFAULT"),
    "cm-port-taken": Answer("cma_addr_cmp|cma_check_port|cma_use_port", "s_addr|cma_addr_cmp"),
}

REFUSALS = {
    "qp-recv-wr": Answer("rxe_qp_chk_cap", "cap->max_recv_wr >", (2000000, 1048576), "cap->max_recv_wr"),
    "qp-recv-sge": Answer("rxe_qp_chk_cap", "cap->max_recv_sge >", (40, 32), "cap->max_recv_sge"),
    "qp-raw": Answer("rxe_qp_chk_init", r"switch \(init->qp_type", (8,), "init->qp_type .* is outside 1..4"),
    "srq-sge": Answer("rxe_srq_chk_init", "attr->max_sge > ", (28, 27), "max_srq_sge"),
    "srq-limit": Answer("rxe_srq_chk_attr", "srq_limit > srq->rq", (99,), "attr->srq_limit .*index_mask"),
    "rtr-mtu": Answer("rxe_qp_chk_attr", "mtu > max_mtu", (6, 5), "attr->path_mtu .*max_mtu"),
    "rts-timeout": Answer("rxe_qp_chk_attr", "attr->timeout > 31", (40, 31), "attr->timeout"),
    "rts-rd-atomic": Answer("rxe_qp_chk_attr", "attr->max_rd_atomic >", (200, 128), "max_qp_rd_atom"),
    "rtr-extra-bit": Answer("ib_modify_qp_is_ok", r"mask & ~\(req_param", (), r"has bit 0x10000 \(IB_QP_SQ_PSN\)"),
    "init-to-rts": Answer("ib_modify_qp_is_ok", r"\.valid\)", (0,), "qp_state_table"),
    "rtr-empty-gid": Answer("rdma_get_gid_attr", "entry && entry->state", (), r"(entry|data_vec\[\w+\]) .*== NULL"),
    "rtr-state": Answer("modify_qp", "base.qp_state > IB_QPS_ERR", (12, 6), "qp_state"),
    "init-port": Answer("modify_qp", "rdma_is_port_valid", (9, 1), "port_num .*phys_port_cnt"),
    "mcast-rc": Answer("ib_attach_mcast", "qp_type != IB_QPT_UD", (2, 4), "qp->qp_type .* != IB_QPT_UD"),
    "cq-busy": Answer("ib_destroy_cq_user", "cq->usecnt", (2,), "cq->usecnt"),
    "pd-busy": Answer("uverbs_free_pd", "pd->usecnt", (1,), "usecnt"),
    "cq-vector": Answer("create_cq|.*CQ_CREATE", "comp_vector >=", (4321,), "num_comp_vectors"),
    "mr-remote-only": Answer("ib_uverbs_reg_mr", "IB_ACCESS_", (), "lacks bit 0x1"),
    "mr-iova": Answer("ib_uverbs_reg_mr", "cmd.start & ~PAGE_MASK", (), "has bits 0x234"),
    "mr-empty": Answer("ib_umem_get", "npages == 0", (0,)),
    "mr-stale-pd": Answer("lookup_get_idr_uobject", r"!uobj", (), r"xa_load.*4321|xa_load.* returned NULL"),
    "cm-low-port": Answer("cma_use_port|cma_get_port|rdma_bind_addr.*", "snum < PROT_SOCK", (), r"capable\(CAP_NET_BIND_SERVICE\) returned false"),
    "cm-bind-twice": Answer("cma_comp_exch|rdma_bind_addr.*", "state == comp", (7,), "state"),
    "cm-foreign-address": Answer("rdma_find_ndev_for_src_ip_rcu", r"if \(dev\)", (), "ip_dev_find.* returned NULL"),
    "cm-route-early": Answer("cma_comp_exch|rdma_resolve_route", "state == comp", (7,), "state"),
    "cm-ack-timeout-udp": Answer("rdma_set_ack_timeout", "qp_type != IB_QPT_RC", (4,), "id->qp_type"),
    "cm-no-scope": Answer("cma_check_linklocal|rdma_bind_addr.*", "sin6_scope_id", (0,)),
    "post-early": Answer("rxe_post_send", "QP_STATE_READY|IB_QPS_RTS", (1,), "_INIT"),
    "qp-attached": Answer("uverbs_free_qp|list_empty", "mcast_list", ()),
    "siw-ud": Answer("siw_create_qp", "qp_type != IB_QPT_RC", (4, 2), "attrs->qp_type"),
    "siw-sge": Answer("siw_create_qp", "max_recv_sge > SIW_MAX_SGE", (7, 6), "max_recv_sge"),
    "siw-inline": Answer("siw_create_qp", "max_inline_data > SIW_MAX_INLINE", (300,), "max_inline_data"),
    "siw-cq-depth": Answer("siw_create_cq", "size > sdev->attrs.max_cqe", (5000000,), "max_cqe"),
}

# Each program would load every provider, which is most of its cost in a guest. With IPv6 off, GID 0
# has no route.
SET_UP = ("find /etc/libibverbs.d -type f ! -name rxe.driver ! -name siw.driver -delete; "
          'echo 1 > /proc/sys/net/ipv6/conf/d0/disable_ipv6; exec "$@"')


def find_checks(kernel, names, flags):
    """In a new guest, by case, its failed call."""
    commands = [f"{support.program('cases' if name in CASES else 'refusals')} {name}" for name in names]
    result = support.vm("sh", "-c", SET_UP, "sh", support.program("find_checks"), support.kernel_part(kernel, "source"),
                        *commands, kernel=kernel, flags=flags, timeout=1200)
    return {call["command"]: call for call in support.json_lines(result.stdout)}


@functools.cache
def kernel_part(kernel, part):
    return support.kernel_part(kernel, part)


@functools.cache
def source_lines(kernel, path):
    if "/drivers/" in "/" + path:
        path = kernel_part(kernel, "source") / path[path.index("drivers/"):]
    elif "include/rdma/" in path:
        path = next(kernel_part(kernel, "headers").glob("usr/src/*/" + path[path.index("include/rdma/"):]))
    with open(path) as file:
        return file.readlines()


def source_line(kernel, check):
    """The line of the kernel's source that a check names."""
    return source_lines(kernel, check["file"])[check["line"] - 1]


def verify(test, kernel, name, call, with_lines):
    verify_answer(test, kernel, {**CASES, **REFUSALS}[name], call, with_lines)


def verify_answer(test, kernel, answer, call, with_lines):
    test.assertIn("check", call, call)
    check = call["check"]
    functions = [check["function"], check["symbol"].split(".")[0]] + [frame["function"] for frame in check.get("inlined", [])]
    test.assertTrue(any(re.fullmatch(answer.function, function) for function in functions), check)
    test.assertLessEqual(set(answer.numbers), {value["value"] for value in check["values"]}, check)
    test.assertRegex(check["text"], answer.words or ".")
    # siw is built here, so its own file has DWARF.
    if with_lines or check["module"] == "siw":
        test.assertRegex(source_line(kernel, check), answer.line, check)
    else:
        test.assertNotIn("line", check)
