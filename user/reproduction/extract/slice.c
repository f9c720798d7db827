/* Keeps the graph of a recording's objects, and marks what a failure needs. */
#include "reproduction/extract/slice.h"

#include <errno.h>
#include <linux/capability.h>

#include "drivers/driver.h"
#include "model/kernel_function.h"
#include "reproduction/extract/symbolic_address.h"
#include "util/each.h"
#include "verbs/abi.h"
#include "verbs/sockaddr.h"

/* With fewer nodes than this, those that nothing needs any more are left. */
#define FIRST_SWEEP 4096

enum depth {
	DEPTH_NONE,
	DEPTH_CREATION, /* only its number is used */
	DEPTH_HISTORY,
};

struct node {
	struct object *object;
	uint32_t pid;
	GPtrArray *calls; /* that made and changed it */
	GPtrArray *needs; /* of struct node */
	struct node *peer; /* the QP that a QP sends to */
	struct node *id; /* that connected a QP */
	uint32_t rkey;
	uint16_t port, peer_port; /* of an id */
	bool listens;
	bool attached; /* to a multicast group */
	bool pinned; /* another node points to it */
	enum depth depth; /* DEPTH_NONE except during a cut or a sweep */
};

struct slicer {
	GHashTable *nodes; /* object -> struct node; a destroyed one stays only if it is pinned */
	guint next_sweep; /* at this many nodes */
	GHashTable *queue_pairs; /* symbolic_address__qp_key() -> struct node */
	GHashTable *listeners; /* a port -> the latest id that listened on it */
	GPtrArray *connecting; /* ids whose request no listener has taken yet */
	struct event *last_call;
	struct event *last_loss;
	struct event *last_injected;
	struct event *limits; /* the latest query_device */
	GPtrArray *unfinished; /* the slice of a receive's completion that lacks the request, or
				  NULL */
};

static void free_node(void *data)
{
	struct node *node = data;

	g_ptr_array_unref(node->calls);
	g_ptr_array_unref(node->needs);
	object__unref(node->object);
	g_free(node);
}

static struct node *node_of(const struct slicer *slicer, const struct object *object)
{
	return g_hash_table_lookup(slicer->nodes, object);
}

static struct node *pin(struct node *node)
{
	if (node)
		node->pinned = true;
	return node;
}

static void depend(struct node *node, struct node *needed)
{
	if (needed && needed != node && !g_ptr_array_find(node->needs, needed, NULL))
		g_ptr_array_add(node->needs, pin(needed));
}

static struct node *named_qp(const struct slicer *slicer, const struct event *call,
			     const char *field)
{
	uint64_t number = event__arg_number(call, field, 0);

	return number ? g_hash_table_lookup(slicer->queue_pairs,
					    symbolic_address__of_qp_number(call, number)) :
			NULL;
}

static uint16_t port_in(const struct event *call, const char *name)
{
	struct value address;

	if (event__arg_named(call, name, &address) || event__reply_named(call, name, &address))
		return sockaddr__port(&address);
	return 0;
}

/* Neither end of a connection gets its events without the other. */
static void pair_request(struct slicer *slicer, struct node *child, const struct node *listener)
{
	for (unsigned i = 0; listener && i < slicer->connecting->len; i++) {
		struct node *client = slicer->connecting->pdata[i];

		if (client->peer_port == listener->port) {
			depend(child, client);
			depend(client, child);
			g_ptr_array_remove_index(slicer->connecting, i);
			return;
		}
	}
}

static void follow_id(struct slicer *slicer, struct node *id, const struct event *call)
{
	struct node *qp = named_qp(slicer, call, "qp_num");
	struct node *listener = node_of(
		slicer, g_hash_table_lookup(slicer->listeners, GUINT_TO_POINTER(id->peer_port)));

	depend(id, qp);
	if (qp)
		qp->id = pin(id);
	id->port =
		port_in(call, event__is(call, "rdma_bind_addr") ? "addr" : "src_addr") ?: id->port;
	id->peer_port = port_in(call, "dst_addr") ?: id->peer_port;
	id->listens |= event__is(call, "rdma_listen");
	if (id->listens && !id->object->destroyed_seq)
		g_hash_table_insert(slicer->listeners, GUINT_TO_POINTER(id->port),
				    object__ref(pin(id)->object));
	if (event__is(call, "rdma_connect") && listener && !listener->object->destroyed_seq) {
		depend(id, listener);
		g_ptr_array_add(slicer->connecting, pin(id));
	}
	pair_request(slicer, id, node_of(slicer, event__arg_object(call, "listen_id")));
}

