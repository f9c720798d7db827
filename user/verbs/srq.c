/* The verbs of shared receive queues and XRC domains. */
#include "verbs/table.h"
#include "verbs/wire.h"

#define XSRQ(path) REQUEST(ib_uverbs_create_xsrq, path)
#define ASKED(path, id) \
	AT(REQUEST(ib_uverbs_create_srq, path), XSRQ(path), ATTR(CREATE_SRQ_##id, 4))
#define ASKED_OF_XSRQ(path, id) AT(NOWHERE, XSRQ(path), ATTR(CREATE_SRQ_##id, 4))
#define GRANTED(path, id)                                                                  \
	AT(REPLY(ib_uverbs_create_srq_resp, path), REPLY(ib_uverbs_create_srq_resp, path), \
	   ATTR(CREATE_SRQ_##id, 4))
#define INIT(path) MEMBER(ibv_srq_init_attr_ex, path)
#define MODIFY(path) AT(REQUEST(ib_uverbs_modify_srq, path))
#define QUERIED(name)                                                     \
	{                                                                 \
		NUMBER(#name), AT(REPLY(ib_uverbs_query_srq_resp, name)), \
			MEMBER(ibv_srq_attr, name)                        \
	}

static const struct field commanded_type = { AT_EXTENDED(XSRQ(srq_type)) };

static bool has_xrcd(const struct raw_call *call, enum form form)
{
	return form == FORM_METHOD || wire__number(call, form, &commanded_type) == IBV_SRQT_XRC;
}

static bool has_cq(const struct raw_call *call, enum form form)
{
	return form == FORM_METHOD || wire__number(call, form, &commanded_type) != IBV_SRQT_BASIC;
}

const struct verb srq_verbs[] = {
	{
		.name = "create_srq",
		.forms = { PLAIN(CREATE_SRQ),
			   [FORM_EXTENDED] = { ROUTE_WRITE, IB_USER_VERBS_CMD_CREATE_XSRQ },
			   NATIVE(SRQ, SRQ_CREATE) },
		.args = FIELDS(
			{ OBJECT("pd", PD), ASKED(pd_handle, PD_HANDLE), INIT(pd) },
			{ NUMBER("attr.max_wr"), ASKED(max_wr, MAX_WR), INIT(attr.max_wr) },
			{ NUMBER("attr.max_sge"), ASKED(max_sge, MAX_SGE), INIT(attr.max_sge) },
			{ NUMBER("attr.srq_limit"), ASKED(srq_limit, LIMIT), INIT(attr.srq_limit) },
			{ ENUM("srq_type", srq_types), ASKED_OF_XSRQ(srq_type, TYPE),
			  INIT(srq_type) },
			{ OBJECT("xrcd", XRCD), ASKED_OF_XSRQ(xrcd_handle, XRCD_HANDLE), INIT(xrcd),
			  .applies = has_xrcd },
			{ OBJECT("cq", CQ), ASKED_OF_XSRQ(cq_handle, CQ_HANDLE), INIT(cq),
			  .applies = has_cq },
			{ NUMBER("tm_cap.max_num_tags"), ASKED_OF_XSRQ(max_num_tags, MAX_NUM_TAGS),
			  INIT(tm_cap.max_num_tags) },
			BUFFER_FIELDS("buf", CREATE_SRQ_BUF_UMEM)),
		.reply = FIELDS(
			{ OBJECT("srq", SRQ), GRANTED(srq_handle, HANDLE) },
			{ NUMBER("attr.max_wr"), GRANTED(max_wr, RESP_MAX_WR), INIT(attr.max_wr) },
			{ NUMBER("attr.max_sge"), GRANTED(max_sge, RESP_MAX_SGE),
			  INIT(attr.max_sge) },
			{ QP_NUM("srq_num"), GRANTED(srqn, RESP_SRQ_NUM) }),
		.attr_type = "struct ibv_srq_init_attr_ex",
	},
	{
		.name = "modify_srq",
		.forms = { PLAIN(MODIFY_SRQ) },
		.args = FIELDS({ OBJECT("srq", SRQ), MODIFY(srq_handle) },
			       { MASK("srq_attr_mask", srq_attr_mask), MODIFY(attr_mask) },
			       { NUMBER("max_wr"), MODIFY(max_wr), MEMBER(ibv_srq_attr, max_wr),
				 .needs = IBV_SRQ_MAX_WR },
			       { NUMBER("srq_limit"), MODIFY(srq_limit),
				 MEMBER(ibv_srq_attr, srq_limit), .needs = IBV_SRQ_LIMIT }),
		.attr_type = "struct ibv_srq_attr",
		.mask_field = "srq_attr_mask",
	},
	{
		.name = "query_srq",
		.flags = VERB_QUERY,
		.forms = { PLAIN(QUERY_SRQ) },
		.args = FIELDS(
			{ OBJECT("srq", SRQ), AT(REQUEST(ib_uverbs_query_srq, srq_handle)) }),
		.reply = FIELDS(QUERIED(max_wr), QUERIED(max_sge), QUERIED(srq_limit)),
		.attr_type = "struct ibv_srq_attr",
	},
	{
		.name = "destroy_srq",
		.flags = VERB_DESTROYS,
		.forms = { PLAIN(DESTROY_SRQ), NATIVE(SRQ, SRQ_DESTROY) },
		.args = FIELDS({ OBJECT("srq", SRQ), AT(REQUEST(ib_uverbs_destroy_srq, srq_handle),
							NOWHERE, ATTR(DESTROY_SRQ_HANDLE, 4)) }),
		.reply = FIELDS({ NUMBER("events_reported"),
				  AT(REPLY(ib_uverbs_destroy_srq_resp, events_reported), NOWHERE,
				     ATTR(DESTROY_SRQ_RESP, 4)) }),
	},
	{
		.name = "open_xrcd",
		.forms = { PLAIN(OPEN_XRCD) },
		.args = FIELDS({ FD("fd"), AT(REQUEST(ib_uverbs_open_xrcd, fd)),
				 MEMBER(ibv_xrcd_init_attr, fd) },
			       { MASK("oflags", open_flags),
				 AT(REQUEST(ib_uverbs_open_xrcd, oflags)),
				 MEMBER(ibv_xrcd_init_attr, oflags) }),
		.reply = FIELDS(
			{ OBJECT("xrcd", XRCD), AT(REPLY(ib_uverbs_open_xrcd_resp, xrcd_handle)) }),
		.attr_type = "struct ibv_xrcd_init_attr",
	},
	{
		.name = "close_xrcd",
		.flags = VERB_DESTROYS,
		.forms = { PLAIN(CLOSE_XRCD), NATIVE(XRCD, XRCD_DESTROY) },
		.args = FIELDS(
			{ OBJECT("xrcd", XRCD), AT(REQUEST(ib_uverbs_close_xrcd, xrcd_handle),
						   NOWHERE, ATTR(DESTROY_XRCD_HANDLE, 4)) }),
	},
	{ 0 },
};
