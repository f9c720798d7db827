/*
 * Issues the verbs of the connection manager. An id never has a QP of its own here, so librdmacm
 * adds no calls: the scenario moves its QPs itself, as a recording shows them moved.
 */
#include <string.h>
#include <unistd.h>

#include "reproduction/replay/action.h"
#include "reproduction/replay/call.h"

#define CM_ACTION(verb) .name = "rdma_" #verb, .run = cm_##verb

struct group {
	struct rdma_cm_id *id;
	struct value address;
};

static const uint8_t blank_private_data[UINT8_MAX];

static struct rdma_cm_id *id_of(const struct call *call)
{
	return call__object(call, "id");
}

static struct sockaddr *address_of(const struct call *call, const char *field)
{
	return (struct sockaddr *)call__value(call, field)->bytes;
}

static int cm_create_id(struct call *call)
{
	struct rdma_event_channel *channel;
	struct rdma_cm_id *id;

	if (!local_devices__device(call->runner->local))
		return -ENODEV;
	channel = rdma_create_event_channel();
	if (!channel)
		return fail_errno(-errno,
				  "cannot open the connection manager (is rdma_ucm loaded?)");
	if (rdma_create_id(channel, &id, NULL, call__number(call, "ps")))
		return call__status(-1);
	call->made.channel = channel;
	return call__made(call, id);
}

static gboolean shares_channel(void *name G_GNUC_UNUSED, void *value, void *other)
{
	const struct binding *binding = value;

	return binding != other && binding->object &&
	       binding->channel == ((struct binding *)other)->channel;
}

static int cm_destroy_id(struct call *call)
{
	struct binding *binding = call__binding(call, "id");
	GArray *held = call->runner->cm_events;

	if (rdma_destroy_id(binding->object))
		return call__status(-1);
	for (unsigned i = held->len; i--;)
		if (g_array_index(held, struct rdma_cm_event, i).id == binding->object)
			g_array_remove_index(held, i);
	if (!g_hash_table_find(call->runner->bindings, shares_channel, binding))
		rdma_destroy_event_channel(binding->channel);
	return 0;
}

/* librdmacm follows the id's device without a check. */
static int check_device(const struct rdma_cm_id *id)
{
	return id->verbs ? 0 : fail(-ESRCH, "its id is bound to no device");
}

static int cm_resolve_addr(struct call *call)
{
	struct sockaddr *source = address_of(call, "src_addr");

	return call__status(rdma_resolve_addr(id_of(call), source->sa_family ? source : NULL,
					      address_of(call, "dst_addr"),
					      call__number(call, "timeout_ms")));
}

static int cm_resolve_route(struct call *call)
{
	return check_device(id_of(call)) ?:
					   call__status(
						   rdma_resolve_route(id_of(call), call__number(call, "timeout_ms")));
}

static int cm_listen(struct call *call)
{
	int err = call__status(rdma_listen(id_of(call), call__number(call, "backlog")));

	call__binding(call, "id")->listens = !err;
	return err;
}

static gboolean listens_for(void *name G_GNUC_UNUSED, void *value, void *connecting)
{
	const struct binding *binding = value;
	struct rdma_cm_id *listener = binding->object, *id = connecting;

	return listener && binding->listens && listener->ps == id->ps &&
	       rdma_get_src_port(listener) == rdma_get_dst_port(id);
}

/* Whether no other program serves the destination: through the CM or, for iWARP, over TCP. */
static bool is_unserved(struct rdma_cm_id *id)
{
	struct sockaddr *address = rdma_get_peer_addr(id);
	struct rdma_cm_id *probe;
	bool unserved = true;

	if (id->verbs->device->transport_type == IBV_TRANSPORT_IWARP) {
		int fd = socket(address->sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);

		unserved = fd >= 0 && !bind(fd, address, sizeof(struct sockaddr_in6));
		close(fd);
	}
	if (!unserved || rdma_create_id(id->channel, &probe, NULL, id->ps))
		return false;
	unserved = !rdma_bind_addr(probe, address);
	rdma_destroy_id(probe);
	return unserved;
}

