/* Builds the graph of a recording's objects up to its failure, and marks what the failure needs. */
#include "reproduction/extract/slice.h"

#include <errno.h>
#include <string.h>

#include "recording/decode/decoder.h"
#include "reproduction/extract/symbolic_address.h"
#include "util/error.h"
#include "verbs/abi.h"
#include "verbs/sockaddr.h"

enum depth {
	DEPTH_NONE,
	DEPTH_CREATION, /* only its number is used */
	DEPTH_HISTORY,
};

struct node {
	struct object *object;
	uint32_t pid;
	GPtrArray *needs; /* of struct node, or NULL */
	struct node *peer; /* the QP that a QP sends to */
	struct node *id; /* that connected a QP */
	uint32_t rkey;
	uint16_t port, peer_port; /* of an id */
	bool listens;
	bool attached; /* to a multicast group */
	bool pinned; /* another node points to it */
	enum depth depth;
};

struct slice {
	GHashTable *nodes; /* name -> struct node; a destroyed one stays only if it is pinned */
	GHashTable *queue_pairs; /* symbolic_address__qp_key() -> name */
	GHashTable *listeners; /* a port -> the node of the latest id that listened on it */
	GPtrArray *connecting; /* ids whose request no listener has taken yet */
	struct event *failure;
	struct event *last_call;
	struct event *last_injected;
	struct event *limits; /* the latest query_device */
};

static void free_node(void *data)
{
	struct node *node = data;

	if (node->needs)
		g_ptr_array_unref(node->needs);
	object__unref(node->object);
	g_free(node);
}

static struct node *node_of(const struct slice *slice, const struct object *object)
{
	return object ? g_hash_table_lookup(slice->nodes, object->name) : NULL;
}

static struct node *pin(struct node *node)
{
	if (node)
		node->pinned = true;
	return node;
}

static void depend(struct node *node, struct node *needed)
{
	if (!needed || needed == node)
		return;
	if (!node->needs)
		node->needs = g_ptr_array_new();
	if (!g_ptr_array_find(node->needs, needed, NULL))
		g_ptr_array_add(node->needs, pin(needed));
}

static struct node *named_qp(const struct slice *slice, const struct event *call, const char *field)
{
	uint64_t number = event__arg_number(call, field, 0);
	g_autofree char *key = number ? symbolic_address__of_qp_number(call, number) : NULL;
	const char *name = key ? g_hash_table_lookup(slice->queue_pairs, key) : NULL;

	return name ? g_hash_table_lookup(slice->nodes, name) : NULL;
}

static uint16_t port_in(const struct event *call, const char *name)
{
	struct value address;

	if (event__arg(call, fields__named(call->verb->args, name), &address) ||
	    event__reply(call, fields__named(call->verb->reply, name), &address))
		return sockaddr__port(&address);
	return 0;
}

/* Neither end of a connection gets its events without the other. */
static void pair_request(struct slice *slice, struct node *child, const struct node *listener)
{
	for (unsigned i = 0; listener && i < slice->connecting->len; i++) {
		struct node *client = slice->connecting->pdata[i];

		if (client->peer_port == listener->port) {
			depend(child, client);
			depend(client, child);
			g_ptr_array_remove_index(slice->connecting, i);
			return;
		}
	}
}

static void follow_id(struct slice *slice, struct node *id, const struct event *call)
{
	struct node *qp = named_qp(slice, call, "qp_num");
	struct node *listener =
		g_hash_table_lookup(slice->listeners, GUINT_TO_POINTER(id->peer_port));

	depend(id, qp);
	if (qp)
		qp->id = pin(id);
	id->port =
		port_in(call, event__is(call, "rdma_bind_addr") ? "addr" : "src_addr") ?: id->port;
	id->peer_port = port_in(call, "dst_addr") ?: id->peer_port;
	id->listens |= event__is(call, "rdma_listen");
	if (id->listens && !id->object->destroyed_seq)
		g_hash_table_insert(slice->listeners, GUINT_TO_POINTER(id->port), pin(id));
	if (event__is(call, "rdma_connect") && listener && !listener->object->destroyed_seq) {
		depend(id, listener);
		g_ptr_array_add(slice->connecting, pin(id));
	}
	pair_request(slice, id, node_of(slice, event__arg_object(call, "listen_id")));
}

