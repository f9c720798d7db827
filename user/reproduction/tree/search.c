/* Chooses how each call is made again: by its scenario, by a replay, or by its program. */
#include "reproduction/tree/search.h"

#include <errno.h>
#include <inttypes.h>

#include "recording/decode/decoder.h"
#include "reproduction/experiment/replay.h"
#include "reproduction/extract/extract.h"
#include "reproduction/scenario/step.h"
#include "reproduction/tree/tracer.h"
#include "util/error.h"

#define MAX_CALLS 64

struct wanted_call {
	struct failure_group *group; /* its own, for a call that nobody chose */
	const struct event *call;
	struct scenario *slice;
	struct replay *replay;
};

struct tree_search {
	struct investigation *investigation;
	struct replay *whole; /* of the recording's scenario, or NULL */
	GArray *calls; /* of struct wanted_call */
	GArray *queries; /* of struct trace_query, one for each of those */
	GArray *answers; /* of struct tree_answer, likewise */
};

static void wanted_call__clear(void *data)
{
	struct wanted_call *wanted = data;

	if (wanted->group)
		event__unref(wanted->group->first);
	g_free(wanted->group);
	replay__clear(&wanted->replay);
	scenario__free(wanted->slice);
}

struct tree_search *tree_search__new(struct investigation *investigation,
				     const struct scenario *scenario)
{
	g_autofree const char **faults = scenario ? scenario__faults(scenario) : NULL;
	struct tree_search *search = g_new(struct tree_search, 1);

	*search = (struct tree_search){
		.investigation = investigation,
		.whole = scenario && !*faults ? replay__new(scenario, NULL) : NULL,
		.calls = g_array_new(false, false, sizeof(struct wanted_call)),
		.queries = g_array_new(false, false, sizeof(struct trace_query)),
		.answers = g_array_new(false, false, sizeof(struct tree_answer)),
	};
	g_array_set_clear_func(search->calls, wanted_call__clear);
	return search;
}

void tree_search__clear(struct tree_search **variable)
{
	struct tree_search *search = g_steal_pointer(variable);

	if (!search)
		return;
	g_array_unref(search->queries);
	g_array_unref(search->calls);
	g_array_unref(search->answers);
	replay__clear(&search->whole);
	g_free(search);
}

static int check_traceable(const struct event *call)
{
	if (call->kind != EVENT_CALL && !call->shortfalls)
		return fail(-EINVAL, "it is not a call (--call SEQ chooses one)");
	if (event__is_injected(call))
		return fail(-EINVAL, "its outcome was injected");
	if (call->call.route == ROUTE_LIBRARY)
		return fail(-EINVAL, "the library refused it without entering the kernel");
	if (!call->verb || call->call.route == ROUTE_CLOSE || call->call.route == ROUTE_KERNEL)
		return fail(-EOPNOTSUPP,
			    "closes, unknown calls and the kernel's own calls are not traced");
	return 0;
}

/* On another kernel the call may well end otherwise, and its path is then wanted all the more. */
static int prepare_replay(const struct failure_group *group, bool may_end_otherwise,
			  struct wanted_call *wanted, struct trace_query *query)
{
	struct outcome *last;
	unsigned index;
	int err = investigation__require_driver(group->first);

	err = err ?: scenario__from_slice(&wanted->slice, group->slice, false);
	if (err)
		return fail_context(err, "it cannot be replayed");
	wanted->replay = replay__new(wanted->slice, NULL);
	err = replay__run(wanted->replay) ?: replay__target(wanted->replay, &query->target);
	if (err)
		return err;
	index = wanted->slice->steps->len - 1;
	last = &wanted->replay->outcomes[index];
	if (last->state == STEP_DIFFERENT && (may_end_otherwise || last->err == query->target.err))
		last->state = STEP_AS_WRITTEN;
	if (replay__result(wanted->replay, index) != REPLAY_RECURS)
		return fail(-ENOENT, "a replay went another way%s%s",
			    last->state == STEP_DIFFERENT ? "" : ": ",
			    last->state == STEP_DIFFERENT ? "" : error__text());
	/* The library and the replay make calls of their own, so the step is known by its time. */
	query->workload = &wanted->replay->workload;
	query->target.err = last->err;
	query->target.skip = 0;
	query->not_before = &last->began_ns;
	return 0;
}

