/* The verbs that open and query a device. */
#include "verbs/table.h"
#include "verbs/wire.h"

#define DEVICE_ATTR(what, wire, library)                                              \
	{                                                                             \
		what(#library), DEVICE_PLACES(wire), MEMBER(ibv_device_attr, library) \
	}
#define DEVICE_PLACES(wire)                          \
	AT(REPLY(ib_uverbs_query_device_resp, wire), \
	   REPLY(ib_uverbs_ex_query_device_resp, base.wire))
#define LIMIT(name) DEVICE_ATTR(NUMBER, name, name)

static const struct field query_device_reply[] = {
	{ HEX("fw_ver"), DEVICE_PLACES(fw_ver) },
	DEVICE_ATTR(GUID, node_guid, node_guid),
	DEVICE_ATTR(GUID, sys_image_guid, sys_image_guid),
	DEVICE_ATTR(HEX, max_mr_size, max_mr_size),
	DEVICE_ATTR(HEX, page_size_cap, page_size_cap),
	LIMIT(vendor_id),
	LIMIT(vendor_part_id),
	LIMIT(hw_ver),
	{ MASK("device_cap_flags", device_cap_flags), DEVICE_PLACES(device_cap_flags),
	  MEMBER(ibv_device_attr, device_cap_flags) },
	{ ENUM("atomic_cap", atomic_caps), DEVICE_PLACES(atomic_cap),
	  MEMBER(ibv_device_attr, atomic_cap) },
	LIMIT(max_qp),
	LIMIT(max_qp_wr),
	LIMIT(max_sge),
	LIMIT(max_sge_rd),
	LIMIT(max_cq),
	LIMIT(max_cqe),
	LIMIT(max_mr),
	LIMIT(max_pd),
	LIMIT(max_qp_rd_atom),
	LIMIT(max_res_rd_atom),
	LIMIT(max_qp_init_rd_atom),
	LIMIT(max_mw),
	LIMIT(max_mcast_grp),
	LIMIT(max_mcast_qp_attach),
	LIMIT(max_total_mcast_qp_attach),
	LIMIT(max_ah),
	LIMIT(max_srq),
	LIMIT(max_srq_wr),
	LIMIT(max_srq_sge),
	LIMIT(max_pkeys),
	LIMIT(local_ca_ack_delay),
	LIMIT(phys_port_cnt),
	{ HEX("device_cap_flags_ex"),
	  AT_EXTENDED(REPLY(ib_uverbs_ex_query_device_resp, device_cap_flags_ex)) },
	{ HEX("odp_caps.general_caps"),
	  AT_EXTENDED(REPLY(ib_uverbs_ex_query_device_resp, odp_caps.general_caps)) },
	{ NUMBER("max_dm_size"), AT_EXTENDED(REPLY(ib_uverbs_ex_query_device_resp, max_dm_size)) },
	{ 0 },
};

/* The method's reply starts with the command's. */
#define PORT_ATTR(name)                                                           \
	AT(REPLY(ib_uverbs_query_port_resp, name), NOWHERE,                       \
	   WITHIN(UVERBS_ATTR_QUERY_PORT_RESP, ib_uverbs_query_port_resp, name)), \
		MEMBER(ibv_port_attr, name)

/* The method's reply since Linux 6.7. Older kernels leave the speed 0. */
struct port_reply {
	struct ib_uverbs_query_port_resp legacy;
	uint16_t port_cap_flags2, reserved;
	uint32_t active_speed_ex;
};

#define WIDE_SPEED AT_METHOD(WITHIN(UVERBS_ATTR_QUERY_PORT_RESP, port_reply, active_speed_ex))

static bool has_wide_speed(const struct raw_call *call, enum form form)
{
	static const struct field speed = { WIDE_SPEED };
	struct value value;

	return wire__read(call, form, DIRECTION_OUT, &speed, &value) && value.number;
}

static const struct field query_port_reply[] = {
	{ ENUM("state", port_states), PORT_ATTR(state) },
	{ ENUM("link_layer", link_layers), PORT_ATTR(link_layer) },
	{ ENUM("max_mtu", mtus), PORT_ATTR(max_mtu) },
	{ ENUM("active_mtu", mtus), PORT_ATTR(active_mtu) },
	{ NUMBER("gid_tbl_len"), PORT_ATTR(gid_tbl_len) },
	{ NUMBER("pkey_tbl_len"), PORT_ATTR(pkey_tbl_len) },
	{ HEX("port_cap_flags"), PORT_ATTR(port_cap_flags) },
	{ NUMBER("max_msg_sz"), PORT_ATTR(max_msg_sz) },
	{ NUMBER("lid"), PORT_ATTR(lid) },
	{ NUMBER("sm_lid"), PORT_ATTR(sm_lid) },
	{ NUMBER("lmc"), PORT_ATTR(lmc) },
	{ NUMBER("active_width"), PORT_ATTR(active_width) },
	{ NUMBER("active_speed"), PORT_ATTR(active_speed) },
	{ NUMBER("active_speed_ex"), WIDE_SPEED, .applies = has_wide_speed },
	{ NUMBER("phys_state"), PORT_ATTR(phys_state) },
	{ 0 },
};

#define GID_ENTRY(name)                                                                 \
	AT_METHOD(WITHIN(UVERBS_ATTR_QUERY_GID_ENTRY_RESP_ENTRY, ibv_gid_entry, name)), \
		MEMBER(ibv_gid_entry, name)

/* The files that grant a context its capabilities. The kernel takes one for each kind, of two. */
struct capability_files {
	int32_t first, second;
};

#define CAPABILITY_FILE(name)                                                                     \
	{                                                                                         \
		FD("fds." #name),                                                                 \
			AT_METHOD(WITHIN(UVERBS_ATTR_GET_CONTEXT_FD_ARR, capability_files, name)) \
	}

const struct verb device_verbs[] = {
	{
		.name = "open_device",
		.flags = VERB_INTERNAL,
		.forms = { { ROUTE_OPEN, NODE_UVERBS } },
	},
	{
		.name = "close_device",
		.flags = VERB_INTERNAL,
		.forms = { { ROUTE_CLOSE, NODE_UVERBS } },
	},
	{
		.name = "mmap",
		.flags = VERB_INTERNAL,
		.forms = { { ROUTE_MMAP, 0 } },
		.args = FIELDS({ NUMBER("length"), AT(REQUEST(raw_mmap, length)) },
			       { HEX("offset"), AT(REQUEST(raw_mmap, offset)) },
			       { MASK("prot", protections), AT(REQUEST(raw_mmap, prot)) }),
	},
	{
		.name = "get_context",
		.flags = VERB_INTERNAL,
		.forms = { PLAIN(GET_CONTEXT), NATIVE(DEVICE, GET_CONTEXT) },
		.args = FIELDS(CAPABILITY_FILE(first), CAPABILITY_FILE(second)),
		.reply = FIELDS(
			{ NUMBER("num_comp_vectors"),
			  AT(REPLY(ib_uverbs_get_context_resp, num_comp_vectors), NOWHERE,
			     ATTR(GET_CONTEXT_NUM_COMP_VECTORS, 4)) },
			{ HEX("core_support"), AT_METHOD(ATTR(GET_CONTEXT_CORE_SUPPORT, 8)) },
			{ FD("async_fd"), AT(REPLY(ib_uverbs_get_context_resp, async_fd)) }),
	},
	{
		.name = "query_context",
		.flags = VERB_INTERNAL | VERB_QUERY,
		.forms = { NATIVE(DEVICE, QUERY_CONTEXT) },
		.reply = FIELDS(
			{ NUMBER("num_comp_vectors"),
			  AT_METHOD(ATTR(QUERY_CONTEXT_NUM_COMP_VECTORS, 4)) },
			{ HEX("core_support"), AT_METHOD(ATTR(QUERY_CONTEXT_CORE_SUPPORT, 8)) }),
	},
	{
		.name = "alloc_async_event",
		.flags = VERB_INTERNAL,
		.forms = { NATIVE(ASYNC_EVENT, ASYNC_EVENT_ALLOC) },
		.reply =
			FIELDS({ FD("async_fd"), AT_METHOD(ATTR(ASYNC_EVENT_ALLOC_FD_HANDLE, 4)) }),
	},
	{
		.name = "info_handles",
		.flags = VERB_INTERNAL | VERB_QUERY,
		.forms = { NATIVE(DEVICE, INFO_HANDLES) },
		.args = FIELDS({ NUMBER("object_id"), AT_METHOD(ATTR(INFO_OBJECT_ID, 8)) }),
		.reply = FIELDS({ NUMBER("total"), AT_METHOD(ATTR(INFO_TOTAL_HANDLES, 4)) }),
	},
	{
		.name = "query_device",
		.flags = VERB_QUERY,
		.forms = { PLAIN(QUERY_DEVICE), EXTENDED(QUERY_DEVICE) },
		.reply = query_device_reply,
		.attr_type = "struct ibv_device_attr",
	},
	{
		.name = "query_port",
		.flags = VERB_QUERY,
		.forms = { PLAIN(QUERY_PORT), NATIVE(DEVICE, QUERY_PORT) },
		.args = FIELDS({ NUMBER("port_num"), AT(REQUEST(ib_uverbs_query_port, port_num),
							NOWHERE, ATTR(QUERY_PORT_PORT_NUM, 8)) }),
		.reply = query_port_reply,
		.attr_type = "struct ibv_port_attr",
	},
	{
		.name = "query_gid",
		.flags = VERB_QUERY,
		.forms = { NATIVE(DEVICE, QUERY_GID_ENTRY) },
		.args = FIELDS({ NUMBER("port_num"), AT_METHOD(ATTR(QUERY_GID_ENTRY_PORT, 8)) },
			       { SIGNED("index"), .role = ROLE_GID_INDEX,
				 AT_METHOD(ATTR(QUERY_GID_ENTRY_GID_INDEX, 4)) },
			       { NUMBER("flags"), AT_METHOD(ATTR(QUERY_GID_ENTRY_FLAGS, 4)) }),
		.reply = FIELDS({ GID("gid"), GID_ENTRY(gid) },
				{ ENUM("gid_type", gid_types), GID_ENTRY(gid_type) },
				{ NUMBER("ndev_ifindex"), GID_ENTRY(ndev_ifindex) }),
		.attr_type = "struct ibv_gid_entry",
	},
	{
		.name = "query_gid_table",
		.flags = VERB_QUERY,
		.forms = { NATIVE(DEVICE, QUERY_GID_TABLE) },
		.args = FIELDS(
			{ NUMBER("entry_size"), AT_METHOD(ATTR(QUERY_GID_TABLE_ENTRY_SIZE, 8)) },
			{ NUMBER("flags"), AT_METHOD(ATTR(QUERY_GID_TABLE_FLAGS, 4)) }),
		.reply = FIELDS({ NUMBER("num_entries"),
				  AT_METHOD(ATTR(QUERY_GID_TABLE_RESP_NUM_ENTRIES, 8)) }),
	},
	{
		.name = "query_port_speed",
		.flags = VERB_QUERY,
		.forms = { NATIVE(DEVICE, QUERY_PORT_SPEED) },
		.args = FIELDS(
			{ NUMBER("port_num"), AT_METHOD(ATTR(QUERY_PORT_SPEED_PORT_NUM, 8)) }),
		.reply =
			FIELDS({ NUMBER("port_speed"), AT_METHOD(ATTR(QUERY_PORT_SPEED_RESP, 8)) }),
	},
	{ 0 },
};
