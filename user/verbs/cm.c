/* The commands of the RDMA connection manager, under librdmacm's names. */
#include "verbs/table.h"
#include "verbs/wire.h"

#define CM(command) [FORM_PLAIN] = { ROUTE_CM, RDMA_USER_CM_CMD_##command }
#define CM_LATER(command) [FORM_EXTENDED] = { ROUTE_CM, RDMA_USER_CM_CMD_##command }
#define ID(command)                                           \
	{                                                     \
		OBJECT("id", CM_ID), AT(REQUEST(command, id)) \
	}

#define CONN_PARAM(name, command)                                     \
	{                                                             \
		NUMBER(#name), AT(REQUEST(command, conn_param.name)), \
			MEMBER(rdma_conn_param, name)                 \
	}
#define CONN_ARGS(command)                                                                     \
	FIELDS(ID(command),                                                                    \
	       { QP_NUM("qp_num"), AT(REQUEST(command, conn_param.qp_num)),                    \
		 MEMBER(rdma_conn_param, qp_num) },                                            \
	       CONN_PARAM(responder_resources, command), CONN_PARAM(initiator_depth, command), \
	       CONN_PARAM(flow_control, command), CONN_PARAM(retry_count, command),            \
	       CONN_PARAM(rnr_retry_count, command), CONN_PARAM(srq, command),                 \
	       CONN_PARAM(private_data_len, command))

#define BIND(path) AT(REQUEST(rdma_ucm_bind_ip, path), REQUEST(rdma_ucm_bind, path))
#define RESOLVE(path) AT(REQUEST(rdma_ucm_resolve_ip, path), REQUEST(rdma_ucm_resolve_addr, path))
#define JOIN(path) AT(REQUEST(rdma_ucm_join_ip_mcast, path), REQUEST(rdma_ucm_join_mcast, path))
#define OPTION(path) AT(REQUEST(rdma_ucm_set_option, path))
#define QUERIED(path)                                                                      \
	AT(REPLY(rdma_ucm_query_route_resp, path), REPLY(rdma_ucm_query_addr_resp, path)), \
		.applies = asks_for_addresses
#define EVENT(path) AT(REPLY(rdma_ucm_event_resp, path))
#define CONN_EVENT(name)                                             \
	{                                                            \
		NUMBER("param.conn." #name), EVENT(param.conn.name), \
			.applies = is_connection_event               \
	}
#define UD_EVENT(what, library, flat, param)                                             \
	{                                                                                \
		UNWRAP what, EVENT(param.ah_attr.library), .applies = is_multicast_event \
	}
#define INIT_ATTR(path) AT(REPLY(ib_uverbs_qp_attr, path))

/* The requests of two commands that are newer than the oldest headers that we build with. */
struct service_request {
	uint32_t id, reserved;
	uint64_t service_id;
	char service_name[64];
	uint32_t flags;
};

struct event_request {
	uint32_t id, reserved, event, status;
	uint64_t arg;
};

/* The later command also answers with paths or GIDs, in other layouts. */
static bool asks_for_addresses(const struct raw_call *call, enum form form)
{
	static const struct field option = { AT_EXTENDED(REQUEST(rdma_ucm_query, option)) };

	return wire__number(call, form, &option) == RDMA_USER_CM_QUERY_ADDR;
}

static bool is_id_option(const struct raw_call *call, enum form form)
{
	static const struct field level = { OPTION(level) };

	return wire__number(call, form, &level) == RDMA_OPTION_ID;
}

static bool is_event(const struct raw_call *call, enum form form, unsigned one, unsigned other)
{
	static const struct field type = { EVENT(event) };
	struct value event;

	return wire__read(call, form, DIRECTION_OUT, &type, &event) &&
	       (event.number == one || event.number == other);
}

static bool is_multicast_event(const struct raw_call *call, enum form form)
{
	return is_event(call, form, RDMA_CM_EVENT_MULTICAST_JOIN, RDMA_CM_EVENT_MULTICAST_ERROR);
}

/* A program or the library wrote it, with one number where the others have their parameters. */
static bool is_written_event(const struct raw_call *call, enum form form)
{
	return is_event(call, form, RDMA_CM_EVENT_USER, RDMA_CM_EVENT_INTERNAL);
}

static bool is_event_of_id(const struct raw_call *call, enum form form)
{
	return !is_multicast_event(call, form);
}

static bool is_connection_event(const struct raw_call *call, enum form form)
{
	return is_event_of_id(call, form) && !is_written_event(call, form);
}

/* A multicast event names only the join, and a connection request only the new id. */
static const struct field event_reply[] = {
	{ ENUM("event", cm_event_types), EVENT(event) },
	{ SIGNED("status"), EVENT(status) },
	{ OBJECT("id", CM_ID), EVENT(id), .applies = is_event_of_id },
	{ OBJECT("group", CM_GROUP), EVENT(id), .applies = is_multicast_event },
	{ OBJECT("listen_id", CM_ID) },
	/* A program asks for these with rdma_query, and a kernel consumer finds them in its id. */
	{ SOCKADDR("src_addr"), AT(WITHIN(PART_ADDRESSES, rdma_ucm_resolve_addr, src_addr)) },
	{ SOCKADDR("dst_addr"), AT(WITHIN(PART_ADDRESSES, rdma_ucm_resolve_addr, dst_addr)) },
	{ QP_NUM("param.conn.qp_num"), EVENT(param.conn.qp_num), .applies = is_connection_event },
	CONN_EVENT(responder_resources),
	CONN_EVENT(initiator_depth),
	CONN_EVENT(retry_count),
	CONN_EVENT(rnr_retry_count),
	CONN_EVENT(private_data_len),
	{ HEX("param.arg"), AT({ PART_REPLY, offsetof(struct rdma_ucm_event_resp, param), 8 }),
	  .applies = is_written_event },
	{ NUMBER("param.ud.qkey"), EVENT(param.ud.qkey), .applies = is_multicast_event },
	AH_FIELDS(UD_EVENT, "param.ud.ah_attr.", param.ud),
	{ 0 },
};

const struct verb cm_verbs[] = {
	{
		.name = "rdma_create_event_channel",
		.flags = VERB_CM | VERB_INTERNAL,
		.forms = { { ROUTE_OPEN, NODE_RDMA_CM } },
	},
	{
		.name = "rdma_destroy_event_channel",
		.flags = VERB_CM | VERB_INTERNAL,
		.forms = { { ROUTE_CLOSE, NODE_RDMA_CM } },
	},
	{
		.name = "rdma_create_id",
		.flags = VERB_CM,
		.forms = { CM(CREATE_ID) },
		.args = FIELDS(
			{ ENUM("ps", cm_port_spaces), AT(REQUEST(rdma_ucm_create_id, ps)) },
			{ ENUM("qp_type", qp_types), AT(REQUEST(rdma_ucm_create_id, qp_type)) }),
		.reply = FIELDS({ OBJECT("id", CM_ID), AT(REPLY(rdma_ucm_create_id_resp, id)) }),
	},
	{
		.name = "rdma_destroy_id",
		.flags = VERB_CM | VERB_DESTROYS,
		.forms = { CM(DESTROY_ID) },
		.args = FIELDS(ID(rdma_ucm_destroy_id)),
	},
	{
		.name = "rdma_bind_addr",
		.flags = VERB_CM,
		.forms = { CM(BIND_IP), CM_LATER(BIND) },
		.args = FIELDS({ OBJECT("id", CM_ID), BIND(id) }, { SOCKADDR("addr"), BIND(addr) }),
	},
	{
		.name = "rdma_resolve_addr",
		.flags = VERB_CM,
		.forms = { CM(RESOLVE_IP), CM_LATER(RESOLVE_ADDR) },
		.args = FIELDS({ OBJECT("id", CM_ID), RESOLVE(id) },
			       { SOCKADDR("src_addr"), RESOLVE(src_addr) },
			       { SOCKADDR("dst_addr"), RESOLVE(dst_addr) },
			       { SIGNED("timeout_ms"), RESOLVE(timeout_ms) }),
	},
	{
		.name = "rdma_resolve_route",
		.flags = VERB_CM,
		.forms = { CM(RESOLVE_ROUTE) },
		.args = FIELDS(
			ID(rdma_ucm_resolve_route),
			{ SIGNED("timeout_ms"), AT(REQUEST(rdma_ucm_resolve_route, timeout_ms)) }),
	},
	{
		.name = "rdma_query",
		.flags = VERB_CM | VERB_QUERY | VERB_INTERNAL,
		.forms = { CM(QUERY_ROUTE), CM_LATER(QUERY) },
		.args = FIELDS({ OBJECT("id", CM_ID),
				 AT(REQUEST(rdma_ucm_query, id), REQUEST(rdma_ucm_query, id)) },
			       { NUMBER("option"), AT_EXTENDED(REQUEST(rdma_ucm_query, option)) }),
		.reply = FIELDS({ SOCKADDR("src_addr"), QUERIED(src_addr) },
				{ SOCKADDR("dst_addr"), QUERIED(dst_addr) },
				{ GUID("node_guid"), QUERIED(node_guid) },
				{ NUMBER("port_num"), QUERIED(port_num) }),
	},
	{
		.name = "rdma_listen",
		.flags = VERB_CM,
		.forms = { CM(LISTEN) },
		.args = FIELDS(ID(rdma_ucm_listen),
			       { SIGNED("backlog"), AT(REQUEST(rdma_ucm_listen, backlog)) }),
	},
	{
		.name = "rdma_connect",
		.flags = VERB_CM,
		.forms = { CM(CONNECT) },
		.args = CONN_ARGS(rdma_ucm_connect),
		.attr_type = "struct rdma_conn_param",
	},
	{
		.name = "rdma_accept",
		.flags = VERB_CM,
		.forms = { CM(ACCEPT) },
		.args = CONN_ARGS(rdma_ucm_accept),
		.attr_type = "struct rdma_conn_param",
	},
	{
		.name = "rdma_reject",
		.flags = VERB_CM,
		.forms = { CM(REJECT) },
		.args = FIELDS(ID(rdma_ucm_reject),
			       { NUMBER("private_data_len"),
				 AT(REQUEST(rdma_ucm_reject, private_data_len)) },
			       { NUMBER("reason"), AT(REQUEST(rdma_ucm_reject, reason)) }),
	},
	{
		.name = "rdma_disconnect",
		.flags = VERB_CM,
		.forms = { CM(DISCONNECT) },
		.args = FIELDS(ID(rdma_ucm_disconnect)),
	},
	{
		.name = "rdma_init_qp_attr",
		.flags = VERB_CM | VERB_QUERY,
		.forms = { CM(INIT_QP_ATTR) },
		.args = FIELDS(ID(rdma_ucm_init_qp_attr),
			       { ENUM("qp_state", qp_states),
				 AT(REQUEST(rdma_ucm_init_qp_attr, qp_state)) }),
		.reply = FIELDS({ MASK("qp_attr_mask", qp_attr_mask), INIT_ATTR(qp_attr_mask) },
				{ NUMBER("port_num"), INIT_ATTR(port_num) },
				{ ENUM("path_mtu", mtus), INIT_ATTR(path_mtu) },
				{ QP_NUM("dest_qp_num"), INIT_ATTR(dest_qp_num) }),
	},
	{
		.name = "rdma_get_cm_event",
		.flags = VERB_CM,
		.forms = { CM(GET_EVENT) },
		.reply = event_reply,
	},
	{
		.name = "rdma_set_option",
		.flags = VERB_CM,
		.forms = { CM(SET_OPTION) },
		.args = FIELDS(
			ID(rdma_ucm_set_option), { ENUM("level", cm_option_levels), OPTION(level) },
			{ ENUM("optname", cm_options), OPTION(optname), .applies = is_id_option },
			{ NUMBER("optval"), AT({ .part = PART_OPTION_VALUE, .size = 4 }),
			  .applies = is_id_option },
			{ NUMBER("optlen"), OPTION(optlen) }),
	},
	{
		.name = "rdma_notify",
		.flags = VERB_CM,
		.forms = { CM(NOTIFY) },
		.args = FIELDS(ID(rdma_ucm_notify), { ENUM("event", async_event_types),
						      AT(REQUEST(rdma_ucm_notify, event)) }),
	},
	{
		.name = "rdma_join_multicast",
		.flags = VERB_CM,
		.forms = { CM(JOIN_IP_MCAST), CM_LATER(JOIN_MCAST) },
		.args = FIELDS({ OBJECT("id", CM_ID), JOIN(id) }, { SOCKADDR("addr"), JOIN(addr) },
			       { ENUM("join_flags", cm_join_flags),
				 AT_EXTENDED(REQUEST(rdma_ucm_join_mcast, join_flags)) }),
		.reply = FIELDS(
			{ OBJECT("group", CM_GROUP), AT(REPLY(rdma_ucm_create_id_resp, id),
							REPLY(rdma_ucm_create_id_resp, id)) }),
	},
	{
		.name = "rdma_leave_multicast",
		.flags = VERB_CM | VERB_DESTROYS,
		.forms = { CM(LEAVE_MCAST) },
		.args = FIELDS({ OBJECT("group", CM_GROUP), AT(REQUEST(rdma_ucm_destroy_id, id)) }),
	},
	{
		.name = "rdma_migrate_id",
		.flags = VERB_CM,
		.forms = { CM(MIGRATE_ID) },
		.args = FIELDS(ID(rdma_ucm_migrate_id)),
	},
	{
		.name = "rdma_resolve_addrinfo",
		.flags = VERB_CM,
		.forms = { CM(RESOLVE_IB_SERVICE) },
		.args = FIELDS(ID(service_request),
			       { HEX("service_id"), AT(REQUEST(service_request, service_id)) },
			       { HEX("flags"), AT(REQUEST(service_request, flags)) }),
	},
	{
		.name = "rdma_write_cm_event",
		.flags = VERB_CM,
		.forms = { CM(WRITE_CM_EVENT) },
		.args = FIELDS(ID(event_request),
			       { ENUM("event", cm_event_types), AT(REQUEST(event_request, event)) },
			       { SIGNED("status"), AT(REQUEST(event_request, status)) },
			       { HEX("arg"), AT(REQUEST(event_request, arg)) }),
	},
	{ 0 },
};
