/* Makes and frees hosts, objects and events, and reads a call's fields. */
#include "recording/decode/event.h"

#include <errno.h>
#include <string.h>

#include "drivers/driver.h"
#include "util/json.h"

static const char *const kind_names[EVENT_OTHER] = {
	[EVENT_CALL] = "call",	       [EVENT_COMPLETION] = "completion", [EVENT_CM] = "cm_event",
	[EVENT_ASYNC] = "async_event", [EVENT_FINDING] = "finding",	  [EVENT_LOST] = "lost",
};

struct host *host__new(const char *path)
{
	struct host *host = g_rc_box_new0(struct host);

	host->name = g_intern_static_string("unknown");
	host->path = g_strdup(path);
	host->boot_id = g_intern_static_string("");
	host->facts = json_object();
	host->network = network__new(NULL);
	return host;
}

static void host_clear(gpointer data)
{
	struct host *host = data;

	g_free(host->path);
	json_decref(host->facts);
	network__free(host->network);
	for_each_item(snapshot, host->snapshots) {
		json_decref(snapshot->facts);
		network__free(snapshot->network);
	}
	g_free(host->snapshots.items);
}

void host__update(struct host *host, json_t *facts, uint64_t time_ns)
{
	size_t count = host->snapshots.count;

	json_object_update(host->facts, facts);
	network__update(host->network, facts);
	host->name = g_intern_string(json__text(host->facts, "hostname", host->name));
	host->boot_id = g_intern_string(json__text(host->facts, "kernel.boot_id", ""));
	host->start_realtime_ns = json__number(host->facts, "start_realtime_ns", 0);
	if (count == HOST_MAX_SNAPSHOTS)
		return;
	host->snapshots.items = g_renew(struct snapshot, host->snapshots.items, count + 1);
	host->snapshots.items[host->snapshots.count++] =
		(struct snapshot){ time_ns, json_copy(host->facts) };
}

const struct network *snapshot__network(const struct snapshot *snapshot)
{
	if (!snapshot->network)
		((struct snapshot *)snapshot)->network = network__new(snapshot->facts);
	return snapshot->network;
}

void host__unref(struct host *host)
{
	if (host)
		g_rc_box_release_full(host, host_clear);
}

const struct device *host__device(const struct host *host, const char *name)
{
	return network__device(host->network, name);
}

uint64_t host__page_size(const struct host *host)
{
	int64_t size = json__number(host->facts, "kernel.page_size", 0);

	return size == 16 << 10 || size == 64 << 10 ? size : 4 << 10;
}

bool host__is_iwarp(const struct host *host, const char *name)
{
	const struct device *device = host__device(host, name);

	return device && device->transport == TRANSPORT_IWARP;
}

/* Past the last snapshot, the latest facts stand in. */
const struct network *event__host_network(const struct event *event)
{
	const struct host *host = event->host;
	size_t count = event->snapshots_before;

	return count && count < host->snapshots.count ?
		       snapshot__network(&host->snapshots.items[count - 1]) :
		       host->network;
}

/* Few of the failures that carry the note are ever asked about, so it is read on first use. */
const struct network *network__at(const struct event *event)
{
	const json_t *noted = json__at(event->notes, "network");

	if (noted && !event->network)
		((struct event *)event)->network = network__new(noted);
	return noted ? event->network : event->host->network;
}

struct object *object__ref(struct object *object)
{
	return object ? g_rc_box_acquire(object) : NULL;
}

static void object_clear(gpointer data)
{
	struct object *object = data;

	g_ptr_array_unref(object->history);
	json_decref(object->failed_request);
	object__unref(object->parent);
}

void object__unref(struct object *object)
{
	if (object)
		g_rc_box_release_full(object, object_clear);
}

/* The parts and their bytes follow the event in one allocation. */
static struct event *allocate(const struct raw_call *call)
{
	size_t size = sizeof(struct event) + call->part_count * sizeof(struct raw_part);
	struct raw_part *parts;
	struct event *event;
	uint8_t *bytes;

	for (size_t i = 0; i < call->part_count; i++)
		size += call->parts[i].kept;
	event = g_rc_box_alloc(size);
	parts = (struct raw_part *)(event + 1);
	bytes = (uint8_t *)(parts + call->part_count);
	*event = (struct event){
		.call = *call, .process = &unknown_process, .pid = call->pid, .tid = call->tid
	};
	event->call.parts = parts;
	for (size_t i = 0; i < call->part_count; i++) {
		parts[i] = call->parts[i];
		parts[i].data = bytes;
		if (parts[i].kept)
			bytes = mempcpy(bytes, call->parts[i].data, parts[i].kept);
	}
	return event;
}

