/* Reads the capture's own ring records, and makes the recording's records of them. */
#include <errno.h>
#include <sys/stat.h>

#include "model/ending.h"
#include "recording/capture/capture_private.h"
#include "recording/capture/failure_context.h"
#include "recording/capture/parts.h"
#include "recording/host/host.h"
#include "util/clock.h"
#include "util/intern.h"
#include "util/json.h"
#include "util/process.h"
#include "util/sysfs.h"
#include "wait_records.h"

#define MINOR_BITS 20
/* A storm of failures must not turn into one of netlink dumps. */
#define NETWORK_LIFETIME (100 * NS_PER_MS)

static void store_facts(struct capture *capture, struct thread *thread, uint64_t when)
{
	json_t *facts = thread__new_facts(thread);

	if (facts)
		capture__store_json(capture, RECORD_PROCESS, when, facts);
}

static void take_thread(struct capture *capture, const struct ring_thread *record)
{
	bool executed;
	struct thread *thread = processes__update(capture->processes, record, &executed);

	if (executed)
		unwinder__forget(capture->unwinder, thread->pid);
	store_facts(capture, thread, record->header.time);
}

static void take_exit(struct capture *capture, const struct ring_thread_exit *record)
{
	uint32_t pid = processes__remove(capture->processes, record);

	if (!capture->totals.crash_signal && signal__is_crash(record->signal))
		capture->totals.crash_signal = record->signal;
	if (!pid)
		return;
	unwinder__forget(capture->unwinder, pid);
	capture__store_json(capture, RECORD_PROCESS, record->header.time,
			    json_pack("{sIsb}", "pid", (json_int_t)pid, "exited", true));
}

static void take_end(struct capture *capture, const struct ring_end *record)
{
	if (record->stage == END_DONE)
		mappings__note_exit(capture->mappings, record->pid, record->header.time);
}

/* The name of the RDMA device behind the sysfs @directory of a node, interned, or NULL. */
static const char *device_of_node(const char *directory)
{
	g_autofree char *name = sysfs__read("%s/ibdev", directory);

	return intern(name);
}

static void take_file(struct capture *capture, const struct ring_file *record)
{
	g_autofree char *directory =
		g_strdup_printf("/sys/dev/char/%u:%u", record->device >> MINOR_BITS,
				record->device & ((1 << MINOR_BITS) - 1));
	g_autofree char *node = sysfs__link_name("%s", directory);
	struct device_file *file = g_new0(struct device_file, 1);
	json_t *facts = json_object();

	file->device = device_of_node(directory);
	quick_table__put(&capture->files, record->file, file);
	json__put(facts, "file", json_integer(record->file));
	json__put(facts, "node", json__string(node));
	json__put(facts, "device", json__string(file->device));
	capture__store_json(capture, RECORD_FILE, record->header.time, facts);
}

/* A failed open has a path and no file. */
static void note_refused_device(struct record *record)
{
	const struct raw_part *part = wire__part(&record->call, PART_REQUEST, DIRECTION_IN);
	g_autofree char *path = part ? g_strndup((const char *)part->data, part->kept) : NULL;
	g_autofree char *node = path ? g_path_get_basename(path) : NULL;
	g_autofree char *directory = NULL;

	if (!node)
		return;
	directory = g_build_filename("/sys/class/infiniband_verbs", node, NULL);
	json__put(call__notes(record), "device", json__string(device_of_node(directory)));
}

/* Another namespace can be entered only while the process lives, and ours would mislead. */
static json_t *network_of(const struct capture *capture, const struct thread *thread,
			  int64_t namespace)
{
	g_autofree char *path = NULL;
	struct stat status;

	if (namespace == capture->own_network_namespace)
		return host__network();
	path = thread && thread->visible ? process__path((pid_t)thread->tid, "ns/net") : NULL;
	if (!path || stat(path, &status) || (int64_t)status.st_ino != namespace)
		return NULL;
	return host__network_of((pid_t)thread->tid);
}

static void note_network(struct capture *capture, struct record *record,
			 const struct thread *thread, int64_t namespace, uint64_t ended)
{
	if (!capture->network || namespace != capture->network_namespace ||
	    ended > capture->network_time + NETWORK_LIFETIME) {
		json_decref(capture->network);
		capture->network_time = clock__now();
		capture->network_namespace = namespace;
		capture->network = network_of(capture, thread, namespace);
	}
	/* With no note, a reader takes the host's tables, which the CM never looked in. */
	if (!capture->network && (record->call.route == ROUTE_CM || !thread))
		json__put(call__notes(record), "network", json_object());
	else
		json__put(call__notes(record), "network", json_incref(capture->network));
}

static void hand_over(struct record *record, const char *key, json_t **note)
{
	if (*note)
		json__put(call__notes(record), key, g_steal_pointer(note));
}