static struct node *add_node(struct slice *slice, const struct event *call)
{
	struct node *node = g_new0(struct node, 1);
	struct object *object = call->object;

	node->object = object__ref(object);
	node->pid = call->pid;
	node->rkey = event__reply_number(call, "rkey", 0);
	g_hash_table_insert(slice->nodes, object->name, node);
	if (object->kind == OBJECT_QP && !event__is(call, "open_qp"))
		g_hash_table_insert(slice->queue_pairs,
				    symbolic_address__qp_key(object->device, object->number),
				    g_strdup(object->name));
	return node;
}

static void forget(struct slice *slice, const struct object *object)
{
	g_autofree char *key = symbolic_address__qp_key(object->device, object->number);

	if (object->kind == OBJECT_QP)
		g_hash_table_remove(slice->queue_pairs, key);
	g_hash_table_remove(slice->nodes, object->name);
}

static void replace(struct event **kept, struct event *event)
{
	event__unref(*kept);
	*kept = event__ref(event);
}

static void follow(struct slice *slice, struct event *call)
{
	struct node *node;

	replace(&slice->last_call, call);
	if (call->failed || !call->verb)
		return;
	if (event__is_injected(call))
		replace(&slice->last_injected, call);
	if (event__is(call, "query_device"))
		replace(&slice->limits, call);
	if (!call->object)
		return;
	node = node_of(slice, call->object) ?: add_node(slice, call);
	for (size_t i = 0; i < call->use_count; i++)
		depend(node, node_of(slice, call->uses[i].object));
	if (call->object->kind == OBJECT_CM_ID)
		follow_id(slice, node, call);
	else if (event__is(call, "open_qp"))
		depend(node, named_qp(slice, call, "qp_num"));
	node->peer = pin(named_qp(slice, call, "dest_qp_num")) ?: node->peer;
	node->attached |= event__is(call, "attach_mcast");
	if (call->object->destroyed_seq && !node->pinned && !slice->failure)
		forget(slice, call->object);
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
		unsigned count = node->needs ? node->needs->len : 0;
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

static bool is_same_kind(const struct node *node, const struct event *call)
{
	return !node->object->destroyed_seq && node->object->kind == verb__creates(call->verb) &&
	       node->object->device == call->device;
}

/* Whether the call may have failed for want of room, which the other objects of its kind took. */
static bool is_crowded_out(const struct slice *slice, const struct event *call)
{
	g_autofree char *limit =
		g_strconcat("max_", object_kind__prefix(verb__creates(call->verb)), NULL);
	uint64_t most = slice->limits ? event__reply_number(slice->limits, limit, 0) : 0;
	int err = call->call.err;
	GHashTableIter iter;
	uint64_t count = 0;
	void *node;

	if (!verb__creates(call->verb) || event__is_injected(call))
		return false;
	g_hash_table_iter_init(&iter, slice->nodes);
	while (g_hash_table_iter_next(&iter, NULL, &node))
		count += is_same_kind(node, call);
	return err == ENOMEM || err == EAGAIN || err == ENOSPC || (most && count >= most / 2);
}

static bool has_key(const struct node *node, const struct work_request *request)
{
	bool named = request->has_remote && request->remote.key == node->rkey;

	for (unsigned i = 0; i < request->buffer_count; i++)
		named |= request->buffers[i].key == node->object->number;
	return named && node->object->kind == OBJECT_MR;
}

/* Whether @node, which the failed call does not name, stands in its way. */
static bool obstructs(const struct slice *slice, const struct node *node, const struct event *call)
{
	if (!call->verb || !call->call.err)
		return false;
	if (call->verb->flags & VERB_DESTROYS)
		return node->needs &&
		       g_ptr_array_find(node->needs, node_of(slice, call->object), NULL);
	if (call->call.err == EADDRINUSE || call->call.err == EADDRNOTAVAIL) {
		const struct node *id = node_of(slice, call->object);
		uint16_t port = port_in(call, "addr")		  ?:
					port_in(call, "src_addr") ?:
					id			  ? id->port :
								    0;

		return port && node->port == port;
	}
	return event__is(call, "attach_mcast") && node->attached;
}

static void mark_objects(const struct slice *slice, const struct event *event, bool traffic)
{
	mark(node_of(slice, event->object), DEPTH_HISTORY, traffic);
	for (size_t i = 0; i < event->use_count; i++)
		mark(node_of(slice, event->uses[i].object), DEPTH_HISTORY, traffic);
	if (event->verb) {
		mark(named_qp(slice, event, "dest_qp_num"), DEPTH_CREATION, false);
		mark(named_qp(slice, event, "qp_num"), DEPTH_HISTORY, false);
	}
}

static void mark_failure(struct slice *slice)
{
	const struct event *failure = slice->failure;
	const struct notification *completion = event__notification(failure);
	bool crowded = failure->verb && is_crowded_out(slice, failure);
	GHashTableIter iter;
	void *value;

	mark_objects(slice, failure, failure->kind == EVENT_COMPLETION);
	if (slice->last_call && slice->last_call->seq == failure->seq)
		mark_objects(slice, slice->last_call, false);
	if (failure->kind != EVENT_ASYNC && failure->kind != EVENT_OTHER)
		event__clear(&slice->last_injected);
	if (slice->last_injected)
		mark_objects(slice, slice->last_injected, false);
	g_hash_table_iter_init(&iter, slice->nodes);
	while (g_hash_table_iter_next(&iter, NULL, &value)) {
		struct node *node = value;

		if (node->object->destroyed_seq)
			continue;
		if ((completion && has_key(node, &completion->request)) ||
		    obstructs(slice, node, failure))
			mark(node, DEPTH_HISTORY, false);
		/* Locked memory is counted for each process. */
		else if (crowded && is_same_kind(node, failure) &&
			 (node->object->kind != OBJECT_MR || node->pid == failure->pid))
			mark(node, DEPTH_CREATION, false);
	}
}

static bool is_wanted(const struct event *event, uint64_t seq)
{
	return seq ? event->seq == seq : event__is_failure(event) && event->kind != EVENT_LOST;
}

/* A call that succeeded is the answer only if no error event or finding shares its seq. */
static int read_to_failure(struct slice *slice, const char *recording, uint64_t seq)
{
	decoder_autoptr *decoder = NULL;
	int status = decoder__open(&decoder, recording);

	while (status >= 0 && !(slice->failure && slice->failure->failed)) {
		event_autoptr *event = NULL;

		status = decoder__next(decoder, &event);
		if (status <= 0 || (slice->failure && event->seq != seq))
			break;
		if (is_wanted(event, seq) && (!slice->failure || event->failed))
			replace(&slice->failure, event);
		if (event->kind == EVENT_CALL)
			follow(slice, event);
	}
	if (status < 0 || slice->failure)
		return MIN(status, 0);
	if (seq)
		return fail(-ENOENT,
			    "%s has no call %" G_GUINT64_FORMAT " (see 'verbtrace report')",
			    recording, seq);
	return fail(-ENOENT, "%s holds no failure (name a call with --call)", recording);
}

int slice__find(struct slice **result, const char *recording, uint64_t seq)
{
	struct slice *slice = g_new0(struct slice, 1);
	int err;

	slice->nodes = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, free_node);
	slice->queue_pairs = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
	slice->listeners = g_hash_table_new(NULL, NULL);
	slice->connecting = g_ptr_array_new();
	err = read_to_failure(slice, recording, seq);
	if (err) {
		slice__free(slice);
		return err;
	}
	mark_failure(slice);
	*result = slice;
	return 0;
}

void slice__free(struct slice *slice)
{
	if (!slice)
		return;
	g_hash_table_unref(slice->nodes);
	g_hash_table_unref(slice->queue_pairs);
	g_hash_table_unref(slice->listeners);
	g_ptr_array_unref(slice->connecting);
	event__unref(slice->failure);
	event__unref(slice->last_call);
	event__unref(slice->last_injected);
	event__unref(slice->limits);
	g_free(slice);
}

const struct event *slice__failure(const struct slice *slice)
{
	return slice->failure;
}

bool slice__keeps(const struct slice *slice, const struct event *call)
{
	const struct node *node = node_of(slice, call->object);

	if (slice->last_injected && call->seq == slice->last_injected->seq)
		return true;
	if (!node || !call->verb || call->failed)
		return false;
	/* The port that the kernel chose for a listener is in the answer to rdma_query. */
	if (call->verb->flags & VERB_QUERY)
		return node->depth && node->listens && event__is(call, "rdma_query");
	return node->depth == DEPTH_HISTORY ||
	       (node->depth == DEPTH_CREATION && call->object->created_seq == call->seq);
}
