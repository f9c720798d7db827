/* Keeps the threads and QPs that stand still, and stores them when that comes to matter. */
#include <sys/wait.h>

#include "model/ending.h"
#include "recording/host/host.h"
#include "recording/watch/process_watch_private.h"
#include "util/json.h"

/* From then on it is stored at once, since the recorder may be killed along with the job. */
#define STALL_TIME (3 * NS_PER_S)
/* A program that gives up on a QP destroys it before it exits. */
#define QP_GRACE (2 * NS_PER_S)
/* Of one process at one moment. Those that look stuck come first. */
#define MOST_STORED 256

static guint hash_watched(const void *data)
{
	return ((const struct watched *)data)->number;
}

static gboolean same_watched(const void *first, const void *second)
{
	const struct watched *a = first, *b = second;

	return a->device == b->device && a->number == b->number && a->pid == b->pid;
}

static void free_watched(void *data)
{
	json_decref(((struct watched *)data)->details);
	g_free(data);
}

struct process_watch *process_watch__new(struct capture *capture, struct qp_tracker *tracker,
					 struct completion_hooks *hooks)
{
	struct process_watch watch = {
		capture,
		tracker,
		hooks,
		.users = g_hash_table_new(NULL, NULL),
		.ended = g_hash_table_new(NULL, NULL),
		.watched = g_hash_table_new_full(hash_watched, same_watched, free_watched, NULL),
	};

	return g_memdup2(&watch, sizeof(watch));
}

struct watched *process_watch__find(struct process_watch *watch, uint32_t pid, const char *device,
				    uint32_t number)
{
	struct watched key = { device, number, pid, watch->attached && !watch->pace.last_work,
			       .wait.is_qp = device },
		       *it;

	if (!g_hash_table_contains(watch->users, GUINT_TO_POINTER(pid)))
		return NULL;
	it = g_hash_table_lookup(watch->watched, &key);
	if (!it) {
		it = g_memdup2(&key, sizeof(key));
		it->details = json_object();
		g_hash_table_add(watch->watched, it);
	}
	return it;
}

static void store(struct process_watch *watch, struct watched *it, enum wait_moment moment)
{
	g_autofree char *subject = g_strdup_printf(it->device ? "QP %u" : "thread %u", it->number);
	json_t *event = json_deep_copy(it->details);
	g_autofree char *text = NULL;

	it->wait.moment = moment;
	it->stored = moment == WAIT_STALLED;
	text = wait__describe(&it->wait, subject);
	wait__write(&it->wait, event);
	json__put(event, "pid", json_integer(it->pid));
	json__put(event, "tid", it->device ? NULL : json_integer(it->number));
	json__put(event, "device", json__string(it->device));
	json__put(event, "text", json__string(text));
	capture__add_event(watch->capture, it->seen, event);
}

void process_watch__saw(struct process_watch *watch, struct watched *it, bool moved)
{
	if (moved || !it->seen) {
		if (it->stored)
			store(watch, it, WAIT_RESUMED);
		json_object_clear(it->details);
		it->since = watch->now;
		it->suspect = false;
	}
	it->seen = watch->now;
	it->wait.still_ns = it->seen - it->since;
}

/* Stores what @pid has, or for 0 whatever looks stuck. @by_itself says that it called exit(). */
static void store_process(struct process_watch *watch, uint32_t pid, enum wait_moment moment,
			  bool by_itself)
{
	unsigned count = 0;

	for (int suspects = 1; suspects >= !pid; suspects--)
		for_each_value(struct watched, it, watch->watched)
			if ((!pid || it->pid == pid) && it->suspect == suspects &&
			    (it->suspect || it->seen == watch->now) &&
			    (it->device ||
			     (moment == WAIT_AT_END && !(by_itself && it->thread.returned))) &&
			    count++ < MOST_STORED)
				store(watch, it, moment);
}

static gboolean has_vanished(void *data, void *value G_GNUC_UNUSED, void *context)
{
	struct process_watch *watch = context;
	struct watched *it = data;

	if (watch->now - it->seen <= (it->device && it->suspect ? QP_GRACE : 0))
		return false;
	if (it->stored)
		store(watch, it, WAIT_RESUMED);
	return true;
}

static void look(struct process_watch *watch)
{
	g_autoptr(GPtrArray) qps = qp_tracker__qps(watch->tracker, 0, 0);
	g_autoptr(GHashTable) devices = g_hash_table_new(NULL, NULL);
	unsigned count = 0;

	watch->now = clock__now();
	watch->last_caller = 0;
	process_watch__look_at_threads(watch);
	/* A listing costs a firmware command for every QP of the device, whoever owns it. */
	for_each_pointer(const struct owned_qp, qp, qps)
		g_hash_table_add(devices, (void *)qp->device);
	for_each_value(char, device, devices)
		process_watch__look_at_qps(watch, device);
	g_hash_table_foreach_remove(watch->watched, has_vanished, watch);
	for_each_value(struct watched, it, watch->watched)
		if (it->suspect && !it->stored && it->wait.still_ns >= STALL_TIME &&
		    count++ < MOST_STORED)
			store(watch, it, WAIT_STALLED);
		else if (it->stored && !it->suspect)
			store(watch, it, WAIT_RESUMED);
	pace__note_look(&watch->pace, watch->now, clock__now() - watch->now);
}

