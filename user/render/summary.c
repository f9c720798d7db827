/* Writes the counts, the grouped failures and the table of verbs. */
#include "render/summary.h"

#include <inttypes.h>

#include "render/failure.h"
#include "render/line.h"
#include "util/json.h"

#define GROUPS_AFTER_RECORDING 5

static void add_count(struct pen *pen, enum tone tone, uint64_t count, const char *what)
{
	if (count)
		pen__add(pen, tone, ", %" PRIu64 " %s", count, what);
}

static uint64_t count_kind(const struct digest *digest, enum event_kind kind)
{
	uint64_t count = 0;

	for (guint i = 0; i < digest->groups->len; i++) {
		const struct failure_group *group = digest->groups->pdata[i];

		count += group->first->kind == kind ? group->count : 0;
	}
	return count;
}

static void add_plural(struct pen *pen, uint64_t count, const char *noun)
{
	g_autofree char *what = g_strconcat(noun, count == 1 ? "" : "s", NULL);

	add_count(pen, TONE_PLAIN, count, what);
}

void summary__add_counts(struct pen *pen, const struct digest *digest)
{
	pen__add(pen, TONE_PLAIN, "%" PRIu64 " call%s, %" PRIu64 " failed", digest->calls,
		 digest->calls == 1 ? "" : "s", digest->failed);
	add_plural(pen, count_kind(digest, EVENT_COMPLETION), "error completion");
	add_plural(pen, count_kind(digest, EVENT_CM) + count_kind(digest, EVENT_ASYNC),
		   "error event");
	add_plural(pen, count_kind(digest, EVENT_FINDING), "finding");
	add_count(pen, TONE_PLAIN, digest->recovered, "recovered");
	add_count(pen, TONE_PLAIN, digest->injected, "injected");
	add_count(pen, TONE_BAD, digest->lost, "lost");
}

static void add_recoveries(struct pen *pen, const GPtrArray *recoveries)
{
	if (recoveries->len)
		pen__end_line(pen);
	for (guint i = 0; i < recoveries->len; i++) {
		const struct failure_group *group = recoveries->pdata[i];
		const struct event *first = group->first;

		if (first->kind == EVENT_CALL)
			pen__add(pen, TONE_FAINT,
				 "recovered: the program tried again and got past %" PRIu64
				 " %s from %s",
				 group->count, errno__name(first->call.err), event__verb(first));
		else
			pen__add(pen, TONE_FAINT,
				 "recovered: the program got its connection despite %" PRIu64 " %s",
				 group->count, line__outcome(first));
		pen__add(pen, TONE_FAINT, " (first: call %" PRIu64 ")", first->seq);
		pen__end_line(pen);
	}
}

static void add_groups(struct pen *pen, const struct digest *digest, unsigned most)
{
	uint64_t unshown = digest->ungrouped;

	for (guint i = 0; i < digest->groups->len; i++) {
		const struct failure_group *group = digest->groups->pdata[i];

		if (i >= most) {
			unshown += group->count;
			continue;
		}
		pen__end_line(pen);
		failure__add(pen, group, digest->hosts->len > 1);
	}
	if (unshown) {
		pen__end_line(pen);
		pen__add(pen, TONE_PLAIN, "and %" PRIu64 " more: see 'verbtrace report --failed%s'",
			 unshown, digest->ungrouped ? " --json" : "");
		pen__end_line(pen);
	}
}

void summary__add_failures(struct pen *pen, const struct digest *digest, unsigned most)
{
	add_groups(pen, digest, most);
	add_recoveries(pen, digest->recoveries);
}

void summary__add_verbs(struct pen *pen, const struct digest *digest)
{
	pen__add(pen, TONE_STRONG, "%-28s %10s %8s %12s %12s", "verb", "calls", "failed", "mean us",
		 "longest us");
	pen__end_line(pen);
	for (guint i = 0; i < digest->verbs->len; i++) {
		const struct verb_stats *stats = digest->verbs->pdata[i];

		pen__add(pen, TONE_PLAIN, "%-28s %10" PRIu64 " %8" PRIu64 " %12.1f %12.1f",
			 stats->verb, stats->calls, stats->failed,
			 (double)stats->total_ns / (double)stats->calls / 1e3,
			 (double)stats->longest_ns / 1e3);
		pen__end_line(pen);
	}
}

static bool can_be_explained(const struct digest *digest)
{
	const struct event *lead = digest__lead(digest);

	return lead && lead->kind == EVENT_CALL && !event__is_injected(lead) &&
	       !json__at(lead->notes, "cause");
}

int summary__print_recording(FILE *out, const char *path, bool suspect_library)
{
	digest_autoptr *digest = NULL;
	pen_auto pen = pen__for(out);
	int err = digest__read(&digest, (const char *[]){ path, NULL });

	if (err)
		return err;
	pen__add(&pen, TONE_PLAIN, "%s: ", g_get_prgname());
	summary__add_counts(&pen, digest);
	pen__add(&pen, TONE_PLAIN, "; saved %s", path);
	pen__end_line(&pen);
	add_groups(&pen, digest, GROUPS_AFTER_RECORDING);
	if (can_be_explained(digest)) {
		pen__end_line(&pen);
		pen__add(&pen, TONE_PLAIN, "For the exact check and a fix: verbtrace explain %s",
			 path);
		pen__end_line(&pen);
	} else if (suspect_library && digest->calls && !digest__lead(digest)) {
		pen__add(
			&pen, TONE_PLAIN,
			"If a verb failed all the same, the library refused it: --library records that too");
		pen__end_line(&pen);
	}
	pen__flush(&pen, out);
	return 0;
}
