/* Finds calls that succeed but grant less than was asked. */
#include "recording/decode/grant.h"

#include <infiniband/verbs.h>
#include <string.h>

#include "drivers/driver.h"
#include "util/json.h"

enum queue {
	QUEUE_ONLY,
	QUEUE_SEND,
	QUEUE_RECEIVE,
};

static const struct capacity {
	const char *name; /* the last part of a field's name */
	enum queue queue;
} capacities[] = {
	{ "max_send_wr", QUEUE_SEND },	   { "max_send_sge", QUEUE_SEND },
	{ "max_inline_data", QUEUE_SEND }, { "max_recv_wr", QUEUE_RECEIVE },
	{ "max_recv_sge", QUEUE_RECEIVE }, { "cqe", QUEUE_ONLY },
	{ "max_wr", QUEUE_ONLY },	   { "max_sge", QUEUE_ONLY },
};

static const struct field *field_ending_in(const struct field *list, const char *name)
{
	for_each_field(field, list)
		if (!strcmp(field__last_name(field), name))
			return field;
	return NULL;
}

/* Where a verb asks for each capacity, and where it grants it. */
struct places {
	const struct field *asked[G_N_ELEMENTS(capacities)];
	const struct field *granted[G_N_ELEMENTS(capacities)];
};

static const struct places *places_in(struct quick_table *known, const struct verb *verb)
{
	struct places *places = quick_table__get(known, (uintptr_t)verb);

	if (places)
		return places;
	places = g_new(struct places, 1);
	for (size_t i = 0; i < G_N_ELEMENTS(capacities); i++) {
		places->asked[i] = field_ending_in(verb->args, capacities[i].name);
		places->granted[i] = field_ending_in(verb->reply, capacities[i].name);
	}
	quick_table__put(known, (uintptr_t)verb, places);
	return places;
}

/* Whether the object has this queue, and @answer describes it. */
static bool describes(const struct event *request, const struct event *answer, enum queue queue)
{
	uint64_t type = event__arg_number(request, "qp_type", IBV_QPT_RC);

	if (queue == QUEUE_ONLY)
		/* An XRC or tag-matching SRQ has limits of its own. */
		return event__arg_number(request, "srq_type", IBV_SRQT_BASIC) == IBV_SRQT_BASIC;
	if (type == IBV_QPT_XRC_RECV || type == IBV_QPT_DRIVER)
		return false;
	if (queue == QUEUE_RECEIVE) {
		if (type == IBV_QPT_XRC_SEND || event__arg_object(request, "srq") ||
		    event__arg_object(request, "rwq_ind_tbl"))
			return false;
		if (!event__arg_number(request, "cap.max_recv_wr", 0))
			return false;
	}
	if (request == answer)
		return true;
	/* Where the provider sizes a queue, as mlx4's and mlx5's do, the kernel answers zeroes. */
	return event__reply_number(answer,
				   queue == QUEUE_SEND ? "cap.max_send_wr" : "cap.max_recv_wr", 0);
}

/* The shortfalls: what @answer gives less of than @request asked, or NULL. */
static GArray *compare(struct quick_table *known, const struct event *request,
		       const struct event *answer)
{
	const struct places *last = places_in(known, answer->verb);
	const struct places *first = request == answer ? last : places_in(known, request->verb);
	GArray *shortfalls = NULL;

	for (size_t i = 0; i < G_N_ELEMENTS(capacities); i++) {
		struct value asked, granted, granted_before;

		if (!last->granted[i] || !event__arg(request, first->asked[i], &asked) ||
		    !asked.number || asked.number > INT32_MAX ||
		    !event__reply(answer, last->granted[i], &granted) ||
		    granted.number >= asked.number ||
		    !describes(request, answer, capacities[i].queue) ||
		    driver__overwrites(driver__of(host__device(answer->host, answer->device)),
				       answer->verb, last->granted[i]))
			continue;
		if (request != answer &&
		    event__reply(request, first->granted[i], &granted_before) &&
		    granted_before.number == granted.number)
			continue;
		if (!shortfalls)
			shortfalls = g_array_new(FALSE, FALSE, sizeof(struct shortfall));
		g_array_append_vals(shortfalls,
				    &(struct shortfall){ first->asked[i], last->granted[i],
							 asked.number, granted.number },
				    1);
	}
	return shortfalls;
}

static bool resizes(const struct event *call)
{
	return event__arg_number(call, "attr_mask", 0) &
	       (call->object->kind == OBJECT_QP ? IBV_QP_CAP : IBV_SRQ_MAX_WR);
}

/* The call that asked for the sizes that @call reports, or NULL if that is not known. */
static const struct event *find_request(const struct event *call)
{
	const GPtrArray *history = call->object ? call->object->history : NULL;
	const struct event *creation;

	if (!(call->verb->flags & VERB_QUERY))
		return call;
	if (!history || !history->len)
		return NULL;
	for (guint i = 1; i < history->len; i++)
		if (resizes(history->pdata[i]))
			return NULL;
	creation = history->pdata[0];
	return creation->verb && verb__creates(creation->verb) ? creation : NULL;
}

static json_t *describe(const struct event *request, const struct event *call,
			const GArray *shortfalls)
{
	g_autoptr(GString) text = g_string_new(NULL);
	json_t *list = json_array();

	g_string_printf(text, "%s succeeded but granted less than %s asked:", event__verb(call),
			request == call ? "was" : event__verb(request));
	for_each_element(struct shortfall, each, shortfalls) {
		g_string_append_printf(text,
				       "%s %s is %" G_GUINT64_FORMAT ", not %" G_GUINT64_FORMAT,
				       json_array_size(list) ? "," : "", each->asked_in->name,
				       each->granted, each->asked);
		json_array_append_new(list, json_pack("{ss sI sI}", "field", each->asked_in->name,
						      "asked", (json_int_t)each->asked, "granted",
						      (json_int_t)each->granted));
	}
	return json_pack("{ss ss ss so ss}", "kind", "finding", "finding", "short_grant", "verb",
			 event__verb(call), "shortfalls", list, "text", text->str);
}

static void add_cause(const struct event *finding, bool injected)
{
	struct cause *cause = &event__diagnosis(finding)->cause;

	cause__set(cause, "short_grant", "%s. %s", json__text(finding->notes, "text", ""),
		   injected ? "The reply was changed by an injected fault" :
			      "The driver lowered it and gave no error");
	cause__advise(cause, "use the size that was granted, not the one that was asked");
	cause->certainty = CERTAINTY_OBSERVED;
}

struct event *grant__from_call(struct quick_table *known, const struct event *call)
{
	enum object_kind kind = call->object ? call->object->kind : OBJECT_NONE;
	const struct event *request;
	struct event *finding;
	GArray *shortfalls;

	if (!call->verb || call->call.err ||
	    (kind != OBJECT_QP && kind != OBJECT_CQ && kind != OBJECT_SRQ && kind != OBJECT_WQ))
		return NULL;
	request = call->verb->reply ? find_request(call) : NULL;
	shortfalls = request ? compare(known, request, call) : NULL;
	if (!shortfalls)
		return NULL;
	finding = event__derive(call, EVENT_FINDING, describe(request, call, shortfalls));
	finding->shortfalls = shortfalls;
	finding->object = object__ref(call->object);
	event__copy_labels(finding, call);
	add_cause(finding, event__is_injected(call));
	return finding;
}