void process_watch__on_idle(struct process_watch *watch)
{
	/* What dies along with the first process must not seem to have got over its wait. */
	if (!watch->over && g_hash_table_size(watch->users) &&
	    clock__now() >= watch->pace.next_look)
		look(watch);
}

static void store_objects(struct process_watch *watch)
{
	json_auto_t *objects = host__objects();
	json_t *counts = json_object();

	for_each_json(object, objects) {
		const char *kind = json__text(object, "kind", "");

		if (json__number(object, "pid", 0) == watch->first_pid)
			json__put(counts, kind, json_integer(json__number(counts, kind, 0) + 1));
	}
	capture__add_host_facts(watch->capture,
				json_pack("{s{sI so}}", "attached", "pid",
					  (json_int_t)watch->first_pid, "objects", counts));
}

void process_watch__start(struct process_watch *watch, pid_t pid, bool running, bool several)
{
	json_auto_t *users = running ? host__users() : NULL;

	watch->first_pid = pid;
	watch->several = several;
	watch->pace.next_look = clock__now() + LOOK_PERIOD;
	for_each_json(user, users)
		if (capture__attached_to(watch->capture, json__number(user, "pid", 0)))
			g_hash_table_add(watch->users,
					 GUINT_TO_POINTER(json__number(user, "pid", 0)));
	if (!running || !pid)
		return;
	g_hash_table_add(watch->users, GUINT_TO_POINTER(pid));
	store_objects(watch);
	watch->attached = true;
	look(watch);
	for_each_value(void, user, watch->users)
		store_process(watch, GPOINTER_TO_UINT(user), WAIT_AT_ATTACH, false);
}

void process_watch__on_call(struct process_watch *watch, const struct raw_call *call)
{
	struct watched *it;

	/* A process's files are closed after it has ended. */
	if (call->route == ROUTE_CLOSE || call->route == ROUTE_KERNEL || !call->pid ||
	    call->tid == watch->last_caller)
		return;
	watch->last_caller = call->tid;
	if (!g_hash_table_contains(watch->ended, GUINT_TO_POINTER(call->pid)))
		g_hash_table_add(watch->users, GUINT_TO_POINTER(call->pid));
	it = g_hash_table_lookup(watch->watched, &(struct watched){ NULL, call->tid, call->pid });
	if (it)
		it->thread.returned = true;
}

static void store_end(struct process_watch *watch, const struct ring_end *record)
{
	g_autofree char *comm = g_strndup(record->comm, sizeof(record->comm));
	struct ending ending = { record->pid,
				 comm,
				 record->stage != END_ASKED,
				 record->pid == watch->first_pid,
				 WEXITSTATUS(record->status),
				 WTERMSIG(record->status),
				 record->address };
	json_t *event = ending__write(&ending);

	if (record->crashed)
		json__put(event, "call_site",
			  capture__take_call_site(watch->capture, record->header.tid));
	if (record->status)
		store_process(watch, record->pid, WAIT_AT_END, !ending.signal);
	capture__add_event(watch->capture, record->header.time, event);
}

void process_watch__on_record(struct process_watch *watch, const struct ring_header *header)
{
	const struct ring_end *record = (const void *)header;
	void *pid;

	if (header->type != RING_END || !record->pid)
		return;
	pid = GUINT_TO_POINTER(record->pid);
	watch->last_caller = 0;
	watch->over |=
		record->pid == watch->first_pid && record->stage == END_DONE && !watch->several;
	if ((record->status || (watch->over && watch->attached)) &&
	    !g_hash_table_contains(watch->ended, pid) &&
	    (g_hash_table_contains(watch->users, pid) || record->pid == watch->first_pid ||
	     (record->crashed && watch->first_pid)))
		store_end(watch, record);
	if (record->stage != END_ASKED)
		g_hash_table_remove(watch->users, pid);
	if (record->stage == END_CERTAIN)
		g_hash_table_add(watch->ended, pid);
	else if (record->stage == END_DONE)
		g_hash_table_remove(watch->ended, pid);
}

void process_watch__finish(struct process_watch *watch)
{
	for_each_value(struct watched, it, watch->watched)
		if (!g_hash_table_contains(watch->users, GUINT_TO_POINTER(it->pid))) {
			if (it->stored)
				store(watch, it, WAIT_RESUMED);
			g_hash_table_iter_remove(&it_iter);
		}
	if (!watch->first_pid)
		store_process(watch, 0, WAIT_AT_END, false);
	else
		for_each_value(void, pid, watch->users)
			store_process(watch, GPOINTER_TO_UINT(pid), WAIT_AT_END, false);
	g_hash_table_unref(watch->watched);
	g_hash_table_unref(watch->ended);
	g_hash_table_unref(watch->users);
	g_free(watch);
}
