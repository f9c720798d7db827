/* Gathers the evidence of each recording, and runs the finders on it. */
#include "diagnosis/findings/findings.h"

#include "diagnosis/findings/run.h"
#include "recording/decode/finding.h"
#include "util/clock.h"
#include "util/json.h"
#include "util/quick_table.h"
#include "util/text.h"

/* Of each kind of evidence, in one recording. */
#define MOST_KEPT 16384

struct findings {
	struct peers *peers;
	GPtrArray *order; /* of struct run */
	GHashTable *runs;
	GPtrArray *list;
	struct event *remark;

	/* Of the recording being fed. */
	struct run *run;
	const char *last_device;
	unsigned lines_wanted;
	GHashTable *waits; /* "pid device number" -> struct seen_wait */
	struct quick_table calls; /* tid -> see struct seen_wait */
};

static void free_wait(void *data)
{
	event__unref(((struct seen_wait *)data)->event);
	event__unref(((struct seen_wait *)data)->call);
	g_free(data);
}

static void free_ending(void *data)
{
	event__unref(((struct seen_ending *)data)->event);
	g_free(data);
}

static void free_process(void *data)
{
	g_ptr_array_unref(((struct seen_process *)data)->waits);
	event__unref(((struct seen_process *)data)->failure);
	g_free(data);
}

static void free_run(void *data)
{
	struct run *run = data;

	g_hash_table_unref(run->devices);
	g_hash_table_unref(run->processes);
	g_hash_table_unref(run->first_opens);
	g_ptr_array_unref(run->waits);
	g_ptr_array_unref(run->endings);
	g_ptr_array_unref(run->log);
	g_ptr_array_unref(run->logged_calls);
	g_ptr_array_unref(run->context);
	g_free(run);
}

struct findings *findings__new(struct peers *peers)
{
	struct findings findings = {
		.peers = peers,
		.order = g_ptr_array_new_with_free_func(free_run),
		.runs = g_hash_table_new(NULL, NULL),
		.list = events__new(),
		.waits = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
		.calls = quick_table__make((GDestroyNotify)event__unref),
	};

	return g_memdup2(&findings, sizeof(findings));
}

void findings__free(struct findings *findings)
{
	quick_table__free(&findings->calls);
	g_hash_table_unref(findings->waits);
	event__unref(findings->remark);
	g_ptr_array_unref(findings->list);
	g_hash_table_unref(findings->runs);
	g_ptr_array_unref(findings->order);
	g_free(findings);
}

static void start_run(struct findings *findings, struct recording *recording)
{
	struct run run = {
		.recording = recording,
		.runs = findings->runs,
		.findings = findings->list,
		.devices = g_hash_table_new(NULL, NULL),
		.processes = g_hash_table_new_full(NULL, NULL, NULL, free_process),
		.first_opens = g_hash_table_new(NULL, NULL),
		.waits = g_ptr_array_new_with_free_func(free_wait),
		.endings = g_ptr_array_new_with_free_func(free_ending),
		.log = events__new(),
		.logged_calls = events__new(),
		.context = events__new(),
	};

	findings->run = g_memdup2(&run, sizeof(run));
	findings->last_device = NULL;
	g_ptr_array_add(findings->order, findings->run);
	g_hash_table_insert(findings->runs, recording, findings->run);
	g_hash_table_remove_all(findings->waits);
	quick_table__remove_all(&findings->calls);
}

const struct seen_process *run__process(const struct run *run, uint32_t pid)
{
	static const struct seen_process unknown;

	return g_hash_table_lookup(run->processes, GUINT_TO_POINTER(pid)) ?: &unknown;
}

static struct seen_process *meet_process(struct run *run, uint32_t pid)
{
	struct seen_process *process = g_hash_table_lookup(run->processes, GUINT_TO_POINTER(pid));

	if (!process) {
		process = g_new0(struct seen_process, 1);
		process->waits = g_ptr_array_new();
		g_hash_table_insert(run->processes, GUINT_TO_POINTER(pid), process);
	}
	return process;
}

static void take_wait(struct findings *findings, struct event *event, const struct wait *wait)
{
	g_autofree char *key = g_strdup_printf("%u %s %u", event->pid, event->device ?: "",
					       wait->is_qp ? wait->qp.qp_num : event->tid);
	struct seen_wait *seen = g_hash_table_lookup(findings->waits, key);
	struct event *call = quick_table__get(&findings->calls, event->tid);
	struct run *run = findings->run;

	if (!seen && run->waits->len < MOST_KEPT) {
		seen = g_new0(struct seen_wait, 1);
		g_ptr_array_add(run->waits, seen);
		g_ptr_array_add(meet_process(run, event->pid)->waits, seen);
		g_hash_table_insert(findings->waits, g_steal_pointer(&key), seen);
	}
	/* A signal that is handled wakes the thread that it finds stuck. */
	if (!seen || (seen->wait.moment == WAIT_AT_END && wait->still_ns < seen->wait.still_ns))
		return;
	event__unref(seen->event);
	event__unref(seen->call);
	*seen = (struct seen_wait){ event__ref(event), *wait,
				    ends__pin(run->recording->ends, event, OBJECT_QP),
				    call && !wait->is_qp ? event__ref(call) : NULL };
	if (wait->is_qp)
		ends__want(run->recording->ends, wait->qp.dest_qp_num);
}