/* Any thread may do a consumer's work, and none of a process's facts bear on it. */
static void describe_consumer(struct event *event)
{
	json_auto_t *thread = json_pack("{sI sO*}", "pid", (json_int_t)event->pid, "comm",
					json__at(event->notes, "comm"));

	event->consumer = g_intern_string(json__text(event->notes, "consumer", "?"));
	event->background = json__flag(event->notes, "background") && !event__is_injected(event);
	event->consequence = json__flag(event->notes, "consequence");
	event->process = process__read(thread);
}

static void describe_call(struct event *event)
{
	if (event->call.route == ROUTE_KERNEL)
		describe_consumer(event);
	event->asked = json_object_get(event->notes, "args");
	if (event->call.route == ROUTE_LIBRARY)
		event->verb = verb__named(json__text(event->notes, "verb", ""));
	else
		event->verb = call__identify(&event->call, &event->form);
	event->failed = event->call.err != 0;
	if (event->verb && event->verb->mask_field)
		event->mask = (uint32_t)event__arg_number(event, event->verb->mask_field, 0);
}

static void describe_other(struct event *event)
{
	/* No stored event may pass for a call. */
	event->kind = json__enum(event->notes, "kind", kind_names, EVENT_OTHER) ?: EVENT_OTHER;
	event->pid = (uint32_t)json__number(event->notes, "pid", 0);
	event->tid = (uint32_t)json__number(event->notes, "tid", 0);
	event->failed = event->kind == EVENT_FINDING || event->kind == EVENT_LOST ||
			json__flag(event->notes, "failed");
	event->consequence = json__flag(event->notes, "consequence");
	if (event->kind == EVENT_LOST)
		event->lost = (uint64_t)json__number(event->notes, "count", 0);
}

struct event *event__new(struct host *host, const struct record *record)
{
	bool is_call = record->type == RECORD_CALL;
	struct event *event = allocate(is_call ? &record->call : &(struct raw_call){ 0 });

	event->host = g_rc_box_acquire(host);
	event->seq = record->seq;
	event->time_ns = record->time_ns;
	event->notes = json_incref(record->json);
	if (event->notes)
		event->device = g_intern_string(json__text(event->notes, "device", NULL));
	if (is_call)
		describe_call(event);
	else
		describe_other(event);
	return event;
}

struct event *event__derive(const struct event *near, enum event_kind kind, json_t *notes)
{
	struct event *event = allocate(&(struct raw_call){ 0 });

	event->kind = kind;
	event->host = g_rc_box_acquire(near->host);
	event->seq = near->seq;
	event->time_ns = near->time_ns + near->call.duration_ns;
	event->pid = near->pid;
	event->tid = near->tid;
	event->device = near->device;
	event->consumer = near->consumer;
	event->background = near->background;
	event->mark = near->mark;
	event->process = process__ref(near->process);
	event->notes = notes;
	event->failed = kind == EVENT_FINDING;
	return event;
}

void event__copy_labels(struct event *derived, const struct event *call)
{
	static const char *const labels[] = { "injected", "backend", "rule" };

	for (size_t i = 0; i < G_N_ELEMENTS(labels); i++)
		json__put(derived->notes, labels[i], json_incref(json__at(call->notes, labels[i])));
}

struct event *event__ref(struct event *event)
{
	return g_rc_box_acquire(event);
}

static void event_clear(gpointer data)
{
	struct event *event = data;

	for (size_t i = 0; i < event->use_count; i++)
		object__unref(event->uses[i].object);
	if (event->history)
		g_ptr_array_unref(event->history);
	object__unref(event->object);
	g_clear_pointer(&event->shortfalls, g_array_unref);
	notification__free(event->notification);
	json_decref(event->notes);
	network__free(event->network);
	if (event->diagnosis)
		diagnosis__clear(event->diagnosis);
	g_free(event->diagnosis);
	process__unref(event->process);
	host__unref(event->host);
}

void event__unref(struct event *event)
{
	if (event)
		g_rc_box_release_full(event, event_clear);
}

void event__clear(struct event **event)
{
	event__unref(g_steal_pointer(event));
}

GPtrArray *events__new(void)
{
	return g_ptr_array_new_with_free_func((GDestroyNotify)event__unref);
}

struct diagnosis *event__diagnosis(const struct event *event)
{
	if (!event->diagnosis) {
		((struct event *)event)->diagnosis = g_new0(struct diagnosis, 1);
		diagnosis__read(event->diagnosis, event->notes);
	}
	return event->diagnosis;
}

static int constant_value(const char *name)
{
	static const struct constant_set *const sets[] = { &wc_statuses,       &wr_opcodes,
							   &send_flags,	       &access_flags,
							   &async_event_types, &cm_event_types };

	for (size_t i = 0; i < G_N_ELEMENTS(sets); i++) {
		if (!g_str_has_prefix(name, sets[i]->prefix))
			continue;
		for (const struct constant *known = sets[i]->constants; known->name; known++)
			if (!strcmp(known->name, name))
				return (int)known->value;
	}
	return UNSET;
}

