/* Adds the other end of each CM connection that a recording holds only one end of. */
#include <errno.h>
#include <string.h>

#include "reproduction/extract/scenario_builder.h"
#include "verbs/abi.h"
#include "verbs/sockaddr.h"

/* The CM passes a QP number on without looking it up. No device gives this one out early. */
#define ABSENT_QP "0xfffff0"

#define REJECTED_BY_CONSUMER 28

/* What is known of an id at the step that is being looked at. */
struct id {
	const char *space; /* its ps, as text */
	struct step *resolve;
	struct step *connect; /* while no listener of the scenario is there to answer it */
	uint16_t port;
	bool listens;
	unsigned requests; /* that are on their way to it */
	unsigned stand_in; /* the number of its stand-in peer, or 0 */
	bool stand_in_connects;
	bool disconnected;
};

struct pass {
	GPtrArray *steps; /* the result so far */
	GHashTable *ids;
	GHashTable *injected; /* steps whose failure needs no other end */
	unsigned count;
};

static struct step *add(struct pass *pass, int index, const char *format, ...) G_GNUC_PRINTF(3, 4);

/* Adds a line at @index, or at the end for -1. */
static struct step *add(struct pass *pass, int index, const char *format, ...)
{
	struct step *step;
	va_list args;

	va_start(args, format);
	step = step__format(format, args);
	va_end(args);
	g_ptr_array_insert(pass->steps, index, step);
	return step;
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

static gboolean holds_port(void *name G_GNUC_UNUSED, void *value, void *port)
{
	return ((struct id *)value)->port == GPOINTER_TO_UINT(port);
}

static gboolean listens_on(void *name, void *value, void *port)
{
	return ((struct id *)value)->listens && holds_port(name, value, port);
}

static void add_listener(struct pass *pass, int index, const struct id *id, const char *address,
			 const char *why)
{
	unsigned number = ++pass->count;

	add(pass, index, "listener%u = rdma_create_id ps=%s", number, id->space)->comment =
		g_strdup(why);
	add(pass, index < 0 ? -1 : index + 1, "rdma_bind_addr id=listener%u addr=%s", number,
	    address);
	add(pass, index < 0 ? -1 : index + 2, "rdma_listen id=listener%u backlog=1", number);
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
	g_autofree char *local = NULL;

	if (!peer || g_str_has_prefix(peer, "ff") || (!strchr(peer, ':') && atoi(peer) >= 224))
		return;
	local = g_strdup_printf("local%s:%u", strchr(peer, ':') ? "6" : "", port_of(address));
	step__set(id->resolve, "dst_addr", local);
	g_free(id->resolve->comment);
	id->resolve->comment = g_strdup_printf("This host stands in for the peer at %s.", peer);
}

static void add_server(struct pass *pass, struct id *id, bool rejects)
{
	g_autofree char *address = step__get(id->resolve, "dst_addr");
	unsigned index = 0;

	g_ptr_array_find(pass->steps, id->connect, &index);
	add_listener(pass, index, id, address,
		     "A stand-in for the server, which is not in the recording.");
	id->stand_in = pass->count;
	add(pass, -1, "peer%u = rdma_get_cm_event id=listener%u => CONNECT_REQUEST", id->stand_in,
	    id->stand_in);
	add(pass, -1, rejects ? "rdma_reject id=peer%u" : "rdma_accept id=peer%u qp_num=" ABSENT_QP,
	    id->stand_in);
	add(pass, -1, "rdma_destroy_id id=listener%u", id->stand_in);
}

static unsigned add_client(struct pass *pass, const struct id *listener)
{
	unsigned number = ++pass->count;

	add(pass, -1, "peer%u = rdma_create_id ps=%s", number, listener->space)->comment =
		g_strdup("A stand-in for the client, which is not in the recording.");
	add(pass, -1, "rdma_resolve_addr id=peer%u dst_addr=local:%u timeout_ms=2000", number,
	    listener->port);
	add(pass, -1, "rdma_get_cm_event id=peer%u => ADDR_RESOLVED", number);
	add(pass, -1, "rdma_resolve_route id=peer%u timeout_ms=2000", number);
	add(pass, -1, "rdma_get_cm_event id=peer%u => ROUTE_RESOLVED", number);
	add(pass, -1,
	    "rdma_connect id=peer%u qp_num=" ABSENT_QP " responder_resources=1 initiator_depth=1",
	    number);
	return number;
}

static struct id *add_id(struct pass *pass, const char *name, const char *space)
{
	struct id *id = g_new0(struct id, 1);

