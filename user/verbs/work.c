/*
 * The verbs that post and poll work. Most providers do these in mapped rings, with no system call,
 * so the members of a work request or a completion have no place on the wire.
 */
#include "verbs/table.h"

#define QP(command)                                               \
	{                                                         \
		OBJECT("qp", QP), AT(REQUEST(command, qp_handle)) \
	}
#define WR_COUNT(command)                                          \
	{                                                          \
		NUMBER("wr_count"), AT(REQUEST(command, wr_count)) \
	}
#define IN(type, what, path)                    \
	{                                       \
		what(#path), MEMBER(type, path) \
	}
#define SEND(what, path) IN(ibv_send_wr, what, path)
#define WC(what, path) IN(ibv_wc, what, path)

/* One entry stands for the whole list. */
#define SG_LIST                                                                           \
	{ NUMBER("num_sge") }, { ADDRESS("sg_list.addr") }, { NUMBER("sg_list.length") }, \
	{                                                                                 \
		KEY("sg_list.lkey")                                                       \
	}

#define BIND_INFO(type, info)                                                                    \
	{ OBJECT(#info ".mr", MR), MEMBER(type, info.mr) },                                      \
		{ ADDRESS(#info ".addr"), MEMBER(type, info.addr) },                             \
		{ NUMBER(#info ".length"), MEMBER(type, info.length) },                          \
	{                                                                                        \
		MASK(#info ".mw_access_flags", access_flags), MEMBER(type, info.mw_access_flags) \
	}

static const struct field send_args[] = {
	QP(ib_uverbs_post_send),
	WR_COUNT(ib_uverbs_post_send),
	SEND(HEX, wr_id),
	{ ENUM("opcode", wr_opcodes), MEMBER(ibv_send_wr, opcode) },
	{ MASK("send_flags", send_flags), MEMBER(ibv_send_wr, send_flags) },
	SG_LIST,
	SEND(HEX, imm_data),
	{ HEX("atomic_wr") }, /* the parameter of ibv_wr_atomic_write() */
	SEND(KEY, invalidate_rkey),
	SEND(ADDRESS, wr.rdma.remote_addr),
	SEND(KEY, wr.rdma.rkey),
	SEND(ADDRESS, wr.atomic.remote_addr),
	SEND(NUMBER, wr.atomic.compare_add),
	SEND(NUMBER, wr.atomic.swap),
	SEND(KEY, wr.atomic.rkey),
	{ OBJECT("wr.ud.ah", AH), MEMBER(ibv_send_wr, wr.ud.ah) },
	SEND(QP_NUM, wr.ud.remote_qpn),
	SEND(NUMBER, wr.ud.remote_qkey),
	SEND(QP_NUM, qp_type.xrc.remote_srqn),
	{ OBJECT("bind_mw.mw", MW), MEMBER(ibv_send_wr, bind_mw.mw) },
	SEND(KEY, bind_mw.rkey),
	BIND_INFO(ibv_send_wr, bind_mw.bind_info),
	{ 0 },
};

static const struct field poll_reply[] = {
	{ NUMBER("count"), AT(REPLY(ib_uverbs_poll_cq_resp, count)) },
	{ ENUM("status", wc_statuses), MEMBER(ibv_wc, status) },
	{ ENUM("opcode", wc_opcodes), MEMBER(ibv_wc, opcode) },
	WC(HEX, wr_id),
	WC(NUMBER, byte_len),
	WC(HEX, imm_data),
	WC(QP_NUM, qp_num),
	WC(QP_NUM, src_qp),
	{ 0 },
};

const struct verb work_verbs[] = {
	{
		.name = "post_send",
		.flags = VERB_DATA_PATH,
		.forms = { PLAIN(POST_SEND) },
		.args = send_args,
		.attr_type = "struct ibv_send_wr",
	},
	{
		.name = "post_recv",
		.flags = VERB_DATA_PATH,
		.forms = { PLAIN(POST_RECV) },
		.args = FIELDS(QP(ib_uverbs_post_recv), WR_COUNT(ib_uverbs_post_recv),
			       IN(ibv_recv_wr, HEX, wr_id), SG_LIST),
		.attr_type = "struct ibv_recv_wr",
	},
	{
		.name = "post_srq_recv",
		.flags = VERB_DATA_PATH,
		.forms = { PLAIN(POST_SRQ_RECV) },
		.args = FIELDS(
			{ OBJECT("srq", SRQ), AT(REQUEST(ib_uverbs_post_srq_recv, srq_handle)) },
			WR_COUNT(ib_uverbs_post_srq_recv), IN(ibv_recv_wr, HEX, wr_id), SG_LIST),
		.attr_type = "struct ibv_recv_wr",
	},
	{
		.name = "bind_mw",
		.flags = VERB_DATA_PATH,
		.args = FIELDS({ OBJECT("qp", QP) }, { OBJECT("mw", MW) },
			       IN(ibv_mw_bind, HEX, wr_id),
			       { MASK("send_flags", send_flags), MEMBER(ibv_mw_bind, send_flags) },
			       BIND_INFO(ibv_mw_bind, bind_info)),
		.attr_type = "struct ibv_mw_bind",
	},
	{
		/* In a scenario, "qp" says whose completion to wait for. */
		.name = "poll_cq",
		.flags = VERB_DATA_PATH,
		.forms = { PLAIN(POLL_CQ) },
		.args = FIELDS({ OBJECT("cq", CQ), AT(REQUEST(ib_uverbs_poll_cq, cq_handle)) },
			       { NUMBER("num_entries"), AT(REQUEST(ib_uverbs_poll_cq, ne)) },
			       { OBJECT("qp", QP) }),
		.reply = poll_reply,
		.attr_type = "struct ibv_wc",
	},
	{
		/* It only reads the context's fd, so no recording holds it as a call. */
		.name = "get_async_event",
		.flags = VERB_DATA_PATH,
		.reply = FIELDS({ ENUM("event_type", async_event_types),
				  MEMBER(ibv_async_event, event_type) }),
		.attr_type = "struct ibv_async_event",
	},
	{ 0 },
};
