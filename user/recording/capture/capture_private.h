/* The state of a capture, which its ring reader (records.c) shares with its life cycle. */
#pragma once

#include <glib.h>

#include "recording/capture/capture.h"
#include "recording/capture/cm_ids.h"
#include "recording/capture/remarks.h"
#include "recording/capture/repeats.h"
#include "recording/stacks/creation_sites.h"
#include "recording/stacks/unwind.h"
#include "util/quick_table.h"

struct capture {
	struct hooks *hooks;
	struct capture_control *control;
	struct place_set *place_sets;
	struct ring_buffer *ring;
	int epoll;
	struct mappings *mappings;
	int64_t own_network_namespace;
	uint32_t runs;

	/* The run in progress. */
	const struct capture_run *run;
	size_t armed; /* how many of its instruments */
	uint32_t after_call; /* a bit for each of those that has this hook */
	uint64_t start;
	uint64_t seq;
	struct capture_totals totals;
	struct processes *processes;
	struct unwinder *unwinder;
	struct creation_sites *sites;
	struct remarks *remarks;
	struct repeats *repeats;
	struct {
		uint32_t kernel_tid; /* 0 once anything but a repeat has come */
		uint32_t pid, tid, file;
	} streak; /* the last record was a repeat of this thread's */
	GHashTable *cm_ids;
	GHashTable *attached; /* the set of pids that were running already */
	struct quick_table files; /* struct device_file */
	json_t *network;
	uint64_t network_time;
	int64_t network_namespace;
	unsigned batch; /* records left in this one */
	uint64_t last_idle;
	uint64_t skips; /* of the instruments' hooks, not yet reported */
	uint64_t skips_read; /* when */
	uint64_t hooked; /* when the last module that came late was hooked */

	/* The kernel's counters as far as they have been reported. */
	uint64_t lost;
	uint64_t shed;
	uint64_t doorbells;
};

struct device_file {
	const char *device; /* interned; NULL for rdma_cm */
	uint32_t pid; /* that used it last */
};

#define for_each_instrument(instrument, capture, hook)                                           \
	for (struct instrument *const *at_ = (capture)->run->instruments, *instrument;           \
	     at_ < (capture)->run->instruments + (capture)->armed && (instrument = *at_); at_++) \
		if (instrument->hook)

static inline uint64_t since_start(const struct capture *capture, uint64_t when)
{
	return when > capture->start ? when - capture->start : 0;
}

/* Numbers and stores @record, and drops its JSON. */
static inline void capture__store(struct capture *capture, struct record *record)
{
	if (record->type == RECORD_CALL)
		capture->totals.calls++;
	if (record->type == RECORD_CALL || record->type == RECORD_EVENT)
		record->seq = ++capture->seq;
	if (capture->run->store)
		capture->run->store(capture->run->context, record);
	json_decref(g_steal_pointer(&record->json));
}

/* Stores @json, which it takes, as a record of @type. */
void capture__store_json(struct capture *capture, enum record_type type, uint64_t when,
			 json_t *json);

/* Shows @record, which lacks only its seq, to the instruments, stores it and drops its notes. */
void capture__store_call(struct capture *capture, struct record *record, uint32_t kernel_tid);

/* The same, for only the instruments that have their bit in @listeners. */
void capture__store_call_for(struct capture *capture, struct record *record, uint32_t kernel_tid,
			     uint32_t listeners);

/* The ring's callback, whose @context is the capture. It ends a batch with -EAGAIN. */
int capture__take_record(void *context, void *data, size_t size);
