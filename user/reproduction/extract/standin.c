/* Adds the other end of each CM connection that a recording holds only one end of. */
#include <errno.h>
#include <string.h>

#include "reproduction/extract/scenario_builder.h"
#include "verbs/abi.h"
#include "verbs/sockaddr.h"

/* The CM passes a QP number on without looking it up. No device gives this one out early. */
#define ABSENT_QP 0xfffff0

#define REJECTED_BY_CONSUMER 28

/* What is known of an id at the step that is being looked at. */
struct id {
	uint64_t space;
	struct step *resolve;
	struct step *connect; /* while no listener of the scenario is there to answer it */
	uint16_t port;
	unsigned requests; /* that are on their way to it */
	const char *stand_in; /* the id at the other end, or NULL */
	bool stand_in_connects;
	bool disconnected;
};

struct pass {
	struct scenario_builder *builder;
	const struct step *step; /* that is being looked at */
	GHashTable *ids;
	GHashTable *holders,
		*listeners; /* a port -> the latest live id that is bound to it, or listens */
	struct id *made; /* room for the id that this step may make */
	unsigned count;
};

/* Adds a call on the id @on, with these values, before the step that is being looked at. */
#define CALL(pass, verb, on, ...)                                                \
	ADD_STEP((pass)->builder, verb, { { "id", .name = (on) }, __VA_ARGS__ }, \
		 .before = (pass)->step)

static struct step *expect_event(struct pass *pass, const char *id, enum rdma_cm_event_type event)
{
	return CALL(pass, "rdma_get_cm_event", id, { "event", event });
}

static uint16_t port_of(const struct operand *address)
{
	if (!address)
		return 0;
	return address->kind == OPERAND_LOCAL ? address->value.number :
						sockaddr__port(&address->value);
}

static uint16_t peer_port(const struct id *id)
{
	return id->resolve ? port_of(step__arg(id->resolve, "dst_addr")) : 0;
}

static const char *add_listener(struct pass *pass, const struct step *before, const struct id *id,
				struct operand address, const char *why)
{
	const char *name = ADD_STEP(pass->builder, "rdma_create_id", { { "ps", id->space } },
				    "listener", ++pass->count, why, before)
				   ->name;
	struct step *bind = ADD_STEP(pass->builder, "rdma_bind_addr", { { "id", .name = name } },
				     .before = before);

	address.field = fields__named(bind->verb->args, "addr");
	operands__put(bind->args, &address);
	ADD_STEP(pass->builder, "rdma_listen", { { "id", .name = name }, { "backlog", 1 } },
		 .before = before);
	return name;
}

static bool aims_at_loopback(const struct id *id)
{
	const struct operand *address = id->resolve ? step__arg(id->resolve, "dst_addr") : NULL;

	return address && address->kind == OPERAND_LITERAL &&
	       sockaddr__is_loopback(&address->value);
}

/* An address that resolved is no mistake, and would not resolve on another host. */
static void bring_home(struct id *id)
{
	struct operand *address = id->resolve ? step__arg(id->resolve, "dst_addr") : NULL;
	g_autofree char *peer = address && address->kind == OPERAND_LITERAL ?
					sockaddr__address(&address->value) :
					NULL;

	if (!peer || g_str_has_prefix(peer, "ff") || (!strchr(peer, ':') && atoi(peer) >= 224))
		return;
	*address = (struct operand){ address->field,
				     OPERAND_LOCAL,
				     { .number = port_of(address) },
				     .gid.family = strchr(peer, ':') ? GID_IPV6 : GID_IPV4 };
	g_free(id->resolve->comment);
	id->resolve->comment = g_strdup_printf("This host stands in for the peer at %s.", peer);
}

static void add_server(struct pass *pass, struct id *id, bool rejects)
{
	const char *listener =
		add_listener(pass, id->connect, id, *step__arg(id->resolve, "dst_addr"),
			     "A stand-in for the server, which is not in the recording.");
	struct step *request = expect_event(pass, listener, RDMA_CM_EVENT_CONNECT_REQUEST);

	g_snprintf(request->name, sizeof(request->name), "peer%u", pass->count);
	id->stand_in = request->name;
	if (rejects)
		CALL(pass, "rdma_reject", id->stand_in);
	else
		CALL(pass, "rdma_accept", id->stand_in, { "qp_num", ABSENT_QP });
	CALL(pass, "rdma_destroy_id", listener);
}

static const char *add_client(struct pass *pass, const struct id *listener)
{
	const char *peer =
		ADD_STEP(pass->builder, "rdma_create_id", { { "ps", listener->space } }, "peer",
			 ++pass->count, "A stand-in for the client, which is not in the recording.",
			 pass->step)
			->name;

	CALL(pass, "rdma_resolve_addr", peer, { "dst_addr", listener->port, .kind = OPERAND_LOCAL },
	     { "timeout_ms", 2000 });
	expect_event(pass, peer, RDMA_CM_EVENT_ADDR_RESOLVED);
	CALL(pass, "rdma_resolve_route", peer, { "timeout_ms", 2000 });
	expect_event(pass, peer, RDMA_CM_EVENT_ROUTE_RESOLVED);
	CALL(pass, "rdma_connect", peer, { "qp_num", ABSENT_QP }, { "responder_resources", 1 },
	     { "initiator_depth", 1 });
	return peer;
}

