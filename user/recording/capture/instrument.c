/* What a capture offers its instruments, and the one way by which records reach the recording. */
#include <bpf/libbpf.h>

#include "recording/capture/capture_private.h"
#include "recording/host/bpf_compat.h"
#include "util/clock.h"
#include "util/error.h"
#include "util/json.h"

bool instrument__skips_all(const struct verb *verb G_GNUC_UNUSED)
{
	return true;
}

json_t *call__notes(struct record *call)
{
	if (!call->json)
		call->json = json_object();
	return call->json;
}

int capture__share_maps(struct capture *capture, struct bpf_object *object)
{
	static const char *const names[] = { "ring",	   CONTROL_SECTION,  "followed",
					     "threads",	   "files",	     "doorbells",
					     "sites",	   "consumer_calls", "taken_numbers",
					     "attached",   "place_sets",     "seats",
					     "taken_seats" };

	for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
		struct bpf_map *map = bpf_object__find_map_by_name(object, names[i]);
		int err = map ? bpf_map__reuse_fd(
					map, bpf_map__fd(hooks__map(capture->hooks, names[i]))) :
				0;

		if (err)
			return fail_errno(err, "cannot share the BPF map '%s'", names[i]);
	}
	return bpf_compat__adapt(object);
}

uint64_t capture__start_time(const struct capture *capture)
{
	return capture->start;
}

uint64_t capture__time(const struct capture *capture, uint64_t when)
{
	return since_start(capture, when);
}

void capture__store_json(struct capture *capture, enum record_type type, uint64_t when,
			 json_t *json)
{
	struct record record = { .type = type,
				 .time_ns = capture__time(capture, when),
				 .json = json };

	capture__store(capture, &record);
}

void capture__store_call_for(struct capture *capture, struct record *record, uint32_t kernel_tid,
			     uint32_t listeners)
{
	listeners &= (1u << capture->armed) - 1;
	/* The seq comes afterwards, because an instrument may add events that precede the call. */
	for (uint32_t left = listeners; left; left &= left - 1) {
		struct instrument *instrument = capture->run->instruments[__builtin_ctz(left)];

		if (instrument->on_call)
			instrument->on_call(instrument, record, kernel_tid);
	}
	capture__store(capture, record);
	for (uint32_t left = listeners & capture->after_call; left; left &= left - 1) {
		struct instrument *instrument = capture->run->instruments[__builtin_ctz(left)];

		instrument->after_call(instrument, kernel_tid);
	}
}

void capture__store_call(struct capture *capture, struct record *record, uint32_t kernel_tid)
{
	capture__store_call_for(capture, record, kernel_tid, UINT32_MAX);
}

void capture__add_event(struct capture *capture, uint64_t when, json_t *event)
{
	if (json__flag(event, "failed") || json__is_text(event, "kind", "qp_error"))
		remarks__note_event(capture->remarks, event, when);
	else if (json__is_text(event, "kind", "mark"))
		remarks__start_section(capture->remarks, when);
	for_each_instrument(instrument, capture, on_event)
		instrument->on_event(instrument, event);
	capture__store_json(capture, RECORD_EVENT, when, event);
}

void capture__add_call(struct capture *capture, uint64_t when, const struct raw_call *call,
		       json_t *notes)
{
	struct record record = { RECORD_CALL, 0, capture__time(capture, when), *call, notes };

	capture__store_call(capture, &record, 0);
}

void capture__add_host_facts(struct capture *capture, json_t *facts)
{
	capture__store_json(capture, RECORD_HOST, clock__now(), facts);
}

bool capture__find_thread(const struct capture *capture, uint32_t kernel_tid, uint32_t *pid,
			  uint32_t *tid)
{
	const struct thread *thread = processes__find(capture->processes, kernel_tid);

	if (!thread)
		return false;
	*pid = thread->pid;
	*tid = thread->tid;
	return true;
}

const struct process *capture__process(const struct capture *capture, uint32_t kernel_tid)
{
	const struct thread *thread = processes__find(capture->processes, kernel_tid);

	return thread ? thread->facts : &unknown_process;
}

struct mappings *capture__mappings(const struct capture *capture)
{
	return capture->mappings;
}

json_t *capture__take_call_site(struct capture *capture, uint32_t kernel_tid)
{
	struct thread *thread = processes__find(capture->processes, kernel_tid);

	return thread ? g_steal_pointer(&thread->call_site) : NULL;
}

json_t *capture__unwind(struct capture *capture, uint32_t pid, const struct ring_stack *stack,
			json_t *library)
{
	return unwinder__call_site(capture->unwinder, pid, stack, library);
}

const char *capture__file_device(struct capture *capture, uint32_t number)
{
	const struct device_file *file = quick_table__get(&capture->files, number);

	return file ? file->device : NULL;
}

bool capture__attached_to(const struct capture *capture, uint32_t pid)
{
	return pid && (capture->control->follow_all ||
		       g_hash_table_contains(capture->attached, GUINT_TO_POINTER(pid)));
}

struct sieve *capture__sieve(const struct capture *capture)
{
	return &capture->control->sieve;
}

struct hooks *capture__hooks(const struct capture *capture)
{
	return capture->hooks;
}

void capture__count_skips(struct capture *capture, uint64_t count)
{
	capture->skips += count;
}

uint64_t capture__kernel_losses(const struct capture *capture)
{
	return capture->control->lost;
}