static struct rdma_conn_param *conn_param(struct call *call)
{
	struct rdma_conn_param *param = call__attr(call);

	param->private_data = blank_private_data;
	return param;
}

/* The peer must be this host and, with @own_only, a listener of this scenario or nobody. */
static int check_peer(struct call *call, bool own_only, const char *what)
{
	struct rdma_cm_id *id = id_of(call);
	struct sockaddr *peer = rdma_get_peer_addr(id);
	int err = check_device(id) ?: call__let_peers_in(call);

	if (err || call->runner->options.allow_remote || !peer->sa_family)
		return err;
	if (!address__is_local(peer) ||
	    (own_only && !g_hash_table_find(call->runner->bindings, listens_for, id) &&
	     !is_unserved(id)))
		return call__refuse_remote(what);
	return 0;
}

static int cm_connect(struct call *call)
{
	return check_peer(call, true, "connect to") ?:
		       call__status(rdma_connect(id_of(call), conn_param(call)));
}

static int cm_accept(struct call *call)
{
	return check_peer(call, false, "accept") ?:
		       call__status(rdma_accept(id_of(call), conn_param(call)));
}

static int cm_disconnect(struct call *call)
{
	return check_device(id_of(call)) ?: call__status(rdma_disconnect(id_of(call)));
}

static int cm_init_qp_attr(struct call *call)
{
	struct ibv_qp_attr attr = { .qp_state = call__number(call, "qp_state") };
	int mask = 0;
	int err = call__status(rdma_init_qp_attr(id_of(call), &attr, &mask));

	call__set_reply(call, "qp_attr_mask", mask);
	call__set_reply(call, "port_num", attr.port_num);
	call__set_reply(call, "path_mtu", attr.path_mtu);
	call__set_reply(call, "dest_qp_num", attr.dest_qp_num);
	return err;
}

static bool take_event(GArray *held, const struct rdma_cm_id *id, struct rdma_cm_event *event)
{
	for (unsigned i = 0; i < held->len; i++) {
		*event = g_array_index(held, struct rdma_cm_event, i);
		if ((event->listen_id ?: event->id) == id) {
			g_array_remove_index(held, i);
			return true;
		}
	}
	return false;
}

/* A listener shares its channel with the ids that it spawns, so others' events are held. */
static int await_event(struct call *call, struct rdma_cm_id *id, struct rdma_cm_event *event)
{
	int64_t deadline = call__deadline(call);
	struct rdma_cm_event *next;

	while (!take_event(call->runner->cm_events, id, event)) {
		if (!fd__wait(id->channel->fd, deadline))
			return ETIME;
		if (rdma_get_cm_event(id->channel, &next))
			return call__status(-1);
		g_array_append_val(call->runner->cm_events, *next);
		rdma_ack_cm_event(next);
	}
	return 0;
}

/* With a QP on the id, librdmacm attaches it to a joined group, and reports that in the event. */
static int cm_get_cm_event(struct call *call)
{
	struct rdma_cm_event *event = call__attr(call);
	struct ibv_qp *qp = call__object(call, "qp");
	struct rdma_cm_id *id = id_of(call);
	int err;

	if (qp && (qp->qp_type != IBV_QPT_UD || id->qp_type != IBV_QPT_UD))
		return fail(-EINVAL, "'qp' is for a UD QP and an id that joins a multicast group");
	id->qp = qp;
	err = await_event(call, id, event);
	id->qp = NULL;
	if (err)
		return err;
	call__set_reply(call, "status", event->status);
	call->made.channel = id->channel;
	return event->event == RDMA_CM_EVENT_CONNECT_REQUEST ? call__made(call, event->id) : 0;
}