static struct node *add_node(struct slicer *slicer, const struct event *call)
{
	struct node *node = g_new0(struct node, 1);
	struct object *object = call->object;

	node->object = object__ref(object);
	node->pid = call->pid;
	node->calls = events__new();
	node->needs = g_ptr_array_new();
	node->rkey = event__reply_number(call, "rkey", 0);
	g_hash_table_insert(slicer->nodes, object, node);
	if (object->kind == OBJECT_QP && !event__is(call, "open_qp"))
		g_hash_table_insert(slicer->queue_pairs,
				    symbolic_address__qp_key(object->device, object->number), node);
	return node;
}

/* With @traffic, packets flow, so the other end of each QP matters in full. */
static void mark(struct node *first, enum depth depth, bool traffic)
{
	g_autoptr(GPtrArray) pending = g_ptr_array_new();

	if (!first || first->depth >= depth)
		return;
	first->depth = depth;
	g_ptr_array_add(pending, first);
	while (pending->len) {
		const struct node *node = g_ptr_array_remove_index(pending, pending->len - 1);
		unsigned count = node->needs->len;
		bool full = node->depth == DEPTH_HISTORY;

		for (unsigned i = 0; i < count + 2; i++) {
			struct node *next = i < count  ? node->needs->pdata[i] :
					    i == count ? node->peer :
							 node->id;
			enum depth wanted = i < count || traffic ? DEPTH_HISTORY :
					    full && i == count	 ? DEPTH_CREATION :
								   DEPTH_NONE;

			if (next && next->depth < wanted) {
				next->depth = wanted;
				g_ptr_array_add(pending, next);
			}
		}
	}
}

static void forget(struct slicer *slicer, struct node *node)
{
	void *key = symbolic_address__qp_key(node->object->device, node->object->number);

	if (g_hash_table_lookup(slicer->queue_pairs, key) == node)
		g_hash_table_remove(slicer->queue_pairs, key);
	g_hash_table_remove(slicer->nodes, node->object);
}

/* Nodes pin each other, so only a walk from the living ones shows which are no longer needed. */
static void sweep(struct slicer *slicer)
{
	g_autoptr(GPtrArray) unneeded = g_ptr_array_new();

	for_each_value(struct node, node, slicer->nodes)
		if (!node->object->destroyed_seq)
			mark(node, DEPTH_HISTORY, true);
	for (guint i = slicer->connecting->len; i--;)
		if (!((struct node *)slicer->connecting->pdata[i])->depth)
			g_ptr_array_remove_index(slicer->connecting, i);
	for_each_value(struct node, node, slicer->nodes) {
		if (!node->depth)
			g_ptr_array_add(unneeded, node);
		node->depth = DEPTH_NONE;
	}
	for_each_pointer(struct node, node, unneeded)
		forget(slicer, node);
	slicer->next_sweep = MAX(FIRST_SWEEP, 2 * g_hash_table_size(slicer->nodes));
}

static void replace(struct event **kept, struct event *event)
{
	event__unref(*kept);
	*kept = event__ref(event);
}

/* The port that the kernel chose for a listener is in the answer to rdma_query. */
static bool is_history(const struct event *call)
{
	return !(call->verb->flags & (VERB_QUERY | VERB_DATA_PATH)) ||
	       event__is(call, "rdma_query");
}

static void follow(struct slicer *slicer, struct event *call)
{
	struct node *node = node_of(slicer, call->object) ?: add_node(slicer, call);

	/* Beyond that, its slice is refused as too long in any case. */
	if (is_history(call) && node->calls->len <= SCENARIO_MAX_STEPS)
		g_ptr_array_add(node->calls, event__ref(call));
	for (size_t i = 0; i < call->use_count; i++)
		depend(node, node_of(slicer, call->uses[i].object));
	if (call->object->kind == OBJECT_CM_ID)
		follow_id(slicer, node, call);
	else if (event__is(call, "open_qp"))
		depend(node, named_qp(slicer, call, "qp_num"));
	if (event__is(call, "modify_qp"))
		node->peer = pin(named_qp(slicer, call, "dest_qp_num")) ?: node->peer;
	node->attached |= event__is(call, "attach_mcast");
}

