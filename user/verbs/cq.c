/* The verbs of completion queues, channels and counters. */
#include "verbs/table.h"

#define ASKED(path, id)                                                               \
	AT(REQUEST(ib_uverbs_create_cq, path), REQUEST(ib_uverbs_ex_create_cq, path), \
	   ATTR(CREATE_CQ_##id, 4))
#define GRANTED(path, id)                                                                        \
	AT(REPLY(ib_uverbs_create_cq_resp, path), REPLY(ib_uverbs_ex_create_cq_resp, base.path), \
	   ATTR(CREATE_CQ_##id, 4))
#define MODIFY(path) AT_EXTENDED(REQUEST(ib_uverbs_ex_modify_cq, path))

const struct verb cq_verbs[] = {
	{
		.name = "create_comp_channel",
		.forms = { PLAIN(CREATE_COMP_CHANNEL) },
		.reply = FIELDS({ OBJECT("channel", COMP_CHANNEL),
				  AT(REPLY(ib_uverbs_create_comp_channel_resp, fd)) }),
	},
	{
		/* It only closes the channel's fd, so no recording holds it. */
		.name = "destroy_comp_channel",
		.flags = VERB_DESTROYS,
		.args = FIELDS({ OBJECT("channel", COMP_CHANNEL) }),
	},
	{
		.name = "create_cq",
		.forms = { PLAIN(CREATE_CQ), EXTENDED(CREATE_CQ), NATIVE(CQ, CQ_CREATE) },
		.args = FIELDS(
			{ SIGNED("cqe"), ASKED(cqe, CQE), MEMBER(ibv_cq_init_attr_ex, cqe) },
			{ OBJECT("channel", COMP_CHANNEL), ASKED(comp_channel, COMP_CHANNEL),
			  MEMBER(ibv_cq_init_attr_ex, channel) },
			{ SIGNED("comp_vector"), ASKED(comp_vector, COMP_VECTOR),
			  MEMBER(ibv_cq_init_attr_ex, comp_vector) },
			/* The kernel's flags: the library derives them from its flags and
			   wc_flags. */
			{ MASK("flags", cq_flags),
			  AT(NOWHERE, REQUEST(ib_uverbs_ex_create_cq, flags),
			     ATTR(CREATE_CQ_FLAGS, 4)) },
			{ ADDRESS("buffer.ptr"), UNSCRIPTABLE(ATTR(CREATE_CQ_BUFFER_VA, 8)) },
			{ NUMBER("buffer.length"), UNSCRIPTABLE(ATTR(CREATE_CQ_BUFFER_LENGTH, 8)) },
			{ FD("buffer.fd"), UNSCRIPTABLE(ATTR(CREATE_CQ_BUFFER_FD, 4)) },
			{ NUMBER("buffer.offset"), UNSCRIPTABLE(ATTR(CREATE_CQ_BUFFER_OFFSET, 8)) },
			BUFFER_FIELDS("buf", CREATE_CQ_BUF_UMEM)),
		.reply = FIELDS({ OBJECT("cq", CQ), GRANTED(cq_handle, HANDLE) },
				{ SIGNED("cqe"), GRANTED(cqe, RESP_CQE) }),
		.attr_type = "struct ibv_cq_init_attr_ex",
	},
	{
		.name = "resize_cq",
		.forms = { PLAIN(RESIZE_CQ) },
		.args = FIELDS({ OBJECT("cq", CQ), AT(REQUEST(ib_uverbs_resize_cq, cq_handle)) },
			       { SIGNED("cqe"), AT(REQUEST(ib_uverbs_resize_cq, cqe)) }),
		.reply = FIELDS({ SIGNED("cqe"), AT(REPLY(ib_uverbs_resize_cq_resp, cqe)) }),
	},
	{
		.name = "modify_cq",
		.forms = { EXTENDED(MODIFY_CQ) },
		.args = FIELDS({ OBJECT("cq", CQ), MODIFY(cq_handle) },
			       { NUMBER("attr_mask"), MODIFY(attr_mask),
				 MEMBER(ibv_modify_cq_attr, attr_mask) },
			       { NUMBER("moderate.cq_count"), MODIFY(attr.cq_count),
				 MEMBER(ibv_modify_cq_attr, moderate.cq_count) },
			       { NUMBER("moderate.cq_period"), MODIFY(attr.cq_period),
				 MEMBER(ibv_modify_cq_attr, moderate.cq_period) }),
		.attr_type = "struct ibv_modify_cq_attr",
	},
	{
		.name = "req_notify_cq",
		.flags = VERB_DATA_PATH,
		.forms = { PLAIN(REQ_NOTIFY_CQ) },
		.args = FIELDS(
			{ OBJECT("cq", CQ), AT(REQUEST(ib_uverbs_req_notify_cq, cq_handle)) },
			{ NUMBER("solicited_only"),
			  AT(REQUEST(ib_uverbs_req_notify_cq, solicited_only)) }),
	},
	{
		.name = "destroy_cq",
		.flags = VERB_DESTROYS,
		.forms = { PLAIN(DESTROY_CQ), NATIVE(CQ, CQ_DESTROY) },
		.args = FIELDS({ OBJECT("cq", CQ), AT(REQUEST(ib_uverbs_destroy_cq, cq_handle),
						      NOWHERE, ATTR(DESTROY_CQ_HANDLE, 4)) }),
		.reply = FIELDS(
			{ NUMBER("comp_events_reported"),
			  AT(REPLY(ib_uverbs_destroy_cq_resp, comp_events_reported), NOWHERE,
			     WITHIN(UVERBS_ATTR_DESTROY_CQ_RESP, ib_uverbs_destroy_cq_resp,
				    comp_events_reported)) },
			{ NUMBER("async_events_reported"),
			  AT(REPLY(ib_uverbs_destroy_cq_resp, async_events_reported), NOWHERE,
			     WITHIN(UVERBS_ATTR_DESTROY_CQ_RESP, ib_uverbs_destroy_cq_resp,
				    async_events_reported)) }),
	},
	{
		.name = "query_comp_cntr_caps",
		.flags = VERB_QUERY,
		.forms = { NATIVE(DEVICE, QUERY_COMP_CNTR_CAPS) },
		.reply = FIELDS(
			{ NUMBER("max_counters"),
			  AT_METHOD(ATTR(QUERY_COMP_CNTR_CAPS_MAX_COUNTERS, 4)) },
			{ HEX("max_value"), AT_METHOD(ATTR(QUERY_COMP_CNTR_CAPS_MAX_VALUE, 8)) },
			{ MASK("supported_qp_attach_ops", counted_operations),
			  AT_METHOD(ATTR(QUERY_COMP_CNTR_CAPS_SUPPORTED_QP_ATTACH_OPS, 4)) }),
	},
	{
		.name = "create_comp_cntr",
		.forms = { NATIVE(COMP_CNTR, COMP_CNTR_CREATE) },
		.reply = FIELDS({ OBJECT("comp_cntr", COMP_CNTR),
				  AT_METHOD(ATTR(CREATE_COMP_CNTR_HANDLE, 4)) }),
	},
	{
		.name = "qp_attach_comp_cntr",
		.forms = { NATIVE(QP, QP_ATTACH_COMP_CNTR) },
		.args = FIELDS({ OBJECT("qp", QP), AT_METHOD(ATTR(QP_ATTACH_COMP_CNTR_HANDLE, 4)) },
			       { OBJECT("comp_cntr", COMP_CNTR),
				 AT_METHOD(ATTR(QP_ATTACH_COMP_CNTR_CNTR_HANDLE, 4)) },
			       { MASK("op_mask", counted_operations),
				 AT_METHOD(ATTR(QP_ATTACH_COMP_CNTR_OP_MASK, 4)) }),
	},
	{
		/* The library sets or increments the count of completions, or that of errors. */
		.name = "modify_comp_cntr",
		.forms = { NATIVE(COMP_CNTR, COMP_CNTR_MODIFY) },
		.args = FIELDS({ OBJECT("comp_cntr", COMP_CNTR),
				 AT_METHOD(ATTR(MODIFY_COMP_CNTR_HANDLE, 4)) },
			       { NUMBER("errors"), AT_METHOD(ATTR(MODIFY_COMP_CNTR_ENTRY, 8)) },
			       { NUMBER("increment"), AT_METHOD(ATTR(MODIFY_COMP_CNTR_OP, 8)) },
			       { NUMBER("value"), AT_METHOD(ATTR(MODIFY_COMP_CNTR_VALUE, 8)) }),
	},
	{
		.name = "read_comp_cntr",
		.flags = VERB_QUERY,
		.forms = { NATIVE(COMP_CNTR, COMP_CNTR_READ) },
		.args = FIELDS({ OBJECT("comp_cntr", COMP_CNTR),
				 AT_METHOD(ATTR(READ_COMP_CNTR_HANDLE, 4)) },
			       { NUMBER("errors"), AT_METHOD(ATTR(READ_COMP_CNTR_ENTRY, 8)) }),
		.reply = FIELDS({ NUMBER("value"), AT_METHOD(ATTR(READ_COMP_CNTR_RESP_VALUE, 8)) }),
	},
	{
		.name = "destroy_comp_cntr",
		.flags = VERB_DESTROYS,
		.forms = { NATIVE(COMP_CNTR, COMP_CNTR_DESTROY) },
		.args = FIELDS({ OBJECT("comp_cntr", COMP_CNTR),
				 AT_METHOD(ATTR(DESTROY_COMP_CNTR_HANDLE, 4)) }),
	},
	{ 0 },
};
