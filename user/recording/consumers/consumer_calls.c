/* Gives a consumer's call its owner, its call site and its notes, and stores it. */
#include "recording/consumers/consumer_calls.h"

#include <inttypes.h>

#include "locate/binary/image.h"
#include "model/consumer.h"
#include "util/intern.h"
#include "util/json.h"

/* A consumer's objects are numbered within a file of its own, far above those that are opened. */
#define FIRST_FILE (1u << 30)
#define MOST_THREADS 1024

/* A verb that failed, and may have been made by a step of the CM that has yet to return. */
struct failed_verb {
	uint64_t time;
	uint32_t err;
	json_t *notes;
};

struct consumer_calls {
	struct capture *capture;
	GHashTable *files; /* an interned name -> its number */
	GHashTable *failed; /* a kernel tid -> its latest struct failed_verb */
};

static void free_failed(void *data)
{
	json_decref(((struct failed_verb *)data)->notes);
	g_free(data);
}

struct consumer_calls *consumer_calls__new(struct capture *capture)
{
	struct consumer_calls calls = { capture, g_hash_table_new(NULL, NULL),
					g_hash_table_new_full(NULL, NULL, NULL, free_failed) };

	return g_memdup2(&calls, sizeof(calls));
}

void consumer_calls__free(struct consumer_calls *calls)
{
	g_hash_table_unref(calls->files);
	g_hash_table_unref(calls->failed);
	g_free(calls);
}

/* Interned. NULL for a program's CM id, which a kernel without BTF for modules sends too. */
static const char *name_of(const struct consumer_identity *consumer)
{
	const char *module;

	if (*consumer->name)
		return intern((const char *)consumer->name);
	module = kernel__module_at(consumer->handler);
	return g_str_equal(module, kernel_functions[KERNEL_CM_WRITE].module) ? NULL : module;
}

static uint32_t file_of(struct consumer_calls *calls, const char *consumer)
{
	if (!g_hash_table_contains(calls->files, consumer))
		g_hash_table_insert(calls->files, (void *)consumer,
				    GUINT_TO_POINTER(FIRST_FILE + g_hash_table_size(calls->files)));
	return GPOINTER_TO_UINT(g_hash_table_lookup(calls->files, consumer));
}

/* The consumer's own frames. Those beyond them would cost the reading of other modules. */
static json_t *call_site(const struct ring_consumer_call *call, const char *consumer)
{
	json_t *frames = NULL;

	for (const __u64 *frame = call->frames; frame < call->frames + CONSUMER_FRAMES && *frame;
	     frame++) {
		const struct symbol *symbol = NULL;
		uint64_t offset;

		if (kernel__module_at(*frame) == consumer)
			symbol = kernel__symbol_at(*frame, &offset);
		if (!symbol)
			continue;
		frames = frames ?: json_array();
		json_array_append_new(frames, json_pack("{so so sI}", "function",
							json__string(symbol__source_name(symbol)),
							"file", json__string(consumer), "offset",
							(json_int_t)offset));
	}
	return frames;
}

/* rdma_accept() and its kin fail when a verb that they make does, and the cause is that verb's. */
static void tie_to_verb(struct consumer_calls *calls, const struct ring_consumer_call *call,
			json_t *notes)
{
	static const char *const labels[] = { "injected", "backend", "rule" };
	void *tid = GUINT_TO_POINTER(call->header.tid);
	const struct failed_verb *verb = g_hash_table_lookup(calls->failed, tid);

	if (call->entry >= CONSUMER_FIRST_VERB) {
		struct failed_verb failed = { call->header.time, call->err, json_incref(notes) };

		if (g_hash_table_size(calls->failed) == MOST_THREADS)
			g_hash_table_remove_all(calls->failed);
		g_hash_table_insert(calls->failed, tid, g_memdup2(&failed, sizeof(failed)));
	} else if (verb && verb->time >= call->header.time && verb->err == call->err) {
		json__put(notes, "consequence", json_true());
		for (size_t i = 0; i < G_N_ELEMENTS(labels); i++)
			json__put(notes, labels[i], json_incref(json__at(verb->notes, labels[i])));
	}
}

static void take_call(struct consumer_calls *calls, const struct ring_consumer_call *call)
{
	bool is_event = call->entry == CONSUMER_CM_EVENT;
	const char *consumer = name_of(&call->consumer);
	const struct raw_part parts[] = {
		{ is_event ? PART_ADDRESSES : PART_REQUEST, is_event ? DIRECTION_OUT : DIRECTION_IN,
		  call->request_size, call->request_size, (const uint8_t *)call->request },
		{ PART_REPLY, DIRECTION_OUT, call->reply_size, call->reply_size,
		  (const uint8_t *)call->reply },
	};
	struct record record = { .type = RECORD_CALL };
	json_t *notes;

	if (!consumer)
		return;
	record.call = (struct raw_call){ .route = ROUTE_KERNEL,
					 .command = call->entry,
					 .file = file_of(calls, consumer),
					 .pid = call->pid ?: call->header.tid,
					 .tid = call->header.tid,
					 .err = (int)call->err,
					 .duration_ns = call->duration,
					 .part_count = call->reply_size ? 2 : 1,
					 .parts = parts };
	notes = call__notes(&record);
	json__put(notes, "consumer", json__string(consumer));
	json__put(notes, "comm", json__string(call->comm));
	json__put(notes, "device", *call->device ? json__string(call->device) : NULL);
	json__put(notes, "background", call->followed ? NULL : json_true());
	if (call->err) {
		json__put(notes, "call_site", call_site(call, consumer));
		tie_to_verb(calls, call, notes);
	}
	capture__add_consumer_call(calls->capture, &record, &call->header, call->network_namespace);
}

/* The RDMA CM's service ids are 0x01, a port space and a port. */
static void take_rejection(struct consumer_calls *calls, const struct ring_cm_rejection *record)
{
	uint64_t service = GUINT64_FROM_BE(record->service_id);
	g_autofree char *target = service >> 24 == 1 ?
					  g_strdup_printf("port %u", (uint16_t)service) :
					  g_strdup_printf("service 0x%" PRIx64, service);
	json_t *event = json_pack("{ss}", "kind", "cm_trace");

	json__put(event, "device", *record->device ? json__string(record->device) : NULL);
	json__put(event, "text",
		  record->reason ?
			  json__format("this host rejected a connection for %s with reason %u",
				       target, record->reason) :
			  json__format("no listener on this host took a request for %s", target));
	capture__add_event(calls->capture, record->header.time, event);
}

void consumer_calls__take(struct consumer_calls *calls, const struct ring_header *record,
			  size_t size)
{
	if (record->type == RING_CONSUMER_CALL && size >= sizeof(struct ring_consumer_call))
		take_call(calls, (const void *)record);
	else if (record->type == RING_CM_REJECTION && size >= sizeof(struct ring_cm_rejection))
		take_rejection(calls, (const void *)record);
}