/* On rxe, the receive that failed is told only just after its completion, when the QP stops. */
static void finish_slice(struct slicer *slicer, struct event *stop)
{
	const struct notification *error = event__notification(stop);
	GPtrArray *slice = slicer->unfinished;
	struct event *completion = slice->pdata[slice->len - 1];

	if (!error || error->kind != NOTIFICATION_QP_ERROR || !error->request.receive ||
	    stop->object != completion->object)
		return;
	event__ref(completion);
	g_ptr_array_set_size(slice, 0);
	g_ptr_array_extend_and_steal(slice, slicer__cut(slicer, stop));
	g_ptr_array_add(slice, completion);
	g_clear_pointer(&slicer->unfinished, g_ptr_array_unref);
}

bool slicer__is_unfinished(const struct slicer *slicer)
{
	return slicer->unfinished;
}

void slicer__feed(struct slicer *slicer, struct event *event)
{
	struct node *last = slicer->last_call ? node_of(slicer, slicer->last_call->object) : NULL;

	if (event->kind == EVENT_LOST)
		replace(&slicer->last_loss, event);
	if (slicer->unfinished)
		finish_slice(slicer, event);
	if (event->kind != EVENT_CALL)
		return;
	/* Until now, the destruction itself could have been asked about. */
	if (last && last->object->destroyed_seq == slicer->last_call->seq && !last->pinned)
		forget(slicer, last);
	replace(&slicer->last_call, event);
	if (event->failed || !event->verb)
		return;
	if (event__is_injected(event))
		replace(&slicer->last_injected, event);
	if (event__is(event, "query_device"))
		replace(&slicer->limits, event);
	if (event->object)
		follow(slicer, event);
	if (g_hash_table_size(slicer->nodes) >= slicer->next_sweep && verb__creates(event->verb))
		sweep(slicer);
}

static bool is_same_kind(const struct node *node, const struct event *call)
{
	return !node->object->destroyed_seq && node->object->kind == verb__creates(call->verb) &&
	       node->object->device == call->device;
}

/* Whether the call may have failed for want of room, which the other objects of its kind took. */
static bool is_crowded_out(const struct slicer *slicer, const struct event *call)
{
	g_autofree char *limit =
		g_strconcat("max_", object_kind__prefix(verb__creates(call->verb)), NULL);
	uint64_t most = slicer->limits ? event__reply_number(slicer->limits, limit, 0) : 0;
	int err = call->call.err;
	uint64_t count = 0;

	if (!verb__creates(call->verb) || event__is_injected(call))
		return false;
	for_each_value(struct node, node, slicer->nodes)
		count += is_same_kind(node, call);
	return err == ENOMEM || err == EAGAIN || err == ENOSPC || (most && count >= most / 2);
}

static bool pins_memory(enum object_kind kind)
{
	return kind == OBJECT_MR || kind == OBJECT_CQ || kind == OBJECT_QP || kind == OBJECT_SRQ;
}

/* A card's queues count against RLIMIT_MEMLOCK too, and qedr gives other errnos for that. */
static bool shares_memlock(const struct node *node, const struct event *call)
{
	const struct origin *origin = event__diagnosis(call)->origin;

	return (call->call.err == ENOMEM || call->call.err == EFAULT ||
		(origin && kernel_function__is(KERNEL_PIN_MEMORY, origin->frame.function))) &&
	       call->verb && pins_memory(verb__creates(call->verb)) &&
	       pins_memory(node->object->kind) && node->pid == call->pid &&
	       call->process->memlock >= 0 && process__lacks(call->process, CAP_IPC_LOCK) &&
	       !driver__of(host__device(call->host, call->device))->software;
}

static bool has_key(const struct node *node, const struct work_request *request)
{
	bool named = request->has_remote && request->remote.key == node->rkey;

	for (unsigned i = 0; i < request->buffer_count; i++)
		named |= request->buffers[i].key == node->object->number;
	return named && node->object->kind == OBJECT_MR;
}

/* Whether @node, which the failed call does not name, stands in its way. */
static bool obstructs(const struct slicer *slicer, const struct node *node,
		      const struct event *call)
{
	if (!call->verb || !call->call.err)
		return false;
	if (event__is(call, "dereg_mr") && node->object->kind == OBJECT_MW)
		return node->calls->len && call__may_have_window(call, node->calls->pdata[0]);
	if (call->verb->flags & VERB_DESTROYS)
		return g_ptr_array_find(node->needs, node_of(slicer, call->object), NULL);
	if (call->call.err == EADDRINUSE || call->call.err == EADDRNOTAVAIL) {
		const struct node *id = node_of(slicer, call->object);
		uint16_t port = port_in(call, "addr")		  ?:
					port_in(call, "src_addr") ?:
					id			  ? id->port :
								    0;

		return port && node->port == port;
	}
	return event__is(call, "attach_mcast") && node->attached;
}