static void add_thread(struct capture *capture, struct record *record, struct thread *thread,
		       uint64_t when)
{
	record->call.pid = thread->pid;
	record->call.tid = thread->tid;
	/* What the RDMA cgroup refuses fails with EAGAIN. */
	if (record->call.err == EAGAIN && record->call.route != ROUTE_CM)
		thread__refresh_cgroup(thread);
	store_facts(capture, thread, when);
	hand_over(record, "call_site", &thread->call_site);
	hand_over(record, "memory", &thread->memory);
}

/* Opens are hooked from the start, so one shows that a module was used before it was hooked. */
static void report_blind_spot(struct capture *capture, uint64_t when)
{
	capture__add_event(
		capture, when,
		json_pack(
			"{sssissss}", "kind", "lost", "count", 0, "reason", "unhooked", "text",
			"a device was opened before its new module was hooked, so its first calls may be missing"));
}

/* It has no outcome, so it is no call to report or to replay. It matters only to an oops in it. */
static void take_unfinished(struct capture *capture, struct record *record,
			    const struct ring_call *ring, const struct verb *verb)
{
	json_t *event;

	remarks__note_call(capture->remarks, record, &ring->header);
	event = record->json;
	if (!json__at(event, "kernel_log")) {
		json_decref(event);
		return;
	}
	json_object_update_new(event, json_pack("{ss ss sI sI sI}", "kind", "unfinished_call",
						"verb", verb ? verb->name : "unknown", "pid",
						(json_int_t)record->call.pid, "tid",
						(json_int_t)record->call.tid, "file",
						(json_int_t)ring->file));
	capture__add_event(capture, ring->header.time, event);
}

/* A bit for each instrument that has to see every call of @verb. */
static uint32_t listeners_of(const struct capture *capture, const struct verb *verb)
{
	uint32_t listeners = 0;

	for (size_t i = 0; capture->run->instruments[i]; i++) {
		const struct instrument *it = capture->run->instruments[i];

		if ((it->on_call || it->after_call) && !(it->can_skip && it->can_skip(verb)))
			listeners |= 1u << i;
	}
	return listeners;
}

/* Fills in @record and @call, with @parts if need be. True if it is a repeat. */
static bool unpack(struct capture *capture, const struct ring_call *ring, size_t size,
		   const struct thread *thread, struct record *record, struct wire_call *call,
		   struct raw_part parts[static RAW_MAX_PARTS])
{
	struct repeat *repeat =
		thread ? repeats__match(capture->repeats, ring, size, thread->pid, thread->tid) :
			 NULL;

	if (repeat) {
		*record = repeat->record;
		*call = (struct wire_call){ &record->call, repeat->call.verb, repeat->call.form };
		return true;
	}
	call->verb = parts__unpack(ring, size, &record->call, parts, &call->form);
	repeat = repeats__learn(capture->repeats, ring, size, call);
	if (repeat)
		repeat->listeners = listeners_of(capture, call->verb);
	return false;
}

/* While one thread only repeats itself, nothing about it or its file can have changed. */
static bool continue_streak(struct capture *capture, const struct ring_call *ring, size_t size)
{
	struct repeat *repeat;

	if (ring->header.tid != capture->streak.kernel_tid || ring->file != capture->streak.file)
		return false;
	repeat = repeats__match(capture->repeats, ring, size, capture->streak.pid,
				capture->streak.tid);
	if (!repeat)
		return false;
	repeat->record.time_ns = since_start(capture, ring->header.time);
	if (repeat->listeners)
		capture__store_call_for(capture, &repeat->record, ring->header.tid,
					repeat->listeners);
	else
		capture__store(capture, &repeat->record);
	return true;
}

static void take_call(struct capture *capture, const struct ring_call *ring, size_t size)
{
	struct device_file *file = quick_table__get(&capture->files, ring->file);
	struct thread *thread = processes__find(capture->processes, ring->header.tid);
	struct record record = { .type = RECORD_CALL };
	struct raw_part parts[RAW_MAX_PARTS];
	struct wire_call call = { &record.call };

	if (unpack(capture, ring, size, thread, &record, &call, parts))
		capture->streak = (typeof(capture->streak)){ ring->header.tid, thread->pid,
							     thread->tid, ring->file };
	record.time_ns = capture__time(capture, ring->header.time);
	/* A process's files are closed after its threads have been seen to exit. */
	record.call.pid = record.call.tid = file ? file->pid : 0;
	if (thread)
		add_thread(capture, &record, thread, ring->header.time);
	if (file)
		file->pid = record.call.pid;
	if (ring->err == RING_UNFINISHED) {
		take_unfinished(capture, &record, ring, call.verb);
		return;
	}

	if (record.call.route == ROUTE_CM && call.verb && thread) {
		cm_ids__take_call(capture->cm_ids, &record, &call, thread);
		thread->cm_device = NULL;
	}
	if (record.call.route == ROUTE_OPEN && !file)
		note_refused_device(&record);
	else if (record.call.route == ROUTE_OPEN && ring->header.time < capture->hooked)
		report_blind_spot(capture, ring->header.time);
	if (call.verb && thread && capture->run->store && failure_context__involve_network(&call))
		note_network(capture, &record, thread, thread->facts->namespaces.net,
			     ring->header.time + ring->duration);
	remarks__note_call(capture->remarks, &record, &ring->header);
	capture__store_call(capture, &record, ring->header.tid);

	if (record.call.route == ROUTE_CLOSE) {
		cm_ids__close_file(capture->cm_ids, ring->file);
		quick_table__remove(&capture->files, ring->file);
	}
}

