/* Chooses the failures to explain, and saves their answers. */
#include "diagnosis/summary/selection.h"

#include <errno.h>
#include <inttypes.h>

#include "diagnosis/peers/peer.h"
#include "recording/trace/writer.h"
#include "util/error.h"
#include "util/json.h"

struct search {
	uint64_t seq;
	struct event *found;
};

static void choose(GPtrArray *chosen, const struct failure_group *group)
{
	g_ptr_array_add(chosen, g_memdup2(group, sizeof(*group)));
	event__ref(group->first);
}

/* Derived events and other recordings may share a seq: the first that failed is meant. */
static void consider(void *context, const struct event *event)
{
	struct search *search = context;

	if (event->seq != search->seq ||
	    (search->found && (search->found->failed || !event->failed)))
		return;
	event__unref(search->found);
	search->found = event__ref((struct event *)event);
}

static int choose_by_seq(GPtrArray *chosen, const struct summary *summary, uint64_t seq)
{
	struct search search = { .seq = seq };
	int err =
		summary__visit(summary, &(struct visitor){ .event = consider, .context = &search });
	event_autoptr *event = search.found;

	if (err)
		return err;
	if (!event)
		return fail(-ENOENT, "there is no call %" PRIu64 " (see 'verbtrace report')", seq);
	if (!event->failed && !event__is_injected(event))
		return fail(-EINVAL,
			    "call %" PRIu64 " did not fail (see 'verbtrace report --failed')", seq);
	choose(chosen, &(struct failure_group){ .first = event, .count = 1 });
	return 0;
}

/* librdmacm turns the failure of a call of its own into an event, which is what the program saw. */
static bool belongs_with(const struct summary *summary, const struct event *event,
			 const struct event *lead)
{
	if (event->kind == EVENT_CM && event->host == lead->host && event->seq == lead->seq)
		return true;
	return event == lead ||
	       g_ptr_array_find((GPtrArray *)peers__findings(summary->peers), event, NULL);
}

int selection__choose(GPtrArray **chosen, const struct summary *summary, uint64_t seq, bool all)
{
	const struct event *lead = summary__lead(summary);

	*chosen = g_ptr_array_new_with_free_func(failure_group__free);
	if (seq)
		return choose_by_seq(*chosen, summary, seq);
	for (guint i = 0; lead && i < summary->groups->len; i++) {
		const struct failure_group *group = summary->groups->pdata[i];

		if (all || belongs_with(summary, group->first, lead))
			choose(*chosen, group);
	}
	return 0;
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
	for (guint i = 0; i < chosen->len; i++) {
		const struct event *event = ((struct failure_group *)chosen->pdata[i])->first;

		/* CM events and findings are derived anew, answers included, at each reading. */
		if ((event->kind == EVENT_CALL || event->kind == EVENT_COMPLETION) &&
		    event->notes && g_str_equal(event->host->path, host->path))
			trace_writer__annotate(writer, &event->seq, 1, event->notes);
	}
	return trace_writer__close(writer);
}