	id->space = space;
	g_hash_table_insert(pass->ids, (char *)name, id);
	return id;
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
		add(pass, -1, "rdma_get_cm_event id=peer%u => CONNECT_RESPONSE", id->stand_in);
		add(pass, -1, "rdma_establish id=peer%u", id->stand_in);
	} else if (event == RDMA_CM_EVENT_DISCONNECTED && id->stand_in) {
		if (!id->stand_in_connects)
			add(pass, -1, "rdma_get_cm_event id=peer%u => ESTABLISHED", id->stand_in);
		if (id->disconnected)
			add(pass, -1, "rdma_get_cm_event id=peer%u => DISCONNECTED", id->stand_in);
		add(pass, -1, "rdma_disconnect id=peer%u", id->stand_in);
	}
	id->connect = NULL;
}

static void before_failure(struct pass *pass, const struct id *id, const struct step *step)
{
	g_autofree char *address =
		step__is(step, "rdma_bind_addr") ? step__get(step, "addr") : NULL;
	uint16_t port = address ? port_of(step__arg(step, "addr")) : 0;

	if (step->err == EADDRINUSE && port && !g_hash_table_contains(pass->injected, step) &&
	    !g_hash_table_find(pass->ids, holds_port, GUINT_TO_POINTER(port)))
		add_listener(
			pass, -1, id, address,
			"A stand-in for the holder of the port, which is not in the recording.");
}

static void before_step(struct pass *pass, struct step *step)
{
	const char *name = step->verb->flags & VERB_CM ? step__reference(step, "id") : NULL;
	struct id *id = name ? g_hash_table_lookup(pass->ids, name) : NULL;
	struct id *listener;

	if (step__is(step, "rdma_create_id") && *step->name)
		add_id(pass, step->name,
		       constant_set__name(&cm_port_spaces, step__number(step, "ps")) ?: "TCP");
	if (!id)
		return;
	if (step->err) {
		before_failure(pass, id, step);
	} else if (step__is(step, "rdma_get_cm_event")) {
		before_event(pass, id, step);
	} else if (step__is(step, "rdma_bind_addr")) {
		id->port = port_of(step__arg(step, "addr"));
	} else if (step__is(step, "rdma_resolve_addr")) {
		id->resolve = step;
	} else if (step__is(step, "rdma_connect")) {
		listener =
			g_hash_table_find(pass->ids, listens_on, GUINT_TO_POINTER(peer_port(id)));
		id->connect = listener ? NULL : step;
		if (listener)
			listener->requests++;
	} else if (step__is(step, "rdma_destroy_id")) {
		g_hash_table_remove(pass->ids, name);
	} else {
		id->listens |= step__is(step, "rdma_listen");
		id->disconnected |= step__is(step, "rdma_disconnect");
	}
}

void scenario__add_stand_ins(struct scenario *scenario, GHashTable *injected_steps)
{
	g_autoptr(GHashTable) ids = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free);
	struct pass pass = { .steps = scenario->steps, .ids = ids, .injected = injected_steps };
	size_t count;
	g_autofree struct step **steps = (struct step **)g_ptr_array_steal(scenario->steps, &count);

	for (size_t i = 0; i < count; i++) {
		before_step(&pass, steps[i]);
		g_ptr_array_add(pass.steps, steps[i]);
	}
}
