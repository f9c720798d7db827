/* The verbs of protection domains, memory regions, memory windows and device memory. */
#include "verbs/table.h"

/* The native REG_MR method is newer than the oldest headers that we build with. */
#define METHOD_REG_MR METHOD(UVERBS_OBJECT_MR, 5)
#define REG_MR_ATTR(id, bytes)                       \
	{                                            \
		.part = REG_MR_##id, .size = (bytes) \
	}

enum {
	REG_MR_HANDLE = 0,
	REG_MR_PD = 1,
	REG_MR_IOVA = 3,
	REG_MR_ADDR = 4,
	REG_MR_LENGTH = 5,
	REG_MR_ACCESS = 6,
	REG_MR_LKEY = 9,
	REG_MR_RKEY = 10,
};

#define REG(path, id, bytes) AT(REQUEST(ib_uverbs_reg_mr, path), NOWHERE, REG_MR_ATTR(id, bytes))
#define REGISTERED(path, id) AT(REPLY(ib_uverbs_reg_mr_resp, path), NOWHERE, REG_MR_ATTR(id, 4))
#define REREG(path, bit) AT(REQUEST(ib_uverbs_rereg_mr, path)), .needs = IBV_REREG_MR_CHANGE_##bit

const struct verb memory_verbs[] = {
	{
		.name = "alloc_pd",
		.forms = { PLAIN(ALLOC_PD) },
		.reply =
			FIELDS({ OBJECT("pd", PD), AT(REPLY(ib_uverbs_alloc_pd_resp, pd_handle)) }),
	},
	{
		.name = "dealloc_pd",
		.flags = VERB_DESTROYS,
		.forms = { PLAIN(DEALLOC_PD), NATIVE(PD, PD_DESTROY) },
		.args = FIELDS({ OBJECT("pd", PD), AT(REQUEST(ib_uverbs_dealloc_pd, pd_handle),
						      NOWHERE, ATTR(DESTROY_PD_HANDLE, 4)) }),
	},
	{
		.name = "reg_mr",
		.forms = { PLAIN(REG_MR), [FORM_METHOD] = { ROUTE_IOCTL, METHOD_REG_MR } },
		.args = FIELDS({ OBJECT("pd", PD), REG(pd_handle, PD, 4) },
			       { ADDRESS("addr"), REG(start, ADDR, 8) },
			       { NUMBER("length"), REG(length, LENGTH, 8) },
			       { MASK("access", access_flags), REG(access_flags, ACCESS, 4) },
			       { ADDRESS("iova"), REG(hca_va, IOVA, 8) }),
		.reply = FIELDS({ OBJECT("mr", MR), REGISTERED(mr_handle, HANDLE) },
				{ KEY("lkey"), REGISTERED(lkey, LKEY) },
				{ KEY("rkey"), REGISTERED(rkey, RKEY) }),
	},
	{
		.name = "rereg_mr",
		.forms = { PLAIN(REREG_MR) },
		.args = FIELDS(
			{ OBJECT("mr", MR), AT(REQUEST(ib_uverbs_rereg_mr, mr_handle)) },
			{ MASK("flags", rereg_flags), AT(REQUEST(ib_uverbs_rereg_mr, flags)) },
			{ OBJECT("pd", PD), REREG(pd_handle, PD) },
			{ ADDRESS("addr"), REREG(start, TRANSLATION) },
			{ NUMBER("length"), REREG(length, TRANSLATION) },
			{ MASK("access", access_flags), REREG(access_flags, ACCESS) }),
		.reply = FIELDS({ KEY("lkey"), AT(REPLY(ib_uverbs_rereg_mr_resp, lkey)) },
				{ KEY("rkey"), AT(REPLY(ib_uverbs_rereg_mr_resp, rkey)) }),
		.mask_field = "flags",
	},
	{
		.name = "reg_dmabuf_mr",
		.forms = { NATIVE(MR, REG_DMABUF_MR) },
		.args = FIELDS({ OBJECT("pd", PD), AT_METHOD(ATTR(REG_DMABUF_MR_PD_HANDLE, 4)) },
			       { NUMBER("offset"), AT_METHOD(ATTR(REG_DMABUF_MR_OFFSET, 8)) },
			       { NUMBER("length"), AT_METHOD(ATTR(REG_DMABUF_MR_LENGTH, 8)) },
			       { HEX("iova"), AT_METHOD(ATTR(REG_DMABUF_MR_IOVA, 8)) },
			       { FD("fd"), AT_METHOD(ATTR(REG_DMABUF_MR_FD, 4)) },
			       { MASK("access", access_flags),
				 AT_METHOD(ATTR(REG_DMABUF_MR_ACCESS_FLAGS, 4)) }),
		.reply = FIELDS({ OBJECT("mr", MR), AT_METHOD(ATTR(REG_DMABUF_MR_HANDLE, 4)) },
				{ KEY("lkey"), AT_METHOD(ATTR(REG_DMABUF_MR_RESP_LKEY, 4)) },
				{ KEY("rkey"), AT_METHOD(ATTR(REG_DMABUF_MR_RESP_RKEY, 4)) }),
	},
	{
		.name = "reg_dm_mr",
		.forms = { NATIVE(MR, DM_MR_REG) },
		.args = FIELDS({ OBJECT("pd", PD), AT_METHOD(ATTR(REG_DM_MR_PD_HANDLE, 4)) },
			       { OBJECT("dm", DM), AT_METHOD(ATTR(REG_DM_MR_DM_HANDLE, 4)) },
			       { NUMBER("dm_offset"), AT_METHOD(ATTR(REG_DM_MR_OFFSET, 8)) },
			       { NUMBER("length"), AT_METHOD(ATTR(REG_DM_MR_LENGTH, 8)) },
			       { MASK("access", access_flags),
				 AT_METHOD(ATTR(REG_DM_MR_ACCESS_FLAGS, 4)) }),
		.reply = FIELDS({ OBJECT("mr", MR), AT_METHOD(ATTR(REG_DM_MR_HANDLE, 4)) },
				{ KEY("lkey"), AT_METHOD(ATTR(REG_DM_MR_RESP_LKEY, 4)) },
				{ KEY("rkey"), AT_METHOD(ATTR(REG_DM_MR_RESP_RKEY, 4)) }),
	},
	{
		.name = "import_mr",
		.flags = VERB_QUERY,
		.forms = { NATIVE(MR, QUERY_MR) },
		.args = FIELDS({ OBJECT("mr", MR), AT_METHOD(ATTR(QUERY_MR_HANDLE, 4)) }),
		.reply = FIELDS({ KEY("lkey"), AT_METHOD(ATTR(QUERY_MR_RESP_LKEY, 4)) },
				{ KEY("rkey"), AT_METHOD(ATTR(QUERY_MR_RESP_RKEY, 4)) },
				{ NUMBER("length"), AT_METHOD(ATTR(QUERY_MR_RESP_LENGTH, 8)) },
				{ ADDRESS("iova"), AT_METHOD(ATTR(QUERY_MR_RESP_IOVA, 8)) }),
	},
	{
		.name = "advise_mr",
		.forms = { NATIVE(MR, ADVISE_MR) },
		.args = FIELDS({ OBJECT("pd", PD), AT_METHOD(ATTR(ADVISE_MR_PD_HANDLE, 4)) },
			       { ENUM("advice", advices), AT_METHOD(ATTR(ADVISE_MR_ADVICE, 8)) },
			       { NUMBER("flags"), AT_METHOD(ATTR(ADVISE_MR_FLAGS, 4)) }),
	},
	{
		.name = "dereg_mr",
		.flags = VERB_DESTROYS,
		.forms = { PLAIN(DEREG_MR), NATIVE(MR, MR_DESTROY) },
		.args = FIELDS({ OBJECT("mr", MR), AT(REQUEST(ib_uverbs_dereg_mr, mr_handle),
						      NOWHERE, ATTR(DESTROY_MR_HANDLE, 4)) }),
	},
	{
		.name = "alloc_mw",
		.forms = { PLAIN(ALLOC_MW) },
		.args = FIELDS(
			{ OBJECT("pd", PD), AT(REQUEST(ib_uverbs_alloc_mw, pd_handle)) },
			{ ENUM("type", mw_types), AT(REQUEST(ib_uverbs_alloc_mw, mw_type)) }),
		.reply = FIELDS({ OBJECT("mw", MW), AT(REPLY(ib_uverbs_alloc_mw_resp, mw_handle)) },
				{ KEY("rkey"), AT(REPLY(ib_uverbs_alloc_mw_resp, rkey)) }),
	},
	{
		.name = "dealloc_mw",
		.flags = VERB_DESTROYS,
		.forms = { PLAIN(DEALLOC_MW), NATIVE(MW, MW_DESTROY) },
		.args = FIELDS({ OBJECT("mw", MW), AT(REQUEST(ib_uverbs_dealloc_mw, mw_handle),
						      NOWHERE, ATTR(DESTROY_MW_HANDLE, 4)) }),
	},
	{
		.name = "alloc_dm",
		.forms = { NATIVE(DM, DM_ALLOC) },
		.args = FIELDS({ NUMBER("length"), AT_METHOD(ATTR(ALLOC_DM_LENGTH, 8)),
				 MEMBER(ibv_alloc_dm_attr, length) },
			       { NUMBER("log_align_req"), AT_METHOD(ATTR(ALLOC_DM_ALIGNMENT, 4)),
				 MEMBER(ibv_alloc_dm_attr, log_align_req) }),
		.reply = FIELDS({ OBJECT("dm", DM), AT_METHOD(ATTR(ALLOC_DM_HANDLE, 4)) }),
		.attr_type = "struct ibv_alloc_dm_attr",
	},
	{
		.name = "free_dm",
		.flags = VERB_DESTROYS,
		.forms = { NATIVE(DM, DM_FREE) },
		.args = FIELDS({ OBJECT("dm", DM), AT_METHOD(ATTR(FREE_DM_HANDLE, 4)) }),
	},
	{ 0 },
};
