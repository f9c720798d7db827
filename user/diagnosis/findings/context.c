/* Finds what a process's surroundings did to it: no device to open, and pages that it lost. */
#include <inttypes.h>

#include "diagnosis/findings/run.h"
#include "model/lost_pages.h"
#include "model/obstacle.h"
#include "util/json.h"

/* The set of the command's words, with "mlx5_0" of "DEVICES=mlx5_0:1" among them. */
static GHashTable *command_words(const struct run *run)
{
	GHashTable *words = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

	for_each_json(word, json__at(run->recording->host->facts, "command")) {
		g_autofree char **parts =
			g_strsplit_set(json_string_value(word) ?: "", " =:,;", -1);

		for (char **part = parts; *part; part++)
			g_hash_table_add(words, *part);
	}
	return words;
}

/* A container often has only some of the host's devices, and misses none of the others. */
static bool judge_obstacle(struct run *run, const struct event *event,
			   const struct obstacle *obstacle, GHashTable *words)
{
	const struct seen_process *process = run__process(run, event->pid);
	struct event *finding;

	if (obstacle->usable &&
	    !(obstacle->device && g_hash_table_contains(words, obstacle->device)))
		return false;
	finding =
		run__add_finding(run, event, "device_unavailable", "%s", event__text(event) ?: "");
	json__put(finding->notes, "call_site", json_incref(json__at(event->notes, "call_site")));
	obstacle__explain(obstacle, &event__diagnosis(finding)->cause);
	/* The library only passed the trouble on. */
	if (process->failure && process->failure->call.route == ROUTE_LIBRARY)
		process->failure->consequence = true;
	return obstacle->process_failed || obstacle->kind == OBSTACLE_NO_DESCRIPTOR;
}

static struct cause *add_loss(struct run *run, const struct event *event, const char *type,
			      const struct seen_ending *exit)
{
	struct event *finding = run__add_finding(run, event, type, "%s", event__text(event) ?: "");

	if (exit)
		json__put(finding->notes, "call_site",
			  json_incref(json__at(exit->event->notes, "call_site")));
	return &event__diagnosis(finding)->cause;
}

static bool blame_fork_protection(struct run *run, const struct event *event,
				  const struct lost_pages *lost)
{
	struct cause *cause =
		add_loss(run, event, "fork_fault", run__process(run, event->pid)->exit);
	bool inside = lost->start - lost->address < lost->length;

	cause__set(
		cause, "fork_protected_page",
		"Fork protection (ibv_fork_init, MADV_DONTFORK) takes the whole pages of the region "
		"%s, %" PRIu64 " bytes at 0x%" PRIx64
		", from a child of fork(). The child touched %s",
		event->object ? event->object->name : "?", lost->length, lost->address,
		inside ? "the region itself" : "other data that shares a page with the region");
	return cause__advise(
		cause,
		"%s; or do without ibv_fork_init and RDMAV_FORK_SAFE, which Linux 5.12 made needless",
		inside ? "keep the child away from registered memory" :
			 "give registered memory whole pages of its own, as posix_memalign() can");
}

/*
 * The keys of requests are not recorded. What tells that these may have been used is a failure with
 * no other cause, a later send, or a region that the program never gave up.
 */
static bool judge_stale_region(struct run *run, const struct event *event,
			       const struct lost_pages *lost)
{
	const struct seen_process *process = run__process(run, event->pid);
	const struct ending *end = process->exit ? &process->exit->ending : NULL;
	bool failed = end && (!end->signal || signal__is_crash(end->signal)) && !process->failure &&
		      !process->interrupt;
	bool kept = lost->abandoned && lost->loss == LOSS_UNMAPPED && !end && !process->interrupt;
	struct cause *cause;

	if (!(failed || kept || lost->then_sent) || !event->object || lost->has_cache ||
	    run->recording->has_gaps)
		return false;
	cause = add_loss(run, event, "stale_region", NULL);
	cause__set(
		cause, "stale_region",
		"The range of the region %s was %s while it was still registered, and the program now has "
		"new pages there. The region keeps the old pages, so any request with its keys sends stale "
		"data, or delivers where the program no longer looks",
		event->object->name,
		lost->loss == LOSS_DISCARDED ? "discarded with madvise()" : "unmapped");
	if (lost->then_sent)
		cause__append(cause, ". The program went on to post sends");
	cause__advise(cause, "deregister memory before it is freed or unmapped, and register it "
			     "again afterwards; a cache of registrations must drop such a region");
	return failed;
}

bool run__find_in_context(struct run *run)
{
	g_autoptr(GHashTable) words = command_words(run);
	struct obstacle obstacle;
	struct lost_pages lost;
	bool explains = false;

	for_each_pointer(const struct event, event, run->context)
		if (obstacle__read(&obstacle, event->notes))
			explains |= judge_obstacle(run, event, &obstacle, words);
		else if (lost_pages__read(&lost, event->notes))
			explains |= lost.loss == LOSS_IN_CHILD ?
					    blame_fork_protection(run, event, &lost) :
					    judge_stale_region(run, event, &lost);
	return explains;
}