static struct id *add_id(struct pass *pass, const char *name, uint64_t space)
{
	pass->made->space = space;
	g_hash_table_insert(pass->ids, (char *)name, pass->made);
	return pass->made;
}

static void before_request(struct pass *pass, struct id *listener, const struct step *step)
{
	struct id *child = add_id(pass, step->name, listener->space);

	if (listener->requests) {
		listener->requests--;
		return;
	}
	child->stand_in = add_client(pass, listener);
	child->stand_in_connects = true;
}

static void before_event(struct pass *pass, struct id *id, const struct step *step)
{
	const struct operand *status = operands__find(step->reply, "status");
	uint64_t event = operands__find(step->reply, "event")->value.number;
	bool rejects = event == RDMA_CM_EVENT_REJECTED && status &&
		       status->value.number == REJECTED_BY_CONSUMER;
	bool accepts =
		event == RDMA_CM_EVENT_CONNECT_RESPONSE || event == RDMA_CM_EVENT_ESTABLISHED;

	/* The loopback address resolves on any host, and may be why the route does not. */
	if (event ==
	    (aims_at_loopback(id) ? RDMA_CM_EVENT_ROUTE_RESOLVED : RDMA_CM_EVENT_ADDR_RESOLVED)) {
		bring_home(id);
	} else if (event == RDMA_CM_EVENT_CONNECT_REQUEST) {
		before_request(pass, id, step);
	} else if (id->connect && peer_port(id) && (accepts || rejects)) {
		add_server(pass, id, rejects);
	} else if (event == RDMA_CM_EVENT_ESTABLISHED && id->stand_in_connects) {
		expect_event(pass, id->stand_in, RDMA_CM_EVENT_CONNECT_RESPONSE);
		CALL(pass, "rdma_establish", id->stand_in);
	} else if (event == RDMA_CM_EVENT_DISCONNECTED && id->stand_in) {
		if (!id->stand_in_connects)
			expect_event(pass, id->stand_in, RDMA_CM_EVENT_ESTABLISHED);
		if (id->disconnected)
			expect_event(pass, id->stand_in, RDMA_CM_EVENT_DISCONNECTED);
		CALL(pass, "rdma_disconnect", id->stand_in);
	}
	id->connect = NULL;
}

static void before_failure(struct pass *pass, const struct id *id, const struct step *step)
{
	const struct operand *address =
		step__is(step, "rdma_bind_addr") ? step__arg(step, "addr") : NULL;

	if (step->err == EADDRINUSE && port_of(address) &&
	    !g_hash_table_contains(pass->builder->rules, step) &&
	    !g_hash_table_contains(pass->holders, GUINT_TO_POINTER(port_of(address))))
		add_listener(
			pass, step, id, *address,
			"A stand-in for the holder of the port, which is not in the recording.");
}

static void release_port(GHashTable *ports, const struct id *id)
{
	if (g_hash_table_lookup(ports, GUINT_TO_POINTER(id->port)) == id)
		g_hash_table_remove(ports, GUINT_TO_POINTER(id->port));
}

static void before_step(struct pass *pass, struct step *step)
{
	const char *name = step->verb->flags & VERB_CM ? step__reference(step, "id") : NULL;
	struct id *id = name ? g_hash_table_lookup(pass->ids, name) : NULL;
	uint64_t space = step__number(step, "ps");
	struct id *listener;

	pass->step = step;
	if (step__is(step, "rdma_create_id") && *step->name)
		add_id(pass, step->name,
		       constant_set__name(&cm_port_spaces, space) ? space : RDMA_PS_TCP);
	if (!id)
		return;
	if (step->err) {
		before_failure(pass, id, step);
	} else if (step__is(step, "rdma_get_cm_event")) {
		before_event(pass, id, step);
	} else if (step__is(step, "rdma_bind_addr")) {
		id->port = port_of(step__arg(step, "addr"));
		g_hash_table_insert(pass->holders, GUINT_TO_POINTER(id->port), id);
	} else if (step__is(step, "rdma_listen")) {
		g_hash_table_insert(pass->listeners, GUINT_TO_POINTER(id->port), id);
	} else if (step__is(step, "rdma_resolve_addr")) {
		id->resolve = step;
	} else if (step__is(step, "rdma_connect")) {
		listener = g_hash_table_lookup(pass->listeners, GUINT_TO_POINTER(peer_port(id)));
		id->connect = listener ? NULL : step;
		if (listener)
			listener->requests++;
	} else if (step__is(step, "rdma_destroy_id")) {
		release_port(pass->holders, id);
		release_port(pass->listeners, id);
	}
	id->disconnected |= !step->err && step__is(step, "rdma_disconnect");
}

void scenario_builder__add_stand_ins(struct scenario_builder *builder)
{
	g_autoptr(GHashTable) ids = g_hash_table_new(g_str_hash, g_str_equal);
	g_autoptr(GHashTable) holders = g_hash_table_new(NULL, NULL);
	g_autoptr(GHashTable) listeners = g_hash_table_new(NULL, NULL);
	g_autofree struct id *room = g_new0(struct id, builder->scenario->steps->len);
	struct pass pass = { builder, .ids = ids, holders, listeners };

	for (unsigned i = 0; i < builder->scenario->steps->len; i++) {
		pass.made = &room[i];
		before_step(&pass, scenario__step(builder->scenario, i));
	}
}
