/* Runs a workload under more and more probes, until they show the checks that refuse its calls. */
#include "reproduction/experiment/check.h"

#include <errno.h>

#include "locate/check/check.h"
#include "locate/debuginfo/debuginfo.h"
#include "recording/probes/branch.h"
#include "reproduction/experiment/origin.h"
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
	unsigned seen;
	GArray *hits; /* of the run in progress, once it has failed there */
};

struct search {
	struct instrument instrument;
	struct plan *plan;
	struct branches *branches;
	struct recorder *recorder;
	const char *debug_dir;
	struct watched *first, *end; /* those of the workload that is being run */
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

/* True if other probes would tell more. */
static bool examine(struct search *search, struct watched *watched)
{
	const GArray *hits = watched->hits;
	struct check_evidence evidence = { hits ? (const struct hit *)hits->data : NULL,
					   hits ? hits->len : 0, watched->frames,
					   watched->frame_count, watched->query->target.err };
	unsigned requests = plan__requests(search->plan);

	if (watched->frame_count)
		check__find(search->plan, &evidence, search->debug_dir, watched->query->notes);
	g_clear_pointer(&watched->hits, g_array_unref);
	return plan__requests(search->plan) != requests;
}

static int arm(struct instrument *instrument, struct capture *capture)
{
	struct search *search = (struct search *)instrument;
	int err = search->branches ? 0 : branches__open(&search->branches, capture);

	for (struct watched *watched = search->first; watched < search->end; watched++)
		watched->seen = 0;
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

	for (struct watched *watched = search->first; watched < search->end; watched++) {
		if (!target__matches(&watched->query->target, &call->call, &watched->seen))
			continue;
		watched->query->recurred = true;
		if (hits)
			watched->hits = g_array_ref(hits);
		else
			give_up(watched->query,
				"the check is not known: the probes fired too often");
	}
}

/* Plans the first probes. False if there can be none. */
static bool start(struct search *search, struct watched *watched)
{
	if (insn__abi())
		find_frames(watched);
	give_up(watched->query,
		insn__abi() ?
			"the check is not known: the code that refused the call was not found" :
			"only the function is known: exact checks need x86-64");
	examine(search, watched);
	/* Where there is nothing to probe, nothing can fail to recur. */
	watched->query->recurred = !watched->frame_count;
	return watched->frame_count;
}

/* Settles the queries from @first to @end, which share a workload. */
static int settle(struct search *search, struct watched *first, struct watched *end)
{
	struct instrument *const instruments[] = { &search->instrument, NULL };
	bool wants_run = false;

	search->first = first;
	search->end = end;
	for (struct watched *watched = first; watched < end; watched++)
		wants_run |= start(search, watched);
	for (int run = 0; run < MAX_RUNS && wants_run; run++) {
		struct run_result result;
		int err = recorder__run(search->recorder, first->query->workload, instruments, NULL,
					&result);

		if (!err && result.interrupted)
			err = fail(-EINTR, "the search for the check was interrupted");
		if (err)
			return err;
		wants_run = false;
		for (struct watched *watched = first; watched < end; watched++)
			wants_run |= watched->hits && examine(search, watched);
	}
	return 0;
}

int experiment__find_checks(struct recorder *recorder, struct check_query *queries, size_t count,
			    const char *debug_dir)
{
	g_autofree struct watched *watched = g_new0(struct watched, count);
	struct search search = {
		.instrument = { .arm = arm, .on_record = on_record, .on_call = on_call },
		.recorder = recorder,
		.plan = plan__new(PROBES_PER_QUERY * count),
		.debug_dir = debug_dir,
	};
	int err = 0;

	for (size_t first = 0, end = 0; first < count && !err; first = end) {
		for (; end < count && queries[end].workload == queries[first].workload; end++)
			watched[end].query = &queries[end];
		err = settle(&search, &watched[first], &watched[end]);
	}
	branches__close(search.branches);
	plan__free(search.plan);
	for (size_t i = 0; i < count; i++) {
		g_clear_pointer(&watched[i].hits, g_array_unref);
		/* Without debug info, the check stands as it is. */
		if (!err)
			debuginfo__add_lines(queries[i].notes, debug_dir);
	}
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
