/* Writes the counts, the grouped failures and the table of verbs. */
#include "render/overview.h"

#include <inttypes.h>

#include "recording/decode/finding.h"
#include "render/by_section.h"
#include "render/failure.h"
#include "render/finding.h"
#include "render/line.h"
#include "util/text.h"

#define GROUPS_AFTER_RECORDING 5
#define SECTIONS_AFTER_RECORDING 40

static void add_count(struct text_writer *writer, enum tone tone, uint64_t count, const char *what)
{
	if (count)
		text_writer__add(writer, tone, ", %" PRIu64 " %s", count, what);
}

static uint64_t count_kind(const struct summary *summary, enum event_kind kind)
{
	uint64_t count = 0;

	for_each_pointer(const struct failure_group, group, summary->groups)
		count += group->first->kind == kind ? group->count : 0;
	return count;
}

static void add_plural(struct text_writer *writer, uint64_t count, const char *noun)
{
	g_autofree char *what = g_strconcat(noun, count == 1 ? "" : "s", NULL);

	add_count(writer, TONE_PLAIN, count, what);
}

void overview__add_counts(struct text_writer *writer, const struct summary *summary)
{
	text_writer__add(writer, TONE_PLAIN, "%" PRIu64 " call%s, %" PRIu64 " failed",
			 summary->calls, summary->calls == 1 ? "" : "s", summary->failed);
	add_plural(writer, count_kind(summary, EVENT_COMPLETION), "error completion");
	add_plural(writer, count_kind(summary, EVENT_CM) + count_kind(summary, EVENT_ASYNC),
		   "error event");
	add_plural(writer, count_kind(summary, EVENT_FINDING), "finding");
	add_count(writer, TONE_PLAIN, summary->recovered, "recovered");
	add_count(writer, TONE_PLAIN, summary->injected, "injected");
	add_count(writer, TONE_BAD, summary->lost, "lost");
	if (!summary->hidden_calls && !summary->hidden_failures)
		return;
	text_writer__add(writer, TONE_PLAIN, "; the filter hides %" PRIu64 " call%s",
			 summary->hidden_calls, summary->hidden_calls == 1 ? "" : "s");
	add_plural(writer, summary->hidden_failures, "failure");
}

static void add_recoveries(struct text_writer *writer, const GPtrArray *recoveries)
{
	if (recoveries->len)
		text_writer__end_line(writer);
	for_each_pointer(const struct failure_group, group, recoveries) {
		const struct event *first = group->first;

		if (first->kind == EVENT_CALL)
			text_writer__add(writer, TONE_FAINT,
					 "recovered: the program got past %" PRIu64 " %s from %s",
					 group->count, errno__name(first->call.err),
					 event__verb(first));
		else
			text_writer__add(
				writer, TONE_FAINT,
				"recovered: the program got its connection despite %" PRIu64 " %s",
				group->count, line__outcome(first));
		text_writer__line(writer, TONE_FAINT, " (first: call %" PRIu64 ")", first->seq);
	}
}

static void add_groups(struct text_writer *writer, const struct summary *summary, unsigned most)
{
	g_autoptr(GPtrArray) groups = by_section__order_groups(summary);
	uint64_t unshown = summary->ungrouped;
	unsigned failures = 0, warnings = 0;

	for_each_pointer(const struct failure_group, group, groups) {
		/* The kernel's warnings come last, and no number of failures may crowd them out. */
		bool is_warning = !g_strcmp0(finding__type(group->first), "kernel_warning");

		if ((is_warning ? warnings++ : failures++) >= most) {
			unshown += group->count;
			continue;
		}
		text_writer__end_line(writer);
		failure__add(writer, group, summary->hosts->len > 1);
	}
	if (unshown) {
		text_writer__end_line(writer);
		text_writer__line(writer, TONE_PLAIN,
				  "and %" PRIu64 " more: see 'verbtrace report --failed%s'",
				  unshown, summary->ungrouped ? " --json" : "");
	}
}

void overview__add_failures(struct text_writer *writer, const struct summary *summary,
			    unsigned most)
{
	add_groups(writer, summary, most);
	add_recoveries(writer, summary->recoveries);
	by_section__add_table(writer, summary, most);
	finding__add_remark(writer, summary->remark);
}

void overview__add_verbs(struct text_writer *writer, const struct summary *summary)
{
	int width = 28;

	for_each_pointer(const struct verb_stats, stats, summary->verbs)
		width = MAX(width, (int)strlen(stats->verb));
	text_writer__line(writer, TONE_STRONG, "%-*s %10s %8s %12s %12s", width, "verb", "calls",
			  "failed", "mean us", "longest us");
	for_each_pointer(const struct verb_stats, stats, summary->verbs)
		text_writer__line(writer, TONE_PLAIN,
				  "%-*s %10" PRIu64 " %8" PRIu64 " %12.1f %12.1f", width,
				  stats->verb, stats->calls, stats->failed,
				  (double)stats->total_ns / (double)stats->calls / 1e3,
				  (double)stats->longest_ns / 1e3);
}

static bool can_be_explained(const struct summary *summary)
{
	const struct event *lead = summary__lead(summary);

	return lead && lead->kind == EVENT_CALL && !event__is_injected(lead) &&
	       !event__diagnosis(lead)->cause.text;
}

int overview__print_recording(FILE *out, const char *path)
{
	summary_autoptr *summary = NULL;
	text_writer_auto writer = text_writer__for(out);
	int err = summary__read(&summary, (const char *[]){ path, NULL });

	if (err)
		return err;
	text_writer__add(&writer, TONE_PLAIN, "%s: ", g_get_prgname());
	overview__add_counts(&writer, summary);
	text_writer__line(&writer, TONE_PLAIN, "; saved %s", path);
	if (by_section__have_failures(summary))
		by_section__add_table(&writer, summary, SECTIONS_AFTER_RECORDING);
	else
		add_groups(&writer, summary, GROUPS_AFTER_RECORDING);
	if (can_be_explained(summary) || by_section__have_failures(summary)) {
		g_autofree char *word = text__shell_word(path);

		text_writer__end_line(&writer);
		text_writer__line(&writer, TONE_PLAIN,
				  "For the exact check and a fix: verbtrace explain %s%s%s",
				  by_section__have_failures(summary) ? "--call SEQ " : "",
				  *path == '-' ? "./" : "", word);
	}
	finding__add_remark(&writer, summary->remark);
	text_writer__flush(&writer, out);
	return 0;
}