static void take_ending(struct run *run, struct event *event, const struct ending *ending)
{
	struct seen_process *process = meet_process(run, event->pid);
	const struct seen_ending **first = ending->exited ? &process->exit : &process->interrupt;
	struct seen_ending *seen;

	if (*first)
		return;
	seen = g_memdup2(&(struct seen_ending){ event__ref(event), *ending }, sizeof(*seen));
	g_ptr_array_add(run->endings, seen);
	/* A good end is stored only under -p, to say that the process is no longer running. */
	if (ending->status || ending->signal)
		*first = seen;
}

static void keep(GPtrArray *events, struct event *event)
{
	if (events->len < MOST_KEPT)
		g_ptr_array_add(events, event__ref(event));
}

/* Only the lines of warnings are kept, so that a driver's chatter leaves room for them. */
static void take_log_line(struct findings *findings, struct event *line)
{
	if (json__flag(line->notes, "warning"))
		findings->lines_wanted = MOST_WARNING_LINES;
	if (findings->lines_wanted && findings->lines_wanted--)
		keep(findings->run->log, line);
}

static void take_failure(struct run *run, struct event *failure)
{
	struct seen_process *process = meet_process(run, failure->pid);

	process->failure = process->failure ?: event__ref(failure);
	if (failure->kind != EVENT_LOST)
		process->open_failure = run->last_failure = failure->seq;
}

static void take_success(struct run *run, const struct event *call)
{
	void *pid = GUINT_TO_POINTER(call->pid);
	struct seen_process *process;

	if (call->call.route == ROUTE_OPEN && g_hash_table_size(run->first_opens) < MOST_KEPT &&
	    !g_hash_table_contains(run->first_opens, pid))
		g_hash_table_insert(run->first_opens, pid, GSIZE_TO_POINTER(call->seq));
	if (run->last_failure && call->verb && verb__creates(call->verb) &&
	    (process = g_hash_table_lookup(run->processes, pid)))
		process->open_failure = 0;
}

static void take_call(struct findings *findings, struct event *call)
{
	findings->run->calls += !call->background;
	if (!call->failed)
		take_success(findings->run, call);
	if (call->call.duration_ns < NS_PER_S &&
	    (!call->verb || !(call->verb->flags & VERB_DESTROYS) || !call->verb->reply))
		return;
	if (g_hash_table_size(findings->calls.values) == MOST_KEPT)
		quick_table__remove_all(&findings->calls);
	quick_table__put(&findings->calls, call->tid, event__ref(call));
}

void findings__feed(struct findings *findings, struct event *event)
{
	struct ending ending;
	struct wait wait;

	if (!findings->run || findings->run->recording->host != event->host)
		start_run(findings, peers__recording(findings->peers));
	if (event->device && event->device != findings->last_device)
		g_hash_table_add(findings->run->devices, (void *)event->device);
	findings->last_device = event->device;
	if (event->notes && event->pid && json__at(event->notes, "kernel_log") &&
	    (event->kind == EVENT_CALL || json__is_text(event->notes, "kind", "unfinished_call")))
		keep(findings->run->logged_calls, event);
	if (event__is_failure(event) && !event->background &&
	    g_hash_table_size(findings->run->processes) < MOST_KEPT)
		take_failure(findings->run, event);
	if (event->kind == EVENT_CALL)
		take_call(findings, event);
	else if (json__is_text(event->notes, "kind", "kernel_log"))
		take_log_line(findings, event);
	else if (json__is_text(event->notes, "kind", "obstacle") ||
		 json__is_text(event->notes, "kind", "lost_pages"))
		keep(findings->run->context, event);
	else if (wait__read(&wait, event->notes))
		take_wait(findings, event, &wait);
	else if (ending__read(&ending, event->notes) &&
		 (ending.first || findings->run->endings->len < MOST_KEPT))
		take_ending(findings->run, event, &ending);
}

struct event *run__add_finding(struct run *run, const struct event *near, const char *type,
			       const char *format, ...)
{
	g_autofree char *text = FORMAT_ARGUMENTS(format);
	struct event *finding = finding__new(near, type, text);

	g_ptr_array_add(run->findings, finding);
	return finding;
}

const GPtrArray *findings__finish(struct findings *findings, bool failed)
{
	bool explained = false;

	for_each_pointer(struct event, finding, peers__findings(findings->peers)) {
		g_ptr_array_add(findings->list, event__ref(finding));
		explained |= finding->failed;
	}
	for_each_pointer(struct run, run, findings->order) {
		explained |= run__find_warnings(run);
		explained |= run__find_hangs(run);
		explained |= run__find_in_context(run);
	}
	for_each_pointer(struct run, run, explained ? NULL : findings->order) {
		event_autoptr *remark = run__find_ending(run, failed);

		findings->remark = findings->remark ?: g_steal_pointer(&remark);
	}
	return findings->list;
}

const struct event *findings__remark(const struct findings *findings)
{
	return findings->remark;
}
