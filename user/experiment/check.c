/* Runs a workload under more and more probes, until they show the checks that refuse its calls. */
#include "experiment/check.h"

#include <errno.h>

#include "experiment/origin.h"
#include "locate/branch.h"
#include "locate/check.h"
#include "locate/debuginfo.h"
#include "util/error.h"
#include "util/json.h"

/* Most checks take one run. Each predicate, and each value that was missed, may take another. */
#define MAX_RUNS 7
#define PROBES_PER_QUERY 600
#define MAX_FRAMES 8

struct watched {
	struct check_query *query;
	const struct symbol *frames[MAX_FRAMES];
	size_t frame_count;
	unsigned seen, runs;
	bool wants_run;
	GArray *hits; /* of the run in progress, once it has failed there */
};

struct search {
	struct instrument instrument;
	struct plan *plan;
	struct branches *branches;
	struct watched *watched;
	size_t count;
	const char *debug_dir;
	const struct workload *running;
};

static void give_up(struct check_query *query, const char *why)
{
	if (!json__at(query->notes, "check"))
		json__put(query->notes, "check_unknown", json__string(why));
}

static const struct symbol *frame_function(const json_t *frame)
{
	int64_t namesakes = json__number(frame, "namesakes_before", 0);
	const struct symbol *symbols;
	struct image *image;
	size_t count;

	if (kernel__image(json__text(frame, "module", ""), &image))
		return NULL;
	symbols = image__symbols(image, &count);
	for (size_t i = 0; i < count; i++)
		if (g_str_equal(symbols[i].name, json__text(frame, "symbol", "")) && !namesakes--)
			return symbols[i].kind == SYMBOL_FUNCTION ? symbol__function(&symbols[i]) :
								    NULL;
	return NULL;
}

static bool in_module(const json_t *frame)
{
	return !g_str_equal(json__text(frame, "module", "vmlinux"), "vmlinux");
}

/* An error from the core kernel is put down to the module's call that returned it. */
static void find_frames(struct watched *watched)
{
	json_t *frames = json__at(watched->query->notes, "frames");
	size_t first = 0, count = json_array_size(frames);

	while (first < count && !in_module(json_array_get(frames, first)))
		first++;
	for (size_t i = first < count ? first : 0; i < count && watched->frame_count < MAX_FRAMES;
	     i++) {
		const struct symbol *function = frame_function(json_array_get(frames, i));

		if (!function)
			break;
		watched->frames[watched->frame_count++] = function;
	}
}

static void examine(struct search *search, struct watched *watched)
{
	const GArray *hits = watched->hits;
	struct evidence evidence = { hits ? (const struct hit *)hits->data : NULL,
				     hits ? hits->len : 0, watched->frames, watched->frame_count,
				     watched->query->target.err };
	unsigned requests = plan__requests(search->plan);

	if (watched->frame_count)
		check__find(search->plan, &evidence, search->debug_dir, watched->query->notes);
	watched->wants_run = plan__requests(search->plan) != requests;
	g_clear_pointer(&watched->hits, g_array_unref);
}

static int arm(struct instrument *instrument, struct capture *capture)
{
	struct search *search = (struct search *)instrument;
	int err = search->branches ? 0 : branches__open(&search->branches, capture);

	for (size_t i = 0; i < search->count; i++)
		search->watched[i].seen = 0;
	return err ?: branches__arm(search->branches, search->plan);
}

static void on_record(struct instrument *instrument, const void *record, size_t size)
{
	branches__add_record(((struct search *)instrument)->branches, record, size);
}

static void on_call(struct instrument *instrument, struct record *call, uint32_t kernel_tid)
{
	struct search *search = (struct search *)instrument;
	g_autoptr(GArray) hits = branches__take_hits(search->branches, kernel_tid);

	for (size_t i = 0; i < search->count; i++) {
		struct watched *watched = &search->watched[i];

		if (watched->query->workload != search->running ||
		    !target__matches(&watched->query->target, &call->call, &watched->seen))
			continue;
		watched->query->recurred = true;
		if (hits)
			watched->hits = g_array_ref(hits);
		else
			give_up(watched->query,
				"the check is not known: the probes fired too often");
	}
}

static int run(struct search *search, struct recorder *recorder, const struct workload *workload)
{
	struct instrument *const instruments[] = { &search->instrument, NULL };
	struct run_result result;
	int err;

	search->running = workload;
	err = recorder__run(recorder, workload, instruments, NULL, &result);
	if (!err && result.interrupted)
		return fail(-EINTR, "the search for the check was interrupted");
	for (size_t i = 0; i < search->count && !err; i++) {
		struct watched *watched = &search->watched[i];

		if (watched->query->workload != workload)
			continue;
		watched->runs++;
		if (watched->hits)
			examine(search, watched);
		else
			watched->wants_run = false;
	}
	return err;
}

static int run_until_settled(struct search *search, struct recorder *recorder)
{
	int err = 0;

	for (unsigned round = 0; round < MAX_RUNS; round++)
		for (size_t i = 0; i < search->count && !err; i++)
			if (search->watched[i].wants_run && search->watched[i].runs <= round)
				err = run(search, recorder, search->watched[i].query->workload);
	return err;
}

int experiment__find_checks(struct recorder *recorder, struct check_query *queries, size_t count,
			    const char *debug_dir)
{
	struct search search = {
		.instrument = { .arm = arm, .on_record = on_record, .on_call = on_call },
		.plan = plan__new(PROBES_PER_QUERY * count),
		.watched = g_new0(struct watched, count),
		.count = count,
		.debug_dir = debug_dir,
	};
	int err;

	for (size_t i = 0; i < count; i++) {
		search.watched[i].query = &queries[i];
		if (insn__abi())
			find_frames(&search.watched[i]);
		give_up(&queries[i],
			insn__abi() ?
				"the check is not known: the code that refused the call was not found" :
				"only the function is known: exact checks need x86-64");
		examine(&search, &search.watched[i]);
		/* Where there is nothing to probe, nothing can fail to recur. */
		queries[i].recurred = !search.watched[i].wants_run;
	}
	err = run_until_settled(&search, recorder);
	branches__close(search.branches);
	for (size_t i = 0; i < count; i++) {
		g_clear_pointer(&search.watched[i].hits, g_array_unref);
		/* Without debug info, the check stands as it is. */
		debuginfo__add_lines(queries[i].notes, debug_dir);
	}
	plan__free(search.plan);
	g_free(search.watched);
	return err;
}

static bool has_current_origin(const json_t *notes)
{
	struct image *image;

	return json_array_size(json__at(notes, "frames")) &&
	       !kernel__image(json__text(notes, "origin.module", ""), &image) &&
	       g_str_equal(image__build_id(image), json__text(notes, "origin.build_id", ""));
}

int experiment__find_check(struct recorder *recorder, const struct workload *workload,
			   const struct target *target, const char *debug_dir, json_t **notes)
{
	struct check_query query = { workload, *target, *notes = *notes ?: json_object(), false };
	json_t *origin = NULL;
	int err;

	if (!has_current_origin(*notes)) {
		err = experiment__find_origin(recorder, workload, target, &origin);
		if (err)
			return err;
		json_object_del(*notes, "frames");
		json_object_update_new(*notes, origin);
	}
	err = experiment__find_checks(recorder, &query, 1, debug_dir);
	if (err || query.recurred)
		return err;
	json_object_del(*notes, "check_unknown");
	return fail(-ENOENT, "the failure did not recur under the probes");
}
