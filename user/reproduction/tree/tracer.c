/*
 * The first run shows which functions a call enters. They get return probes, and the next run gives
 * the tree. A run that enters other functions, or that loses an event, is repeated.
 */
#include "reproduction/tree/tracer.h"

#include <errno.h>
#include <sys/utsname.h>

#include "recording/ftrace/ftrace.h"
#include "recording/host/ftrace_fs.h"
#include "reproduction/tree/build.h"
#include "util/error.h"
#include "util/intern.h"
#include "util/progress.h"

#define MAX_RUNS 6

struct tracer {
	struct ftrace *ftrace;
	const char *debug_dir;
	GHashTable *functions; /* from any traced address to its struct traced_function */
	GHashTable *probed; /* the addresses of the functions that have return probes */
};

/* Looks up each function of @entries, and has its returns traced. Fails if any were not before. */
static int probe_returns(struct tracer *tracer, const GArray *entries)
{
	unsigned before = g_hash_table_size(tracer->probed);

	for_each_element(const struct ftrace_entry, entry, entries) {
		void *key = GSIZE_TO_POINTER(entry->function);
		struct traced_function *function = g_hash_table_lookup(tracer->functions, key);

		if (!function)
			function = traced_function__new(entry->function, tracer->debug_dir);
		if (!function)
			return fail(-ENOENT, "it enters a function that has no symbol");
		if (!g_hash_table_contains(tracer->functions, key))
			g_hash_table_insert(tracer->functions, key, function);
		key = GSIZE_TO_POINTER(function->address);
		if (g_hash_table_contains(tracer->probed, key))
			continue;
		if (ftrace__add_return(tracer->ftrace, function->address))
			return fail(-EOPNOTSUPP, "%s: %s", function->node.function, error__text());
		g_hash_table_add(tracer->probed, key);
	}
	return before == g_hash_table_size(tracer->probed) ?
		       0 :
		       fail(-EAGAIN, "each run entered other functions");
}

/* A replay that ends otherwise, or in other code, is not what the diagnosis is about. */
static bool fits_diagnosis(const struct event *call, const struct trace_query *query)
{
	const struct diagnosis *diagnosis = event__diagnosis(call);
	const struct frame *frame = diagnosis->check  ? &diagnosis->check->frame :
				    diagnosis->origin ? &diagnosis->origin->frame :
							NULL;
	struct image *image;

	return frame && frame->module && query->target.err == call->call.err &&
	       !kernel__image(frame->module, &image) &&
	       !g_strcmp0(image__build_id(image), frame->build_id);
}

static int take_tree(struct tracer *tracer, const struct event *call,
		     const struct trace_query *query)
{
	struct diagnosis *diagnosis = event__diagnosis(call);
	struct utsname kernel;
	int err;

	if (!query->recurred)
		return fail(-ENOENT, "it did not end alike when it was run again");
	if (!query->entries)
		return fail(-ENOBUFS,
			    "the function tracer's buffer overflowed, so events were lost");
	err = probe_returns(tracer, query->entries) ?:
		      call_tree__build(&diagnosis->tree, query->entries, tracer->functions,
				       query->target.err);
	if (err)
		return err;
	diagnosis->tree->kernel = uname(&kernel) ? NULL : intern(kernel.release);
	if (fits_diagnosis(call, query))
		call_tree__mark(diagnosis->tree, diagnosis);
	return 0;
}

/* Leaves no entries in a query that has no tree yet. True if another run may give one. */
static bool take_trees(struct tracer *tracer, struct trace_query *queries,
		       struct tree_answer *answers, size_t count)
{
	bool again = false;

	for (size_t i = 0; i < count; i++) {
		int err = event__diagnosis(answers[i].call)->tree ?
				  0 :
				  take_tree(tracer, answers[i].call, &queries[i]);

		if (!err)
			continue;
		answers[i].trouble = intern(error__text());
		again |= err == -EAGAIN;
		queries[i].recurred = false;
		g_clear_pointer(&queries[i].entries, g_array_unref);
	}
	return again;
}

int call_trees__trace(struct investigation *investigation, struct trace_query *queries,
		      struct tree_answer *answers, size_t count)
{
	progress_auto *stage = progress__start("tracing the path");
	g_autoptr(GHashTable) functions = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	g_autoptr(GHashTable) probed = g_hash_table_new(NULL, NULL);
	struct tracer tracer = { NULL, investigation->debug_dir, functions, probed };
	int err = recorder__open(&investigation->recorder, HOOKS_AUTO);

	if (err)
		return err;
	tracefs__clear_abandoned();
	err = ftrace__start(&tracer.ftrace);
	for (int run = 0; !err && run < MAX_RUNS; run++) {
		err = trace_queries__run(investigation->recorder, tracer.ftrace, queries, count);
		if (!err && !take_trees(&tracer, queries, answers, count))
			break;
	}
	for (size_t i = 0; i < count; i++)
		g_clear_pointer(&queries[i].entries, g_array_unref);
	ftrace__stop(tracer.ftrace);
	return err;
}
