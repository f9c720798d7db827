/* Streams the events of one recording in one pass, with a bounded look-ahead for retries. */
#include "recording/decode/decoder.h"

#include <errno.h>

#include "recording/decode/cm_event.h"
#include "recording/decode/grant.h"
#include "recording/decode/harmless_filter.h"
#include "recording/decode/objects.h"
#include "recording/trace/reader.h"
#include "util/json.h"
#include "util/quick_table.h"

/* How far a failure's retry may lie ahead, among the records of all threads. A power of two. */
#define WINDOW 4096

/* How many sections may start between an event and the moment when it is stored. */
#define RECENT_MARKS 256

/* A record that has been read, and not yet applied. */
struct pending {
	enum record_type type;
	uint64_t time_ns;
	json_t *facts;
	struct event *event;
};

struct decoder {
	struct record_source *source;
	int read_status; /* of the source's last next() */
	struct pending window[WINDOW];
	size_t head, tail;
	size_t peeked; /* where the last look ahead stopped */
	uint64_t held_after; /* see decoder__hold_failures() */
	GQueue derived; /* events that follow the last call */
	struct host *host;
	struct quick_table processes; /* pid -> struct process */
	const struct process *exited[16]; /* the latest: their files are closed afterwards */
	size_t exit_count;
	struct objects *objects;
	struct harmless_filter *filter;
	GHashTable *cm_events;
	struct quick_table grants;
	struct mark {
		uint64_t time_ns;
		const char *name;
	} marks[RECENT_MARKS];
	size_t mark_count;
};

struct decoder *decoder__new(struct record_source *source)
{
	struct decoder *self = g_new0(struct decoder, 1);

	self->source = source;
	self->read_status = 1;
	self->held_after = UINT64_MAX;
	self->host = host__new(source->name);
	self->processes = quick_table__make((GDestroyNotify)process__unref);
	self->objects = objects__new();
	self->filter = harmless_filter__new();
	self->cm_events = cm_events__new();
	self->grants = quick_table__make(g_free);
	return self;
}

int decoder__open(struct decoder **decoder, const char *path)
{
	struct trace_reader *reader;
	int err = trace_reader__open(&reader, path);

	if (!err)
		*decoder = decoder__new(trace_reader__as_source(reader));
	return err;
}

void decoder__close(struct decoder *decoder)
{
	if (!decoder)
		return;
	for (size_t i = decoder->head; i != decoder->tail; i++) {
		json_decref(decoder->window[i % WINDOW].facts);
		event__unref(decoder->window[i % WINDOW].event);
	}
	g_queue_clear_full(&decoder->derived, (GDestroyNotify)event__unref);
	quick_table__free(&decoder->grants);
	g_hash_table_unref(decoder->cm_events);
	harmless_filter__free(decoder->filter);
	objects__free(decoder->objects);
	quick_table__free(&decoder->processes);
	for (size_t i = 0; i < G_N_ELEMENTS(decoder->exited); i++)
		process__unref(decoder->exited[i]);
	host__unref(decoder->host);
	decoder->source->close(decoder->source);
	g_free(decoder);
}

void decoder__clear(struct decoder **decoder)
{
	decoder__close(g_steal_pointer(decoder));
}

static struct event *new_unfinished(struct host *host, struct record record)
{
	struct event *event;

	record.type = RECORD_CALL;
	event = event__new(host, &record);
	event->kind = EVENT_OTHER;
	return event;
}

static bool read_ahead(struct decoder *decoder)
{
	struct pending *pending = &decoder->window[decoder->tail % WINDOW];
	bool may_read = decoder->read_status > 0 || decoder->read_status == -EAGAIN;
	struct record record;

	if (!may_read || decoder->tail - decoder->head == WINDOW)
		return false;
	decoder->read_status = decoder->source->next(decoder->source, &record);
	if (decoder->read_status <= 0)
		return false;
	*pending = (struct pending){ record.type, record.time_ns };
	if (record.type == RECORD_CALL || record.type == RECORD_EVENT)
		pending->event = event__new(decoder->host, &record);
	else if (record.type == RECORD_UNFINISHED)
		pending->event = new_unfinished(decoder->host, record);
	else
		pending->facts = json_incref(record.json);
	decoder->tail++;
	return true;
}

/* The filter asks for indexes in rising order, so each look goes on where the last one stopped. */
static const struct event *peek(void *context, const struct event *call, unsigned index)
{
	struct decoder *decoder = context;

	if (!index)
		decoder->peeked = decoder->head;
	while (decoder->peeked != decoder->tail || read_ahead(decoder)) {
		const struct event *event = decoder->window[decoder->peeked++ % WINDOW].event;

		if (event && event->kind == EVENT_CALL && event->tid == call->tid)
			return event;
	}
	return NULL;
}

/* Events keep the facts that they saw, so an update makes a new object. */
static void update_process(struct decoder *decoder, json_t *update)
{
	uint32_t pid = (uint32_t)json__number(update, "pid", 0);
	const struct process *known = quick_table__get(&decoder->processes, pid);
	json_auto_t *facts = NULL;

	if (json__flag(update, "exited")) {
		const struct process **last =
			&decoder->exited[decoder->exit_count++ % G_N_ELEMENTS(decoder->exited)];

		process__unref(*last);
		*last = process__ref(known);
		quick_table__remove(&decoder->processes, pid);
		harmless_filter__forget_process(decoder->filter, pid);
		return;
	}
	facts = known ? json_copy(known->json) : json_object();
	json_object_update(facts, update);
	quick_table__put(&decoder->processes, pid, (void *)process__read(facts));
}

