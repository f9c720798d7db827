/* Chooses the failures to explain, and saves their answers. */
#include "diagnosis/summary/selection.h"

#include <errno.h>
#include <inttypes.h>

#include "recording/decode/decoder.h"
#include "recording/trace/writer.h"
#include "util/error.h"

/* Derived events and other recordings may share a seq: the first that failed is meant. */
static int choose_by_seq(GPtrArray *chosen, const struct summary *summary, uint64_t seq,
			 bool failed)
{
	struct failure_group *found = NULL;

	for_each_pointer(struct failure_group, group, summary->wanted)
		if (!found || (!found->first->failed && group->first->failed))
			found = group;
	if (!found)
		return fail(-ENOENT, "there is no call %" PRIu64 " (see 'verbtrace report')", seq);
	if (failed && !found->first->failed && !event__is_injected(found->first))
		return fail(-EINVAL,
			    "call %" PRIu64 " did not fail (see 'verbtrace report --failed')", seq);
	g_ptr_array_add(chosen, found);
	return 0;
}

/* librdmacm turns the failure of a call of its own into an event, which is what the program saw. */
static bool belongs_with(const struct summary *summary, const struct event *event,
			 const struct event *lead)
{
	if (event->kind == EVENT_CM && event->host == lead->host && event->seq == lead->seq)
		return true;
	return event == lead || g_ptr_array_find((GPtrArray *)summary->findings, event, NULL);
}

int selection__choose(GPtrArray **chosen, const struct summary *summary, uint64_t seq, bool all)
{
	const struct event *lead = summary__lead(summary);

	*chosen = g_ptr_array_new();
	if (seq)
		return choose_by_seq(*chosen, summary, seq, true);
	for_each_pointer(struct failure_group, group, summary->groups)
		if (lead && (all || belongs_with(summary, group->first, lead)))
			g_ptr_array_add(*chosen, group);
	return 0;
}

int selection__choose_any(GPtrArray **chosen, const struct summary *summary, uint64_t seq)
{
	*chosen = g_ptr_array_new();
	return choose_by_seq(*chosen, summary, seq, false);
}

int selection__find_last_call(const char *path, uint64_t *seq)
{
	decoder_autoptr *decoder = NULL;
	struct event *event;
	int err = decoder__open(&decoder, path);

	while (decoder && (err = decoder__next(decoder, &event)) > 0) {
		if (event->kind == EVENT_CALL && event->verb && !event->harmless &&
		    !event->consumer && !(event->verb->flags & (VERB_INTERNAL | VERB_DESTROYS)))
			*seq = event->seq;
		event__unref(event);
	}
	return err;
}

int selection__save(const GPtrArray *chosen, const struct summary *summary, const char *path)
{
	const struct host *host = chosen->len ?
					  ((struct failure_group *)chosen->pdata[0])->first->host :
					  summary->hosts->pdata[0];
	struct trace_writer *writer;
	int err = trace_writer__copy(&writer, path, host->path);

	if (err)
		return err;
	for_each_pointer(const struct failure_group, group, chosen) {
		const struct event *event = group->first;
		json_auto_t *notes = json_copy(event->notes) ?: json_object();

		diagnosis__write(event__diagnosis(event), notes);
		/* CM events and findings are derived anew, answers included, at each reading. */
		if ((event->kind == EVENT_CALL || event->kind == EVENT_COMPLETION) &&
		    g_str_equal(event->host->path, host->path))
			trace_writer__annotate(writer, &event->seq, 1, notes);
	}
	return trace_writer__close(writer);
}
