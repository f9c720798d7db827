/* The verbs of raw Ethernet steering: work queues, indirection tables, flows and their counters. */
#include "verbs/table.h"

#define WQ_ASKED(path, id) \
	AT(NOWHERE, REQUEST(ib_uverbs_ex_create_wq, path), ATTR(CREATE_WQ_##id, 4))
#define WQ_GRANTED(path, id) \
	AT(NOWHERE, REPLY(ib_uverbs_ex_create_wq_resp, path), ATTR(CREATE_WQ_##id, 4))
#define WQ_MODIFY(path) AT_EXTENDED(REQUEST(ib_uverbs_ex_modify_wq, path))
#define FLOW(path) AT_EXTENDED(REQUEST(ib_uverbs_create_flow, path))

const struct verb steering_verbs[] = {
	{
		.name = "create_wq",
		.forms = { EXTENDED(CREATE_WQ), NATIVE(WQ, WQ_CREATE) },
		.args = FIELDS({ OBJECT("pd", PD), WQ_ASKED(pd_handle, PD_HANDLE),
				 MEMBER(ibv_wq_init_attr, pd) },
			       { OBJECT("cq", CQ), WQ_ASKED(cq_handle, CQ_HANDLE),
				 MEMBER(ibv_wq_init_attr, cq) },
			       { NUMBER("wq_type"), WQ_ASKED(wq_type, TYPE),
				 MEMBER(ibv_wq_init_attr, wq_type) },
			       { NUMBER("max_wr"), WQ_ASKED(max_wr, MAX_WR),
				 MEMBER(ibv_wq_init_attr, max_wr) },
			       { NUMBER("max_sge"), WQ_ASKED(max_sge, MAX_SGE),
				 MEMBER(ibv_wq_init_attr, max_sge) },
			       { NUMBER("create_flags"), WQ_ASKED(create_flags, FLAGS),
				 MEMBER(ibv_wq_init_attr, create_flags) }),
		.reply = FIELDS({ OBJECT("wq", WQ), WQ_GRANTED(wq_handle, HANDLE) },
				{ NUMBER("max_wr"), WQ_GRANTED(max_wr, RESP_MAX_WR) },
				{ NUMBER("max_sge"), WQ_GRANTED(max_sge, RESP_MAX_SGE) },
				{ QP_NUM("wq_num"), WQ_GRANTED(wqn, RESP_WQ_NUM) }),
		.attr_type = "struct ibv_wq_init_attr",
	},
	{
		.name = "modify_wq",
		.forms = { EXTENDED(MODIFY_WQ) },
		.args = FIELDS({ OBJECT("wq", WQ), WQ_MODIFY(wq_handle) },
			       { NUMBER("attr_mask"), WQ_MODIFY(attr_mask) },
			       { ENUM("wq_state", wq_states), WQ_MODIFY(wq_state) },
			       { ENUM("curr_wq_state", wq_states), WQ_MODIFY(curr_wq_state) },
			       { NUMBER("flags"), WQ_MODIFY(flags) },
			       { NUMBER("flags_mask"), WQ_MODIFY(flags_mask) }),
	},
	{
		.name = "destroy_wq",
		.flags = VERB_DESTROYS,
		.forms = { EXTENDED(DESTROY_WQ), NATIVE(WQ, WQ_DESTROY) },
		.args = FIELDS(
			{ OBJECT("wq", WQ), AT(NOWHERE, REQUEST(ib_uverbs_ex_destroy_wq, wq_handle),
					       ATTR(DESTROY_WQ_HANDLE, 4)) }),
	},
	{
		.name = "create_rwq_ind_table",
		.forms = { EXTENDED(CREATE_RWQ_IND_TBL) },
		.args = FIELDS({ NUMBER("log_ind_tbl_size"),
				 AT_EXTENDED(REQUEST(ib_uverbs_ex_create_rwq_ind_table,
						     log_ind_tbl_size)) }),
		.reply = FIELDS({ OBJECT("rwq_ind_table", IND_TABLE),
				  AT_EXTENDED(REPLY(ib_uverbs_ex_create_rwq_ind_table_resp,
						    ind_tbl_handle)) }),
	},
	{
		.name = "destroy_rwq_ind_table",
		.flags = VERB_DESTROYS,
		.forms = { EXTENDED(DESTROY_RWQ_IND_TBL),
			   NATIVE(RWQ_IND_TBL, RWQ_IND_TBL_DESTROY) },
		.args = FIELDS(
			{ OBJECT("rwq_ind_table", IND_TABLE),
			  AT(NOWHERE, REQUEST(ib_uverbs_ex_destroy_rwq_ind_table, ind_tbl_handle),
			     ATTR(DESTROY_RWQ_IND_TBL_HANDLE, 4)) }),
	},
	{
		.name = "create_flow",
		.forms = { EXTENDED(CREATE_FLOW) },
		.args = FIELDS(
			{ OBJECT("qp", QP), FLOW(qp_handle) },
			{ NUMBER("type"), FLOW(flow_attr.type), MEMBER(ibv_flow_attr, type) },
			{ NUMBER("priority"), FLOW(flow_attr.priority),
			  MEMBER(ibv_flow_attr, priority) },
			{ NUMBER("num_of_specs"), FLOW(flow_attr.num_of_specs) },
			{ NUMBER("port"), FLOW(flow_attr.port), MEMBER(ibv_flow_attr, port) },
			{ NUMBER("flags"), FLOW(flow_attr.flags), MEMBER(ibv_flow_attr, flags) }),
		.reply = FIELDS({ OBJECT("flow", FLOW),
				  AT_EXTENDED(REPLY(ib_uverbs_create_flow_resp, flow_handle)) }),
		.attr_type = "struct ibv_flow_attr",
	},
	{
		.name = "destroy_flow",
		.flags = VERB_DESTROYS,
		.forms = { EXTENDED(DESTROY_FLOW), NATIVE(FLOW, FLOW_DESTROY) },
		.args = FIELDS({ OBJECT("flow", FLOW),
				 AT(NOWHERE, REQUEST(ib_uverbs_destroy_flow, flow_handle),
				    ATTR(DESTROY_FLOW_HANDLE, 4)) }),
	},
	{
		.name = "create_flow_action_esp",
		.forms = { NATIVE(FLOW_ACTION, FLOW_ACTION_ESP_CREATE) },
		.reply = FIELDS({ OBJECT("action", FLOW_ACTION),
				  AT_METHOD(ATTR(CREATE_FLOW_ACTION_ESP_HANDLE, 4)) }),
	},
	{
		.name = "modify_flow_action_esp",
		.forms = { NATIVE(FLOW_ACTION, FLOW_ACTION_ESP_MODIFY) },
		.args = FIELDS({ OBJECT("action", FLOW_ACTION),
				 AT_METHOD(ATTR(MODIFY_FLOW_ACTION_ESP_HANDLE, 4)) }),
	},
	{
		.name = "destroy_flow_action",
		.flags = VERB_DESTROYS,
		.forms = { NATIVE(FLOW_ACTION, FLOW_ACTION_DESTROY) },
		.args = FIELDS({ OBJECT("action", FLOW_ACTION),
				 AT_METHOD(ATTR(DESTROY_FLOW_ACTION_HANDLE, 4)) }),
	},
	{
		.name = "create_counters",
		.forms = { NATIVE(COUNTERS, COUNTERS_CREATE) },
		.reply = FIELDS({ OBJECT("counters", COUNTERS),
				  AT_METHOD(ATTR(CREATE_COUNTERS_HANDLE, 4)) }),
	},
	{
		.name = "read_counters",
		.flags = VERB_QUERY,
		.forms = { NATIVE(COUNTERS, COUNTERS_READ) },
		.args = FIELDS(
			{ OBJECT("counters", COUNTERS), AT_METHOD(ATTR(READ_COUNTERS_HANDLE, 4)) },
			{ NUMBER("flags"), AT_METHOD(ATTR(READ_COUNTERS_FLAGS, 4)) }),
	},
	{
		.name = "destroy_counters",
		.flags = VERB_DESTROYS,
		.forms = { NATIVE(COUNTERS, COUNTERS_DESTROY) },
		.args = FIELDS({ OBJECT("counters", COUNTERS),
				 AT_METHOD(ATTR(DESTROY_COUNTERS_HANDLE, 4)) }),
	},
	{ 0 },
};