const struct notification *event__notification(const struct event *event)
{
	if (!event || event->kind == EVENT_CALL)
		return NULL;
	if (!event->notification)
		((struct event *)event)->notification =
			notification__read(event->notes, constant_value);
	return event->notification;
}

bool event__is_failure(const struct event *event)
{
	return event->failed && !event->harmless;
}

bool event__is(const struct event *event, const char *verb)
{
	return event->verb && *event->verb->name == *verb && !strcmp(event->verb->name, verb);
}

bool event__is_mark(const struct event *event)
{
	return event->kind == EVENT_OTHER && json__is_text(event->notes, "kind", "mark");
}

bool event__is_injected(const struct event *event)
{
	return event->notes && json__flag(event->notes, "injected");
}

const char *event__rule(const struct event *event)
{
	return json__text(event->notes, "rule", NULL);
}

const char *event__outcome(const struct event *event)
{
	const json_t *notes = event->notes;

	if (event->kind == EVENT_CALL)
		return g_intern_static_string(event->call.err ? errno__name(event->call.err) :
								"success");
	return g_intern_string(
		json__text(notes, "event",
			   json__text(notes, "status", json__text(notes, "finding", "found"))));
}

const char *event__text(const struct event *event)
{
	return json__text(event->notes, "text", NULL);
}

const char *event__kind_name(const struct event *event)
{
	if (event->kind < EVENT_OTHER)
		return kind_names[event->kind];
	/* No stored event may pass for a call, which readers expect to have a call's keys. */
	return json__is_text(event->notes, "kind", "call") ?
		       "unknown" :
		       json__text(event->notes, "kind", "unknown");
}

const char *event__verb(const struct event *event)
{
	return event->verb ? event->verb->name : json__text(event->notes, "verb", "unknown");
}

bool event__arg(const struct event *event, const struct field *field, struct value *value)
{
	return field && (!field->needs || event->mask & field->needs) &&
	       ((event->asked &&
		 value__from_json(field, json__at(event->asked, field->name), value)) ||
		wire__read(&event->call, event->form, DIRECTION_IN, field, value));
}

uint64_t event__sent(const struct event *event, const struct field *field)
{
	struct value value = { 0 };

	if (!wire__read(&event->call, event->form, DIRECTION_IN, field, &value))
		event__arg(event, field, &value);
	return value.number;
}

bool event__reply(const struct event *event, const struct field *field, struct value *value)
{
	return field && !event->call.err &&
	       wire__read(&event->call, event->form, DIRECTION_OUT, field, value);
}

bool event__arg_named(const struct event *event, const char *name, struct value *value)
{
	return event->verb && event__arg(event, fields__named(event->verb->args, name), value);
}

bool event__reply_named(const struct event *event, const char *name, struct value *value)
{
	return event->verb && event__reply(event, fields__named(event->verb->reply, name), value);
}

uint64_t event__arg_number(const struct event *event, const char *name, uint64_t absent)
{
	struct value value;

	return event__arg_named(event, name, &value) ? value.number : absent;
}

uint64_t event__reply_number(const struct event *event, const char *name, uint64_t absent)
{
	struct value value;

	return event__reply_named(event, name, &value) ? value.number : absent;
}

uint64_t event__recall(const struct event *event, const char *name, uint64_t absent)
{
	for_each_pointer(const struct event, earlier, event->history)
		if (earlier->object == event->object)
			absent = event__arg_number(earlier, name, absent);
	return absent;
}

const struct event *call__creation(const struct event *call)
{
	const struct object *object = call->object ?: call->use_count ? call->uses[0].object : NULL;

	for_each_pointer(const struct event, earlier, call->history)
		if (object && earlier->seq == object->created_seq && earlier->object == object)
			return earlier;
	return NULL;
}

bool call__may_have_window(const struct event *call, const struct event *alloc)
{
	const struct event *region = call__creation(call);

	return region && (call->call.err == EINVAL || call->call.err == EBUSY) &&
	       event__is(alloc, "alloc_mw") &&
	       event__arg_number(region, "access", 0) & IBV_ACCESS_MW_BIND &&
	       event__arg_object(region, "pd") == event__arg_object(alloc, "pd");
}

struct object *event__object_in(const struct event *event, const struct field *field)
{
	for (size_t i = 0; i < event->use_count; i++)
		if (event->uses[i].field == field)
			return event->uses[i].object;
	return field->object && event->verb && field == event->verb->reply ? event->object : NULL;
}

struct object *event__arg_object(const struct event *event, const char *name)
{
	for (size_t i = 0; i < event->use_count; i++)
		if (!strcmp(event->uses[i].field->name, name))
			return event->uses[i].object;
	return NULL;
}