void capture__add_consumer_call(struct capture *capture, struct record *record,
				const struct ring_header *header, uint32_t namespace)
{
	struct wire_call call = { &record->call };

	call.verb = wire__identify(call.raw, &call.form);
	record->time_ns = capture__time(capture, header->time);
	if (capture->run->store && failure_context__involve_network(&call))
		note_network(capture, record, NULL, namespace ?: capture->own_network_namespace,
			     header->time + record->call.duration_ns);
	remarks__note_call(capture->remarks, record, header);
	capture__store_call(capture, record, header->tid);
}

/* These come ahead of a call, which takes what they yield. */
static void take_prelude(struct capture *capture, const struct ring_header *header)
{
	struct thread *thread = processes__find(capture->processes, header->tid);

	if (!thread)
		return;
	if (header->type == RING_CM_ATTACH) {
		thread->cm_device = intern(((const struct ring_cm *)header)->device);
	} else if (header->type == RING_MAPPING) {
		json_decref(thread->memory);
		thread->memory = failure_context__memory((const void *)header, thread);
	} else if (header->type == RING_SITE) {
		json_decref(thread->call_site);
		thread->call_site = creation_sites__take(
			capture->sites, thread->visible ? thread->pid : 0, (const void *)header);
	} else if (thread->visible && (capture->run->store || capture->run->all_call_sites)) {
		json_decref(thread->call_site);
		thread->call_site = unwinder__call_site(capture->unwinder, thread->pid,
							(const void *)header, NULL);
	}
}

static void take_module(struct capture *capture, const struct ring_module *record)
{
	if (hooks__module_loaded(capture->hooks, record->name))
		capture->hooked = clock__now();
	for_each_instrument(instrument, capture, on_module)
		instrument->on_module(instrument, record->name);
}

static void take_cm_event(struct capture *capture, const struct ring_cm *record)
{
	json_t *event = cm_ids__take_event(capture->cm_ids, record);

	if (event)
		capture__add_event(capture, record->header.time, event);
}

static void hand_to_instruments(struct capture *capture, const struct ring_header *header,
				size_t size)
{
	for_each_instrument(instrument, capture, on_record)
		instrument->on_record(instrument, header, size);
}

/* Kept apart, so that a repeat does not pay for its stack frame. */
G_GNUC_NO_INLINE static void take_other(struct capture *capture, const struct ring_header *header,
					size_t size)
{
	capture->streak.kernel_tid = 0;
	if (!capture->run) {
		if (size >= sizeof(struct ring_module) && header->type == RING_MODULE)
			hooks__module_loaded(capture->hooks,
					     ((const struct ring_module *)header)->name);
		return;
	}
	switch (header->type) {
	case RING_CALL:
		take_call(capture, (const void *)header, size);
		break;
	case RING_THREAD:
		take_thread(capture, (const void *)header);
		hand_to_instruments(capture, header, size);
		break;
	case RING_THREAD_EXIT:
		take_exit(capture, (const void *)header);
		hand_to_instruments(capture, header, size);
		break;
	case RING_CODE:
		mappings__take_code(capture->mappings, (const void *)header, size);
		break;
	case RING_FORK:
		mappings__take_fork(capture->mappings, (const void *)header);
		break;
	case RING_END:
		take_end(capture, (const void *)header);
		hand_to_instruments(capture, header, size);
		break;
	case RING_FILE:
		take_file(capture, (const void *)header);
		hand_to_instruments(capture, header, size);
		break;
	case RING_STACK:
	case RING_SITE:
	case RING_MAPPING:
	case RING_CM_ATTACH:
		take_prelude(capture, header);
		break;
	case RING_LOG_LINE:
	case RING_FIRMWARE:
		remarks__add(capture->remarks, header);
		break;
	case RING_MODULE:
		take_module(capture, (const void *)header);
		break;
	case RING_CM_EVENT:
		take_cm_event(capture, (const void *)header);
		break;
	default:
		hand_to_instruments(capture, header, size);
	}
}

int capture__take_record(void *context, void *data, size_t size)
{
	struct capture *capture = context;
	const struct ring_header *header = data;

	if (size >= sizeof(*header) &&
	    (header->type != RING_CALL || !continue_streak(capture, data, size)))
		take_other(capture, header, size);
	return --capture->batch ? 0 : -EAGAIN;
}
