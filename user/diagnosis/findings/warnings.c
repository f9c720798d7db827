/* Makes a finding of each WARNING, BUG or oops in the kernel's log, at the call that raised it. */
#include <inttypes.h>

#include "diagnosis/findings/run.h"
#include "recording/decode/finding.h"
#include "util/clock.h"
#include "util/json.h"

static bool is_headline(const struct event *line)
{
	return json__flag(line->notes, "warning");
}

/* "rxe_alloc_mw+0x1c/0x90 [rdma_rxe]", perhaps after "RIP: 0010:". The caller frees the name. */
static char *function_in(const char *text)
{
	const char *end = strstr(text, "+0x"), *start = end;

	while (end && start > text && !strchr(" :", start[-1]))
		start--;
	return end ? g_strndup(start, end - start) : NULL;
}

/* The same fault reads the same wherever it recurs. The caller frees the result. */
static char *without_task(const char *headline)
{
	g_auto(GStrv) parts = g_regex_split_simple(
		"(?:CPU[:#]|PID:) ?\\d+ |, CPU#.*|stuck for.*|blocked for.*", headline, 0, 0);

	return g_strjoinv("", parts);
}

/* The calls in which each line was logged, the oldest first. */
static GHashTable *index_calls(const struct run *run)
{
	GHashTable *calls =
		g_hash_table_new_full(g_str_hash, g_str_equal, NULL, (GDestroyNotify)g_queue_free);

	for_each_pointer(struct event, call, run->logged_calls)
		for_each_json(line, json__at(call->notes, "kernel_log")) {
			char *text = (char *)json_string_value(line) ?: "";

			if (!g_hash_table_contains(calls, text))
				g_hash_table_insert(calls, text, g_queue_new());
			g_queue_push_tail(g_hash_table_lookup(calls, text), call);
		}
	return calls;
}

static void explain(struct event *finding, const struct event *call, const char *function)
{
	struct cause *cause = &event__diagnosis(finding)->cause;

	cause->certainty = CERTAINTY_OBSERVED;
	cause__set(cause, "kernel_warning", "The kernel reported a fault of its own%s%s",
		   function ? " in " : "", function ?: "");
	if (!call)
		cause__append(cause,
			      ", which could not be tied to a recorded call. It may come from a "
			      "worker, an interrupt or another program");
	else if (call->kind != EVENT_CALL)
		cause__append(cause, " during %s, which never returned", event__verb(call));
	else
		cause__append(cause, " during %s (call %" PRIu64 "), which %s%s", event__verb(call),
			      call->seq, call->call.err ? "failed with " : "succeeded",
			      call->call.err ? errno__name(call->call.err) : "");
	cause__append(cause, ": %s", event__text(finding));
	cause__advise(cause,
		      "report it to the kernel's or the driver's maintainers, with the output "
		      "of 'verbtrace report --markdown'");
}

/* Takes the lines of one report, from its headline at @at. An oops starts with several. */
static bool add_warning(struct run *run, GHashTable *calls, guint *at)
{
	const struct event *first = run->log->pdata[*at], *call = NULL;
	g_autofree char *function = NULL, *headline = without_task(event__text(first) ?: "");
	json_t *lines = json_array();
	struct event *finding;
	bool has_frames = false;

	for (; *at < run->log->len && json_array_size(lines) < MOST_WARNING_LINES; ++*at) {
		const struct event *line = run->log->pdata[*at];
		const char *text = event__text(line) ?: "";
		GQueue *queue = is_headline(line) ? g_hash_table_lookup(calls, text) : NULL;
		g_autofree char *named = function_in(text);

		if (line->time_ns > first->time_ns + 2 * NS_PER_S ||
		    (has_frames && (is_headline(line) || !named)) ||
		    (line != first && !g_strcmp0(text, event__text(first))))
			break;
		if (queue && queue->length) {
			const struct event *next = g_queue_pop_head(queue);

			call = call ?: next;
		}
		has_frames |= named && !is_headline(line);
		function = function ?: g_steal_pointer(&named);
		json_array_append_new(lines, json__string(text));
	}
	finding = run__add_finding(run, call ?: first, "kernel_warning", "%s",
				   event__text(first) ?: "");
	json__put(finding->notes, "kernel_log", lines);
	json__put(finding->notes, "function", json__string(function));
	json__put(finding->notes, "headline", json__string(headline));
	if (call)
		finding__tie(finding, call);
	/* A failure that the program saw is shown first. */
	finding->consequence = true;
	explain(finding, call, function);
	return call;
}

bool run__find_warnings(struct run *run)
{
	g_autoptr(GHashTable) calls = index_calls(run);
	bool raised = false;

	for (guint at = 0; at < run->log->len;)
		if (is_headline(run->log->pdata[at]))
			raised |= add_warning(run, calls, &at);
		else
			at++;
	return raised;
}
