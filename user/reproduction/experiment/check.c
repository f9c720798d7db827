/* Runs a workload under more and more probes, until they show the checks that refuse its calls. */
#include "reproduction/experiment/check.h"

#include <errno.h>

#include "locate/check/check.h"
#include "locate/code/built_in.h"
#include "locate/debuginfo/debuginfo.h"
#include "recording/origins/branch.h"
#include "reproduction/experiment/origin.h"
#include "util/error.h"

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
	g_free(query->why_unknown);
	query->why_unknown = query->check ? NULL : g_strdup(why);
}

static bool is_outside_rdma(const struct frame *frame)
{
	const struct symbol *function;

	if (!g_str_equal(frame->module ?: "vmlinux", "vmlinux"))
		return false;
	function = built_in__has_rdma() ? kernel__function(frame) : NULL;
	return !function || symbol__is_rest_of_kernel(function);
}

/* An error from the core kernel is put down to the module's call that returned it. */
static void find_frames(struct watched *watched, const struct origin *origin)
{
	const struct frame *frames = (const struct frame *)origin->frames->data;
	size_t first = 0, count = origin->frames->len;

	while (first < count && is_outside_rdma(&frames[first]))
		first++;
	for (size_t i = first < count ? first : 0; i < count && watched->frame_count < MAX_FRAMES;
	     i++) {
		const struct symbol *function = kernel__function(&frames[i]);

		if (!function)
			break;
		watched->frames[watched->frame_count++] = function;
	}
}

/* True if other probes would tell more. */
static bool examine(struct search *search, struct watched *watched)
{
	struct check_query *query = watched->query;
	const GArray *hits = watched->hits;
	struct check_evidence evidence = { hits ? (const struct hit *)hits->data : NULL,
					   hits ? hits->len : 0,
					   watched->frames,
					   watched->frame_count,
					   query->target.err,
					   query->lowering,
					   query->setter };
	unsigned requests = plan__requests(search->plan);

	if (watched->frame_count || query->lowering || query->setter) {
		check__free(query->check);
		query->check = check__find(search->plan, &evidence, search->debug_dir,
					   &query->why_unknown);
	}
	g_clear_pointer(&watched->hits, g_array_unref);
	return plan__requests(search->plan) != requests;
}

static int arm(struct instrument *instrument, struct capture *capture)
{
	struct search *search = (struct search *)instrument;
	int err = search->branches ? 0 : branches__open(&search->branches, capture);

	for (struct watched *watched = search->first; watched < search->end; watched++)
		watched->seen = 0;
	return err ?: branches__arm(search->branches, search->plan, search->first->query->setter);
}

static void on_record(struct instrument *instrument, const void *record, size_t size)
{
	branches__add_record(((struct search *)instrument)->branches, record, size);
}

static void keep_hits(struct watched *watched, GArray *hits)
{
	watched->query->recurred = true;
	if (hits)
		watched->hits = g_array_ref(hits);
	else
		give_up(watched->query, "the check is not known: the probes fired too often");
}

static void on_call(struct instrument *instrument, struct record *call, uint32_t kernel_tid)
{
	struct search *search = (struct search *)instrument;
	g_autoptr(GArray) hits = branches__take_hits(search->branches, kernel_tid);

	for (struct watched *watched = search->first; watched < search->end; watched++)
		if (target__matches(&watched->query->target, &call->call, &watched->seen))
			keep_hits(watched, hits);
}

/* A completion belongs to no call. */
static void after_run(struct instrument *instrument)
{
	struct search *search = (struct search *)instrument;
	g_autoptr(GArray) hits = branches__take_all_hits(search->branches);

	keep_hits(search->first, hits);
}

/* Plans the first probes. False if there can be none. */
static bool start(struct search *search, struct watched *watched)
{
	bool understood = arch__of_host()->decode;

	if (understood && watched->query->origin)
		find_frames(watched, watched->query->origin);
	give_up(watched->query,
		understood ?
			"the check is not known: the code that refused the call was not found" :
			"only the function is known: this architecture's instructions are not understood");
	examine(search, watched);
	/* Where there is nothing to probe, nothing can fail to recur. */
	watched->query->recurred = !watched->frame_count && !watched->query->lowering &&
				   !(watched->query->setter && plan__requests(search->plan));
	return !watched->query->recurred;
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
		.instrument = { .arm = arm,
				.on_record = on_record,
				.on_call = queries->setter ? NULL : on_call,
				.disarm = queries->setter ? after_run : NULL },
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
			debuginfo__add_lines(queries[i].check, debug_dir);
	}
	return err;
}

static bool is_current(const struct origin *origin)
{
	struct image *image;

	return origin && origin->frames->len && !kernel__image(origin->frame.module, &image) &&
	       g_str_equal(image__build_id(image), origin->frame.build_id ?: "");
}

int experiment__find_check(struct recorder *recorder, struct check_query *query,
			   const char *debug_dir)
{
	int err = 0;

	if (!is_current(query->origin)) {
		origin__clear(&query->origin);
		err = experiment__find_origin(recorder, query->workload, &query->target,
					      &query->origin);
	}
	err = err ?: experiment__find_checks(recorder, query, 1, debug_dir);
	return err || query->recurred ? err :
					fail(-ENOENT, "the failure did not recur under the probes");
}

void check_query__clear(struct check_query *query)
{
	origin__clear(&query->origin);
	check__clear(&query->check);
	g_clear_pointer(&query->why_unknown, g_free);
}