static void add_call(struct tree_search *search, struct wanted_call wanted,
		     struct trace_query query)
{
	g_array_append_val(search->calls, wanted);
	g_array_append_val(search->queries, query);
	g_array_append_vals(search->answers, &(struct tree_answer){ wanted.call }, 1);
}

static int no_path(int err, const struct event *call)
{
	return fail(err, "no path for %s (seq %" PRIu64 "): %s",
		    event__verb(call) ?: event__kind_name(call), call->seq, error__text());
}

int tree_search__add(struct tree_search *search, const struct failure_group *group)
{
	const struct workload *program = search->investigation->program;
	struct wanted_call wanted = { .call = group->first };
	const struct event *call = group->first;
	struct trace_query rerun = { search->whole ? &search->whole->workload : program,
				     { call->verb, call->call.err, group->alike_before } };
	struct trace_query query = rerun;
	int err = check_traceable(call);

	if (event__diagnosis(call)->tree)
		return 0;
	if (err)
		return no_path(err, call);
	/* A replay can give the same errno for another reason. */
	err = search->whole || search->investigation->ran_program ?
		      0 :
		      prepare_replay(group, !program, &wanted, &query);
	if (err && !program) {
		wanted_call__clear(&wanted);
		return no_path(err, call);
	}
	if (err)
		notice("%s; running %s again for the path", error__text(), program->argv[0]);
	add_call(search, wanted, err ? rerun : query);
	return 0;
}

static bool is_wanted(const struct tree_search *search, const struct event *call)
{
	for_each_element(const struct wanted_call, wanted, search->calls)
		if (wanted->call->seq == call->seq && wanted->call->kind == EVENT_CALL)
			return true;
	return false;
}

int tree_search__add_rest(struct tree_search *search, const char *path, GPtrArray *groups)
{
	g_autoptr(GHashTable) counts = g_hash_table_new(NULL, NULL);
	decoder_autoptr *decoder = NULL;
	struct event *call;
	int err = search->whole ? decoder__open(&decoder, path) : 0;

	while (decoder && search->calls->len < MAX_CALLS &&
	       (err = decoder__next(decoder, &call)) > 0) {
		void *key =
			GSIZE_TO_POINTER((uintptr_t)call->verb ^ (uint64_t)call->call.err << 48);
		unsigned before = GPOINTER_TO_UINT(g_hash_table_lookup(counts, key));
		bool traceable = call->kind == EVENT_CALL && !check_traceable(call);
		struct failure_group *group;

		if (traceable)
			g_hash_table_insert(counts, key, GUINT_TO_POINTER(before + 1));
		if (!traceable || call->harmless || is_wanted(search, call) ||
		    call->verb->flags & (VERB_INTERNAL | VERB_QUERY | VERB_VENDOR)) {
			event__unref(call);
			continue;
		}
		group = g_new0(struct failure_group, 1);
		group->first = call;
		g_ptr_array_add(groups, group);
		add_call(search, (struct wanted_call){ group, call },
			 (struct trace_query){ &search->whole->workload,
					       { call->verb, call->call.err, before } });
	}
	return MIN(err, 0);
}

int tree_search__run(struct tree_search *search)
{
	int err = search->calls->len ?
			  call_trees__trace(search->investigation,
					    (struct trace_query *)search->queries->data,
					    (struct tree_answer *)search->answers->data,
					    search->calls->len) :
			  0;

	for (guint i = 0; !err && i < search->calls->len; i++) {
		const struct tree_answer *answer =
			&g_array_index(search->answers, struct tree_answer, i);

		if (!g_array_index(search->calls, struct wanted_call, i).group &&
		    !event__diagnosis(answer->call)->tree)
			err = no_path(fail(-ENOENT, "%s", answer->trouble), answer->call);
	}
	return err;
}
