/* The verbs of queue pairs. */
#include "verbs/table.h"
#include "verbs/wire.h"

#define COMMANDS(path) REQUEST(ib_uverbs_create_qp, path), REQUEST(ib_uverbs_ex_create_qp, path)
#define INIT(path) MEMBER(ibv_qp_init_attr_ex, path)
#define ASKED(path, id) AT(COMMANDS(path), ATTR(CREATE_QP_##id, 4))
#define ASKED_CAP(name)                                                                          \
	{                                                                                        \
		NUMBER("cap." #name),                                                            \
			AT(COMMANDS(name), WITHIN(UVERBS_ATTR_CREATE_QP_CAP, ibv_qp_cap, name)), \
			INIT(cap.name)                                                           \
	}
#define REPLIES(path) \
	REPLY(ib_uverbs_create_qp_resp, path), REPLY(ib_uverbs_ex_create_qp_resp, base.path)
#define GRANTED_CAP(name)                                                             \
	{                                                                             \
		NUMBER("cap." #name),                                                 \
			AT(REPLIES(name),                                             \
			   WITHIN(UVERBS_ATTR_CREATE_QP_RESP_CAP, ibv_qp_cap, name)), \
			INIT(cap.name)                                                \
	}
#define CAPS(CAP)                                                                 \
	CAP(max_send_wr), CAP(max_recv_wr), CAP(max_send_sge), CAP(max_recv_sge), \
		CAP(max_inline_data)

/* The method carries sq_sig_all among its flags. */
#define SIG_ALL ((uint32_t)IB_UVERBS_QP_CREATE_SQ_SIG_ALL)
#define FLAG_BITS(mask)                                                        \
	{                                                                      \
		.part = UVERBS_ATTR_CREATE_QP_FLAGS, .size = 4, .bits = (mask) \
	}

/* The commands have room for every handle, and the QP's type says which ones the kernel reads. */
static uint64_t commanded_type(const struct raw_call *call, enum form form)
{
	static const struct field type = { AT(COMMANDS(qp_type)) };

	return wire__number(call, form, &type);
}

static bool has_table(const struct raw_call *call, enum form form)
{
	static const struct field mask = { AT_EXTENDED(
		REQUEST(ib_uverbs_ex_create_qp, comp_mask)) };

	return form == FORM_METHOD ||
	       wire__number(call, form, &mask) & IB_UVERBS_CREATE_QP_MASK_IND_TABLE;
}

static bool has_xrcd(const struct raw_call *call, enum form form)
{
	return form == FORM_METHOD || commanded_type(call, form) == IBV_QPT_XRC_RECV;
}

static bool has_pd(const struct raw_call *call, enum form form)
{
	return commanded_type(call, form) != IBV_QPT_XRC_RECV;
}

static bool has_send_cq(const struct raw_call *call, enum form form)
{
	return form == FORM_METHOD || (has_pd(call, form) && !has_table(call, form));
}

static bool has_recv_cq(const struct raw_call *call, enum form form)
{
	return has_send_cq(call, form) && commanded_type(call, form) != IBV_QPT_XRC_SEND;
}

static bool has_srq(const struct raw_call *call, enum form form)
{
	static const struct field is_srq = { AT(COMMANDS(is_srq)) };

	return form == FORM_METHOD || wire__number(call, form, &is_srq);
}

static const struct field create_args[] = {
	{ OBJECT("pd", PD), ASKED(pd_handle, PD_HANDLE), INIT(pd), .applies = has_pd },
	{ OBJECT("xrcd", XRCD), ASKED(pd_handle, XRCD_HANDLE), INIT(xrcd), .applies = has_xrcd },
	{ OBJECT("send_cq", CQ), ASKED(send_cq_handle, SEND_CQ_HANDLE), INIT(send_cq),
	  .applies = has_send_cq },
	{ OBJECT("recv_cq", CQ), ASKED(recv_cq_handle, RECV_CQ_HANDLE), INIT(recv_cq),
	  .applies = has_recv_cq },
	{ OBJECT("srq", SRQ), ASKED(srq_handle, SRQ_HANDLE), INIT(srq), .applies = has_srq },
	{ OBJECT("rwq_ind_tbl", IND_TABLE),
	  AT(NOWHERE, REQUEST(ib_uverbs_ex_create_qp, rwq_ind_tbl_handle),
	     ATTR(CREATE_QP_IND_TABLE_HANDLE, 4)),
	  INIT(rwq_ind_tbl), .applies = has_table },
	{ ENUM("qp_type", qp_types), ASKED(qp_type, TYPE), INIT(qp_type) },
	CAPS(ASKED_CAP),
	{ NUMBER("sq_sig_all"), AT(COMMANDS(sq_sig_all), FLAG_BITS(SIG_ALL)), INIT(sq_sig_all) },
	{ MASK("create_flags", qp_create_flags),
	  AT(NOWHERE, REQUEST(ib_uverbs_ex_create_qp, create_flags), FLAG_BITS(~SIG_ALL)),
	  INIT(create_flags) },
	{ NUMBER("source_qpn"),
	  AT(NOWHERE, REQUEST(ib_uverbs_ex_create_qp, source_qpn), ATTR(CREATE_QP_SOURCE_QPN, 4)),
	  INIT(source_qpn) },
	BUFFER_FIELDS("buf", CREATE_QP_BUF_UMEM),
	BUFFER_FIELDS("rq_buf", CREATE_QP_RQ_BUF_UMEM),
	BUFFER_FIELDS("sq_buf", CREATE_QP_SQ_BUF_UMEM),
	/* It stays in the provider, so only a call that the provider refused has it. */
	{ MASK("send_ops_flags", qp_send_operations), INIT(send_ops_flags) },
	{ 0 },
};

static const struct field create_reply[] = {
	{ OBJECT("qp", QP), AT(REPLIES(qp_handle), ATTR(CREATE_QP_HANDLE, 4)) },
	{ QP_NUM("qp_num"), AT(REPLIES(qpn), ATTR(CREATE_QP_RESP_QP_NUM, 4)) },
	CAPS(GRANTED_CAP),
	{ 0 },
};

/*
 * What modify_qp sets and query_qp reads back. @FIELD takes what the field is, its name on the
 * wire and in the library, and the mask bit that it needs.
 */
#define QP_ATTRS(FIELD)                                                                           \
	FIELD((ENUM("qp_state", qp_states)), qp_state, qp_state, STATE),                          \
		FIELD((ENUM("cur_qp_state", qp_states)), cur_qp_state, cur_qp_state, CUR_STATE),  \
		FIELD((NUMBER("port_num")), port_num, port_num, PORT),                            \
		FIELD((NUMBER("pkey_index")), pkey_index, pkey_index, PKEY_INDEX),                \
		FIELD((MASK("qp_access_flags", access_flags)), qp_access_flags, qp_access_flags,  \
		      ACCESS_FLAGS),                                                              \
		FIELD((NUMBER("qkey")), qkey, qkey, QKEY),                                        \
		FIELD((ENUM("path_mtu", mtus)), path_mtu, path_mtu, PATH_MTU),                    \
		FIELD((QP_NUM("dest_qp_num")), dest_qp_num, dest_qp_num, DEST_QPN),               \
		FIELD((NUMBER("rq_psn")), rq_psn, rq_psn, RQ_PSN),                                \
		FIELD((NUMBER("sq_psn")), sq_psn, sq_psn, SQ_PSN),                                \
		FIELD((NUMBER("max_rd_atomic")), max_rd_atomic, max_rd_atomic, MAX_QP_RD_ATOMIC), \
		FIELD((NUMBER("max_dest_rd_atomic")), max_dest_rd_atomic, max_dest_rd_atomic,     \
		      MAX_DEST_RD_ATOMIC),                                                        \
		FIELD((NUMBER("min_rnr_timer")), min_rnr_timer, min_rnr_timer, MIN_RNR_TIMER),    \
		FIELD((NUMBER("timeout")), timeout, timeout, TIMEOUT),                            \
		FIELD((NUMBER("retry_cnt")), retry_cnt, retry_cnt, RETRY_CNT),                    \
		FIELD((NUMBER("rnr_retry")), rnr_retry, rnr_retry, RNR_RETRY),                    \
		AH_FIELDS(PATH_FIELD, "ah_attr.", FIELD, dest, ah_attr, AV),                      \
		FIELD((ENUM("path_mig_state", mig_states)), path_mig_state, path_mig_state,       \
		      PATH_MIG_STATE),                                                            \
		FIELD((NUMBER("alt_port_num")), alt_port_num, alt_port_num, ALT_PATH),            \
		FIELD((NUMBER("alt_pkey_index")), alt_pkey_index, alt_pkey_index, ALT_PATH),      \
		FIELD((NUMBER("alt_timeout")), alt_timeout, alt_timeout, ALT_PATH),               \
		AH_FIELDS(PATH_FIELD, "alt_ah_attr.", FIELD, alt_dest, alt_ah_attr, ALT_PATH)
#define PATH_FIELD(what, library, flat, FIELD, dest, attr, bit) \
	FIELD(what, dest.flat, attr.library, bit)

#define MODIFY(path) \
	AT(REQUEST(ib_uverbs_modify_qp, path), REQUEST(ib_uverbs_ex_modify_qp, base.path))
#define MODIFIED(what, wire, library, bit)                                                     \
	{                                                                                      \
		UNWRAP what, MODIFY(wire), MEMBER(ibv_qp_attr, library), .needs = IBV_QP_##bit \
	}
#define QUERY(wire, library) AT(REPLY(ib_uverbs_query_qp_resp, wire)), MEMBER(ibv_qp_attr, library)
#define QUERIED(what, wire, library, bit)         \
	{                                         \
		UNWRAP what, QUERY(wire, library) \
	}
#define QUERIED_CAP(name)                                   \
	{                                                   \
		NUMBER("cap." #name), QUERY(name, cap.name) \
	}

static const struct field modify_args[] = {
	{ OBJECT("qp", QP), MODIFY(qp_handle) },
	{ MASK("attr_mask", qp_attr_mask), MODIFY(attr_mask) },
	QP_ATTRS(MODIFIED),
	MODIFIED((NUMBER("en_sqd_async_notify")), en_sqd_async_notify, en_sqd_async_notify,
		 EN_SQD_ASYNC_NOTIFY),
	{ NUMBER("rate_limit"), AT_EXTENDED(REQUEST(ib_uverbs_ex_modify_qp, rate_limit)),
	  MEMBER(ibv_qp_attr, rate_limit), .needs = IBV_QP_RATE_LIMIT },
	{ 0 },
};

static const struct field query_reply[] = {
	QP_ATTRS(QUERIED),
	CAPS(QUERIED_CAP),
	{ NUMBER("sq_draining"), QUERY(sq_draining, sq_draining) },
	{ NUMBER("sq_sig_all"), AT(REPLY(ib_uverbs_query_qp_resp, sq_sig_all)) },
	{ 0 },
};

#define OPEN(wire, library) AT(REQUEST(ib_uverbs_open_qp, wire)), MEMBER(ibv_qp_open_attr, library)

const struct verb qp_verbs[] = {
	{
		.name = "create_qp",
		.forms = { PLAIN(CREATE_QP), EXTENDED(CREATE_QP), NATIVE(QP, QP_CREATE) },
		.args = create_args,
		.reply = create_reply,
		.attr_type = "struct ibv_qp_init_attr_ex",
	},
	{
		.name = "open_qp",
		.forms = { PLAIN(OPEN_QP) },
		.args = FIELDS({ OBJECT("xrcd", XRCD), OPEN(pd_handle, xrcd) },
			       { QP_NUM("qp_num"), OPEN(qpn, qp_num) },
			       { ENUM("qp_type", qp_types), OPEN(qp_type, qp_type) }),
		.reply =
			FIELDS({ OBJECT("qp", QP), AT(REPLY(ib_uverbs_create_qp_resp, qp_handle)) },
			       { QP_NUM("qp_num"), AT(REPLY(ib_uverbs_create_qp_resp, qpn)) }),
		.attr_type = "struct ibv_qp_open_attr",
	},
	{
		.name = "modify_qp",
		.forms = { PLAIN(MODIFY_QP), EXTENDED(MODIFY_QP) },
		.args = modify_args,
		.attr_type = "struct ibv_qp_attr",
		.mask_field = "attr_mask",
	},
	{
		.name = "query_qp",
		.flags = VERB_QUERY,
		.forms = { PLAIN(QUERY_QP) },
		.args = FIELDS({ OBJECT("qp", QP), AT(REQUEST(ib_uverbs_query_qp, qp_handle)) },
			       { MASK("attr_mask", qp_attr_mask),
				 AT(REQUEST(ib_uverbs_query_qp, attr_mask)) }),
		.reply = query_reply,
		.attr_type = "struct ibv_qp_attr",
	},
	{
		.name = "destroy_qp",
		.flags = VERB_DESTROYS,
		.forms = { PLAIN(DESTROY_QP), NATIVE(QP, QP_DESTROY) },
		.args = FIELDS({ OBJECT("qp", QP), AT(REQUEST(ib_uverbs_destroy_qp, qp_handle),
						      NOWHERE, ATTR(DESTROY_QP_HANDLE, 4)) }),
		.reply = FIELDS({ NUMBER("events_reported"),
				  AT(REPLY(ib_uverbs_destroy_qp_resp, events_reported), NOWHERE,
				     ATTR(DESTROY_QP_RESP, 4)) }),
	},
	{ 0 },
};
