/* An injector's account of the allocations and firmware commands inside the calls of one run. */
#include "reproduction/inject/steps.h"

#include "util/clock.h"
#include "util/error.h"
#include "util/json.h"

#define LOOKS 5
#define MICROSECONDS_BETWEEN_LOOKS 200000
#define MOST_NOTICES 8

int steps__open(struct steps **result)
{
	struct steps steps = { 0 };
	int err = inside__open(&steps.inside);

	if (err)
		return err;
	steps.waiting = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref);
	*result = g_memdup2(&steps, sizeof(steps));
	return 0;
}

void steps__close(struct steps *steps)
{
	if (!steps)
		return;
	inside__close(steps->inside);
	g_hash_table_unref(steps->waiting);
	g_free(steps);
}

void steps__begin_run(struct steps *steps, bool listing)
{
	steps->listing = listing;
	steps->start = clock__now();
	steps->failed = (struct failed_step){ 0 };
	g_hash_table_remove_all(steps->waiting);
}

void steps__on_record(struct steps *steps, const struct ring_step *step)
{
	gpointer tid = GUINT_TO_POINTER(step->header.tid);
	GArray *list = g_hash_table_lookup(steps->waiting, tid);

	if (!list) {
		list = g_array_new(FALSE, FALSE, sizeof(*step));
		g_hash_table_insert(steps->waiting, tid, list);
	}
	g_array_append_val(list, *step);
	if (!steps->listing)
		steps->failed =
			(struct failed_step){ inside__site(steps->inside, step->kind, step->site) };
}

static json_t *list_sites(const GArray *list)
{
	json_t *kinds = json_array();

	for (int kind = 0; kind < STEP_KINDS; kind++)
		json_array_append_new(kinds, json_array());
	for (guint i = 0; i < list->len; i++) {
		const struct ring_step *step = &g_array_index(list, struct ring_step, i);

		json_array_append_new(json_array_get(kinds, step->kind), json_integer(step->site));
	}
	return kinds;
}

void steps__on_call(struct steps *steps, struct record *call, uint32_t kernel_tid)
{
	g_autoptr(GArray) list = NULL;
	const struct ring_step *first;
	json_t *note;

	if (!g_hash_table_steal_extended(steps->waiting, GUINT_TO_POINTER(kernel_tid), NULL,
					 (gpointer *)&list))
		return;
	if (steps->listing) {
		json__put(call__notes(call), "steps", list_sites(list));
		return;
	}
	first = &g_array_index(list, struct ring_step, 0);
	steps->failed = (struct failed_step){ inside__site(steps->inside, first->kind, first->site),
					      true, call->call.err };
	note = json_object();
	site__write(steps->failed.site, note);
	json__put(call__notes(call), "failed_step", note);
}

static void report_site(const char *what, const char *text, const struct site *site)
{
	g_autofree char *callers = site__callers(site);

	notice("%s: %s (%s)", what, text, callers);
}

void steps__report(struct steps *steps)
{
	g_autoptr(GArray) leaks = NULL;
	g_autofree char *failed = NULL;

	if (!steps->failed.site)
		return;
	failed = site__describe(steps->failed.site);
	report_site("failed", failed, steps->failed.site);
	for (int look = 0; look < LOOKS && (!leaks || leaks->len); look++) {
		g_usleep(look ? MICROSECONDS_BETWEEN_LOOKS : 0);
		if (inside__unfreed(steps->inside, steps->start, &leaks)) {
			notice("%s", error__text());
			return;
		}
	}
	for (guint i = 0; i < MIN(leaks->len, MOST_NOTICES); i++) {
		const struct leak *leak = &g_array_index(leaks, struct leak, i);
		g_autofree char *text = leak__describe(leak);

		report_site("not freed", text, leak->site);
	}
	if (leaks->len > MOST_NOTICES)
		notice("not freed: memory from %u more stacks", leaks->len - MOST_NOTICES);
	if (leaks->len)
		notice("one run cannot tell a leak from a cache: 'verbtrace sweep --inside' can");
}
