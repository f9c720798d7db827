/* The verbs of address handles and multicast groups. */
#include "verbs/table.h"

#define AH_ARG(what, library, flat, command)                                                  \
	{                                                                                     \
		UNWRAP what, AT(REQUEST(command, attr.library)), MEMBER(ibv_ah_attr, library) \
	}

/* Attaching and detaching have the same layout. */
static const struct field mcast_args[] = {
	{ OBJECT("qp", QP), AT(REQUEST(ib_uverbs_attach_mcast, qp_handle)) },
	{ GID("gid"), AT(REQUEST(ib_uverbs_attach_mcast, gid)) },
	{ NUMBER("lid"), AT(REQUEST(ib_uverbs_attach_mcast, mlid)) },
	{ 0 },
};

const struct verb address_verbs[] = {
	{
		.name = "create_ah",
		.forms = { PLAIN(CREATE_AH) },
		.args = FIELDS({ OBJECT("pd", PD), AT(REQUEST(ib_uverbs_create_ah, pd_handle)) },
			       AH_FIELDS(AH_ARG, "", ib_uverbs_create_ah)),
		.reply = FIELDS(
			{ OBJECT("ah", AH), AT(REPLY(ib_uverbs_create_ah_resp, ah_handle)) }),
		.attr_type = "struct ibv_ah_attr",
	},
	{
		.name = "destroy_ah",
		.flags = VERB_DESTROYS,
		.forms = { PLAIN(DESTROY_AH), NATIVE(AH, AH_DESTROY) },
		.args = FIELDS({ OBJECT("ah", AH), AT(REQUEST(ib_uverbs_destroy_ah, ah_handle),
						      NOWHERE, ATTR(DESTROY_AH_HANDLE, 4)) }),
	},
	{ .name = "attach_mcast", .forms = { PLAIN(ATTACH_MCAST) }, .args = mcast_args },
	{ .name = "detach_mcast", .forms = { PLAIN(DETACH_MCAST) }, .args = mcast_args },
	{ 0 },
};