static const struct process *find_process(struct decoder *decoder, const struct event *event)
{
	const struct process *process = quick_table__get(&decoder->processes, event->pid);

	for (size_t i = 0;
	     !process && event->call.route == ROUTE_CLOSE && i < G_N_ELEMENTS(decoder->exited); i++)
		if (decoder->exited[i] && decoder->exited[i]->pid == event->pid)
			process = decoder->exited[i];
	return process;
}

static void apply_facts(struct decoder *decoder, const struct pending *pending)
{
	json_t *facts = pending->facts;

	if (pending->type == RECORD_HOST)
		host__update(decoder->host, facts, pending->time_ns);
	else if (pending->type == RECORD_PROCESS)
		update_process(decoder, facts);
	else if (pending->type == RECORD_FILE)
		objects__name_file(decoder->objects, (uint32_t)json__number(facts, "file", 0),
				   json__text(facts, "device", NULL));
	else if (pending->type == RECORD_UNSEEN)
		objects__lose_sight(decoder->objects, (uint32_t)json__number(facts, "file", 0),
				    json__number(facts, "object_kind", 0));
}

static void derive(struct decoder *decoder, struct event *event)
{
	if (!event)
		return;
	if (event->failed)
		objects__keep_history(event);
	g_queue_push_tail(&decoder->derived, event);
}

/* An answer that a fault changed says nothing of the device. */
static void note_limits(const struct event *call)
{
	struct device *device = (struct device *)host__device(call->host, call->device);
	struct value value;

	if (!device || event__is_injected(call) || !event__reply_number(call, "phys_port_cnt", 0))
		return;
	if (!device->limits)
		device->limits = g_new0(struct ibv_device_attr, 1);
	for_each_field(field, call->verb->reply)
		if (field->member.size && event__reply(call, field, &value))
			value__store(field, value, device->limits);
}

/* A call is stored as it ends, but an event that is polled for may come after later marks. */
static const char *find_mark(struct decoder *decoder, const struct event *event)
{
	if (event__is_mark(event))
		decoder->marks[decoder->mark_count++ % RECENT_MARKS] =
			(struct mark){ event->time_ns,
				       g_intern_string(json__text(event->notes, "mark", NULL)) };
	for (size_t back = 1; back <= MIN(decoder->mark_count, RECENT_MARKS); back++) {
		const struct mark *mark =
			&decoder->marks[(decoder->mark_count - back) % RECENT_MARKS];

		if (mark->time_ns <= event->time_ns + event->call.duration_ns)
			return mark->name;
	}
	return NULL;
}

static void complete(struct decoder *decoder, struct event *event)
{
	event->mark = find_mark(decoder, event);
	event->snapshots_before = decoder->host->snapshots.count;
	if (!event->consumer)
		event->process = process__ref(find_process(decoder, event));
	objects__follow(decoder->objects, event);
	if (event->kind != EVENT_CALL)
		return;
	if (event__is(event, "query_device"))
		note_limits(event);
	harmless_filter__call(decoder->filter, event, &(struct lookahead){ peek, decoder });
	derive(decoder, cm_event__from_call(decoder->cm_events, event));
	derive(decoder, grant__from_call(&decoder->grants, event));
}

void decoder__hold_failures(struct decoder *decoder, uint64_t time_ns)
{
	decoder->held_after = time_ns;
}

static bool depends_on_later(const struct event *event)
{
	if (event->kind == EVENT_CALL)
		return event->call.err && !call__is_expected_failure(event);
	return json__is_text(event->notes, "kind", "qp_error");
}

static bool is_held(struct decoder *decoder, const struct event *event)
{
	if (!event || event->time_ns + event->call.duration_ns <= decoder->held_after ||
	    !depends_on_later(event))
		return false;
	while (read_ahead(decoder))
		continue;
	return decoder->read_status == -EAGAIN && decoder->tail - decoder->head < WINDOW;
}

int decoder__next(struct decoder *decoder, struct event **event)
{
	*event = g_queue_pop_head(&decoder->derived);
	while (!*event) {
		struct pending pending;

		if (decoder->head == decoder->tail && !read_ahead(decoder))
			return decoder->read_status;
		if (is_held(decoder, decoder->window[decoder->head % WINDOW].event))
			return -EAGAIN;
		pending = decoder->window[decoder->head++ % WINDOW];
		*event = pending.event;
		if (*event)
			complete(decoder, *event);
		else
			apply_facts(decoder, &pending);
		json_decref(pending.facts);
	}
	return 1;
}

const struct event *decoder__next_ahead(const struct decoder *decoder, size_t *place)
{
	const struct event *event = NULL;

	while (!event && *place < decoder->tail - decoder->head)
		event = decoder->window[(decoder->head + (*place)++) % WINDOW].event;
	return event;
}

struct host *decoder__host(const struct decoder *decoder)
{
	return decoder->host;
}

GPtrArray *decoder__live_objects(const struct decoder *decoder)
{
	return objects__live(decoder->objects);
}