static void mark_objects(const struct slicer *slicer, const struct event *event, bool traffic)
{
	mark(node_of(slicer, event->object), DEPTH_HISTORY, traffic);
	for (size_t i = 0; i < event->use_count; i++)
		mark(node_of(slicer, event->uses[i].object), DEPTH_HISTORY, traffic);
	if (event->verb) {
		mark(named_qp(slicer, event, "dest_qp_num"), DEPTH_CREATION, false);
		mark(named_qp(slicer, event, "qp_num"), DEPTH_HISTORY, false);
	}
}

/* Marks the other objects that had a part in @failure, though it does not name them. */
static void mark_bystanders(const struct slicer *slicer, const struct event *failure)
{
	const struct notification *completion = event__notification(failure);
	bool crowded = failure->verb && is_crowded_out(slicer, failure);

	for_each_value(struct node, node, slicer->nodes) {
		if (node->object->destroyed_seq)
			continue;
		if ((completion && has_key(node, &completion->request)) ||
		    obstructs(slicer, node, failure))
			mark(node, DEPTH_HISTORY, false);
		/* Locked memory is counted for each process. */
		else if (shares_memlock(node, failure) ||
			 (crowded && is_same_kind(node, failure) &&
			  (node->object->kind != OBJECT_MR || node->pid == failure->pid)))
			mark(node, DEPTH_CREATION, false);
	}
}

static bool keeps(const struct node *node, const struct event *call)
{
	if (event__is(call, "rdma_query"))
		return node->listens;
	return node->depth == DEPTH_HISTORY || node->object->created_seq == call->seq;
}

static int by_seq(const void *left, const void *right)
{
	const struct event *a = *(struct event *const *)left, *b = *(struct event *const *)right;

	return (a->seq > b->seq) - (a->seq < b->seq);
}

static void add_once(GPtrArray *events, struct event *event)
{
	if (event && !g_ptr_array_find(events, event, NULL))
		g_ptr_array_add(events, event__ref(event));
}

GPtrArray *slicer__cut(struct slicer *slicer, struct event *failure)
{
	/* An error event or a finding shares the seq of its call. */
	struct event *own_call = slicer->last_call && slicer->last_call->seq == failure->seq ?
					 slicer->last_call :
					 NULL;
	struct event *fault = failure->kind == EVENT_ASYNC || failure->kind == EVENT_OTHER ?
				      slicer->last_injected :
				      NULL;
	const struct notification *work = event__notification(failure);
	GPtrArray *events = events__new();

	mark_objects(slicer, failure,
		     failure->kind == EVENT_COMPLETION || (work && work->request.known));
	if (own_call)
		mark_objects(slicer, own_call, false);
	if (fault)
		mark_objects(slicer, fault, false);
	mark_bystanders(slicer, failure);
	for_each_value(struct node, node, slicer->nodes) {
		for_each_pointer(struct event, call, node->depth ? node->calls : NULL)
			if (keeps(node, call))
				g_ptr_array_add(events, event__ref(call));
		node->depth = DEPTH_NONE;
	}
	add_once(events, slicer->last_loss);
	add_once(events, fault);
	add_once(events, own_call);
	g_ptr_array_sort(events, by_seq);
	add_once(events, failure);
	if (failure->kind == EVENT_COMPLETION && work && work->receive && !work->request.known) {
		g_clear_pointer(&slicer->unfinished, g_ptr_array_unref);
		slicer->unfinished = g_ptr_array_ref(events);
	}
	return events;
}

struct slicer *slicer__new(void)
{
	struct slicer *slicer = g_new0(struct slicer, 1);

	slicer->nodes = g_hash_table_new_full(NULL, NULL, NULL, free_node);
	slicer->next_sweep = FIRST_SWEEP;
	slicer->queue_pairs = g_hash_table_new(NULL, NULL);
	slicer->listeners = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)object__unref);
	slicer->connecting = g_ptr_array_new();
	return slicer;
}

void slicer__clear(struct slicer **owner)
{
	g_autofree struct slicer *slicer = g_steal_pointer(owner);

	if (!slicer)
		return;
	g_hash_table_unref(slicer->nodes);
	g_hash_table_unref(slicer->queue_pairs);
	g_hash_table_unref(slicer->listeners);
	g_ptr_array_unref(slicer->connecting);
	event__unref(slicer->last_call);
	event__unref(slicer->last_loss);
	event__unref(slicer->last_injected);
	event__unref(slicer->limits);
	g_clear_pointer(&slicer->unfinished, g_ptr_array_unref);
}
