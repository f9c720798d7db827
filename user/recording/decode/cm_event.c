/* Derives the events that a program got from rdma_get_cm_event(). */
#include "recording/decode/cm_event.h"

#include <string.h>

#include "util/json.h"
#include "verbs/abi.h"

/* An event from the kernel on which librdmacm makes further calls before it returns. */
struct awaited {
	enum rdma_cm_event_type type;
	struct object *id;
	unsigned calls; /* that the thread has made since */
	struct event *failure; /* among them, while connecting a QP */
};

/* The codes of a REJ message, from the InfiniBand specification, volume 1, section 12.6.7.2. */
static const char *const reject_reasons[] = {
	[1] = "the peer has no QP available",
	[2] = "the peer has no end-to-end context available",
	[3] = "the peer has no resources available",
	[4] = "the peer timed out while it waited for an answer",
	[5] = "the peer does not support the request",
	[6] = "the peer does not know the communication id",
	[7] = "the peer does not know the communication instance",
	[8] = "invalid service id: nobody listens on that port",
	[9] = "the peer refuses the transport type",
	[10] = "stale connection: the peer has that QP number connected already",
	[11] = "the reliable datagram channel does not exist",
	[12] = "the peer refuses the GID",
	[13] = "the peer refuses the LID",
	[14] = "the peer refuses the service level",
	[15] = "the peer refuses the traffic class",
	[16] = "the peer refuses the hop limit",
	[17] = "the peer refuses the packet rate",
	[18] = "the peer refuses the alternate GID",
	[19] = "the peer refuses the alternate LID",
	[20] = "the peer refuses the alternate service level",
	[21] = "the peer refuses the alternate traffic class",
	[22] = "the peer refuses the alternate hop limit",
	[23] = "the peer refuses the alternate packet rate",
	[24] = "the peer redirects to another port and connection manager",
	[25] = "the peer redirects to another port",
	[26] = "the peer refuses the path MTU",
	[27] = "the peer has too few responder resources",
	[28] = "consumer reject: the peer's program refused the connection",
	[29] = "the peer refuses the RNR retry count",
	[30] = "duplicate local communication id",
	[31] = "the peer does not support the class version",
	[32] = "the peer refuses the flow label",
	[33] = "the peer refuses the alternate flow label",
	[35] = "the peer does not support a vendor option",
};

/* The statuses of a SIDR_REP, which answers a datagram id: section 12.11.2. */
static const char *const lookup_reasons[] = {
	[1] = "the service is unsupported: nobody listens on that port",
	[2] = "the peer's program refused the request",
	[3] = "the peer has no QP available",
	[4] = "the peer redirects the request",
	[5] = "the peer does not support the class version",
};

static void awaited__free(void *data)
{
	struct awaited *awaited = data;

	object__unref(awaited->id);
	event__unref(awaited->failure);
	g_free(awaited);
}

GHashTable *cm_events__new(void)
{
	return g_hash_table_new_full(NULL, NULL, NULL, awaited__free);
}

static bool is_error(unsigned type)
{
	switch (type) {
	case RDMA_CM_EVENT_ADDR_ERROR:
	case RDMA_CM_EVENT_ROUTE_ERROR:
	case RDMA_CM_EVENT_CONNECT_ERROR:
	case RDMA_CM_EVENT_UNREACHABLE:
	case RDMA_CM_EVENT_REJECTED:
	case RDMA_CM_EVENT_DEVICE_REMOVAL:
	case RDMA_CM_EVENT_MULTICAST_ERROR:
	case RDMA_CM_EVENT_ADDRINFO_ERROR:
		return true;
	default:
		return false;
	}
}

static char *status_in_words(enum rdma_cm_event_type type, int status)
{
	const char *words = NULL;

	if (status < 0 && status >= -MAX_ERRNO)
		return g_strdup_printf("%s: %s", errno__name(-status), g_strerror(-status));
	if (type == RDMA_CM_EVENT_REJECTED && (size_t)status < G_N_ELEMENTS(reject_reasons))
		words = reject_reasons[status];
	if (type == RDMA_CM_EVENT_UNREACHABLE && (size_t)status < G_N_ELEMENTS(lookup_reasons))
		words = lookup_reasons[status];
	return g_strdup(words);
}

/* The event that the program sees when @call has returned. */
static struct event *derive(const struct event *call, struct object *id,
			    enum rdma_cm_event_type type, int status, const char *reason)
{
	const char *name = constant_set__name(&cm_event_types, type);
	g_autoptr(GString) text = g_string_new(NULL);
	json_t *notes = json_pack("{s:s, s:i}", "kind", "cm_event", "status", status);
	struct event *event;

	json__put(notes, "event", name ? json_string(name) : json__format("%u", type));
	json__put(notes, "reason", json__string(reason));
	g_string_append(text, json__text(notes, "event", ""));
	if (id)
		g_string_append_printf(text, " on %s", id->name);
	if (status)
		g_string_append_printf(text, ", status %d", status);
	if (reason)
		g_string_append_printf(text, " (%s)", reason);
	json__put(notes, "text", json__string(text->str));

	event = event__derive(call, EVENT_CM, notes);

	event->object = object__ref(id);
	event->failed = is_error(type);
	return event;
}

/* librdmacm tells of a name that it has resolved itself by sending an event through the kernel. */
static enum rdma_cm_event_type type_seen_by_program(const struct event *call)
{
	uint64_t type = event__reply_number(call, "event", UINT32_MAX);