static int cm_set_option(struct call *call)
{
	size_t length = call__number(call, "optlen");
	union {
		uint8_t byte;
		uint32_t word;
		uint8_t room[64];
	} value = { .room = { 0 } };

	if (length > sizeof(value) || call__number(call, "level") != RDMA_OPTION_ID)
		return fail(-ESRCH, "only the small options of level ID can be replayed");
	if (length == sizeof(value.byte))
		value.byte = call__number(call, "optval");
	else
		value.word = call__number(call, "optval");
	return call__status(rdma_set_option(id_of(call), RDMA_OPTION_ID,
					    call__number(call, "optname"), &value, length));
}

static int cm_join_multicast(struct call *call)
{
	struct group group = { id_of(call), *call__value(call, "addr") };
	struct rdma_cm_join_mc_attr_ex attr = {
		.comp_mask = RDMA_CM_JOIN_MC_ATTR_ADDRESS | RDMA_CM_JOIN_MC_ATTR_JOIN_FLAGS,
		.join_flags = call__number(call, "join_flags"),
		.addr = address_of(call, "addr"),
	};

	if (rdma_join_multicast_ex(group.id, &attr, NULL))
		return call__status(-1);
	call->made.parent = call__binding(call, "id");
	return call__made(call, g_memdup2(&group, sizeof(group)));
}

static int cm_leave_multicast(struct call *call)
{
	struct group *group = call__object(call, "group");

	if (!call__binding(call, "group")->parent->object)
		return fail(-ESRCH, "its id is gone");
	return call__status(
		rdma_leave_multicast(group->id, (struct sockaddr *)group->address.bytes));
}

PLAIN_ACTION(cm_bind_addr, rdma_bind_addr(id_of(call), address_of(call, "addr")))
PLAIN_ACTION(cm_establish, rdma_establish(id_of(call)))
PLAIN_ACTION(cm_reject,
	     rdma_reject(id_of(call), blank_private_data, call__number(call, "private_data_len")))
PLAIN_ACTION(cm_notify, rdma_notify(id_of(call), call__number(call, "event")))

const struct action cm_actions[] = {
	{ CM_ACTION(create_id), .c = "create_id($ps)" },
	{ CM_ACTION(destroy_id), .c = "rdma_destroy_id($id)" },
	{ CM_ACTION(bind_addr), .c = "rdma_bind_addr($id, $addr)" },
	{ CM_ACTION(resolve_addr),
	  .c = "rdma_resolve_addr($id, $src_addr, $dst_addr, $timeout_ms)" },
	{ CM_ACTION(resolve_route), .c = "rdma_resolve_route($id, $timeout_ms)" },
	{ CM_ACTION(listen), .c = "rdma_listen($id, $backlog)" },
	{ CM_ACTION(connect), .c = "rdma_connect($id, &$attr)" },
	{ CM_ACTION(accept), .c = "rdma_accept($id, &$attr)" },
	{ CM_ACTION(establish), .c = "rdma_establish($id)" },
	{ CM_ACTION(reject), .c = "rdma_reject($id, (char[UINT8_MAX]){ 0 }, $private_data_len)" },
	{ CM_ACTION(disconnect), .c = "rdma_disconnect($id)" },
	{ CM_ACTION(init_qp_attr),
	  .c = "rdma_init_qp_attr($id, &(struct ibv_qp_attr){ .qp_state = $qp_state }, &(int){ 0 })" },
	{ CM_ACTION(get_cm_event), .c = "next_cm_event($id, $qp, &$attr)" },
	{ CM_ACTION(set_option), .c = "set_option($id, $level, $optname, $optval, $optlen)" },
	{ CM_ACTION(notify), .c = "rdma_notify($id, $event)" },
	{ CM_ACTION(join_multicast), .c = "join_group($id, $addr, $join_flags)" },
	{ CM_ACTION(leave_multicast), .c = "rdma_leave_multicast($group->id, $group->addr)" },
	{ 0 },
};