	return type == RDMA_CM_EVENT_INTERNAL && event__reply_number(call, "param.arg", 0) ==
							 RDMA_CM_EVENT_ADDRINFO_RESOLVED ?
		       RDMA_CM_EVENT_ADDRINFO_RESOLVED :
		       type;
}

static struct event *from_kernel(GHashTable *threads, const struct event *call)
{
	enum rdma_cm_event_type type = type_seen_by_program(call);
	int status = (int)event__reply_number(call, "status", 0);
	g_autofree char *reason = status_in_words(type, status);
	struct event *event = derive(call, call->object, type, status, reason);
	struct awaited *awaited;

	event__copy_labels(event, call);
	json__put(event->notes, "network", json_incref(json__at(call->notes, "network")));
	if (call->consumer)
		json__put(event->notes, "kernel_log",
			  json_incref(json__at(call->notes, "kernel_log")));
	if (event->failed || call->consumer)
		return event;
	awaited = g_new0(struct awaited, 1);
	awaited->type = type;
	awaited->id = object__ref(call->object);
	g_hash_table_insert(threads, GUINT_TO_POINTER(call->tid), awaited);
	return event;
}

static struct event *made_up(const struct awaited *awaited, const struct event *call,
			     enum rdma_cm_event_type type, const struct event *failure)
{
	g_autofree char *reason = NULL;
	struct event *event;

	if (failure)
		reason = g_strdup_printf("librdmacm's follow-up call %s failed with %s",
					 event__verb(failure), errno__name(failure->call.err));
	/* The status is the -1 that the follow-up returned, and not its errno. */
	event = derive(call, awaited->id, type, failure ? -1 : 0, reason);
	json__put(event->notes, "made_by", json_string("librdmacm"));
	json__put(event->notes, "kernel_event",
		  json__string(constant_set__name(&cm_event_types, awaited->type)));
	if (failure) {
		json__put(event->notes, "failed_call", json_integer(failure->seq));
		event__copy_labels(event, failure);
	}
	return event;
}

/* Each follow_*() returns whether librdmacm may still be at work on the event. */
static bool follow_resolution(const struct awaited *awaited, const struct event *call,
			      struct event **result)
{
	/* The first id on a device also makes librdmacm open it. */
	if (!call->verb || !(call->verb->flags & VERB_CM))
		return true;
	if (!g_str_has_prefix(call->verb->name, "rdma_query") || call->object != awaited->id)
		return false;
	if (call->failed)
		*result = made_up(awaited, call,
				  awaited->type == RDMA_CM_EVENT_ADDR_RESOLVED ?
					  RDMA_CM_EVENT_ADDR_ERROR :
					  RDMA_CM_EVENT_ROUTE_ERROR,
				  call);
	return !call->failed;
}

/*
 * For an id with a QP, librdmacm takes the QP from INIT to RTS and accepts. If a step fails, it
 * moves the QP to the error state. A program that connects its own QP gets no such event.
 */
static bool follow_response(struct awaited *awaited, const struct event *call,
			    struct event **result)
{
	uint64_t state = event__arg_number(call, "qp_state", IBV_QPS_UNKNOWN);
	bool modifies = event__is(call, "modify_qp");
	bool prepares = event__is(call, "rdma_init_qp_attr");
	bool accepts = event__is(call, "rdma_accept");

	if (awaited->calls == 1 && !(prepares && state == IBV_QPS_INIT))
		return false;
	if (awaited->failure) {
		if (modifies && state == IBV_QPS_ERR)
			*result = made_up(awaited, call, RDMA_CM_EVENT_CONNECT_ERROR,
					  awaited->failure);
		return false;
	}
	if (event__is_failure(call)) {
		awaited->failure = event__ref((struct event *)call);
		return true;
	}
	if (accepts)
		*result = made_up(awaited, call, RDMA_CM_EVENT_ESTABLISHED, NULL);
	return modifies || prepares || (call->verb && call->verb->flags & VERB_QUERY);
}

static bool follow(struct awaited *awaited, const struct event *call, struct event **result)
{
	awaited->calls++;
	switch (awaited->type) {
	case RDMA_CM_EVENT_ADDR_RESOLVED:
	case RDMA_CM_EVENT_ROUTE_RESOLVED:
		return follow_resolution(awaited, call, result);
	case RDMA_CM_EVENT_CONNECT_RESPONSE:
		return follow_response(awaited, call, result);
	case RDMA_CM_EVENT_MULTICAST_JOIN:
		if (call->failed && event__is(call, "attach_mcast"))
			*result = made_up(awaited, call, RDMA_CM_EVENT_MULTICAST_ERROR, call);
		return false;
	default:
		return false;
	}
}

static gboolean has_lost_its_id(void *thread G_GNUC_UNUSED, void *data, void *unused G_GNUC_UNUSED)
{
	const struct awaited *awaited = data;

	return !awaited->id || awaited->id->destroyed_seq;
}

struct event *cm_event__from_call(GHashTable *threads, const struct event *call)
{
	void *thread = GUINT_TO_POINTER(call->tid);
	struct awaited *awaited =
		g_hash_table_size(threads) ? g_hash_table_lookup(threads, thread) : NULL;
	struct event *result = NULL;

	if (event__is(call, "rdma_get_cm_event")) {
		g_hash_table_remove(threads, thread);
		return call->call.err ? NULL : from_kernel(threads, call);
	}
	if (awaited && !follow(awaited, call, &result))
		g_hash_table_remove(threads, thread);
	/* A thread whose last call took an event would otherwise be kept for ever. */
	if (call->call.route == ROUTE_CLOSE || event__is(call, "rdma_destroy_id"))
		g_hash_table_foreach_remove(threads, has_lost_its_id, NULL);
	return result;
}
