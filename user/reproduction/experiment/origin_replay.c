/* Adds origins to a finished recording, by replaying each of its distinct failures. */
#include <errno.h>

#include "recording/decode/decoder.h"
#include "recording/decode/same_call.h"
#include "recording/host/ftrace_fs.h"
#include "recording/trace/writer.h"
#include "reproduction/experiment/origin.h"
#include "reproduction/experiment/replay.h"
#include "reproduction/extract/extract.h"
#include "reproduction/extract/slice.h"
#include "util/error.h"

/* The limit is 30 s. The rest is for a step that was under way, and for saving the answers. */
#define BUDGET (27 * G_USEC_PER_SEC)

/* Far more than there is time to replay. */
#define MAX_FAILURES 4096

/* The calls that failed alike. */
struct failure {
	uint64_t key; /* first, for g_int64_hash() */
	GArray *seqs;
	GPtrArray *slice; /* of the first */
	unsigned variant; /* how many earlier failures have the same verb and errno */
	struct scenario *scenario;
	struct replay *replay;
};

static void failure_free(gpointer data)
{
	struct failure *failure = data;

	replay__clear(&failure->replay);
	scenario__free(failure->scenario);
	g_ptr_array_unref(failure->slice);
	g_array_unref(failure->seqs);
	g_free(failure);
}

static bool needs_origin(const struct event *event)
{
	return event->kind == EVENT_CALL && event->call.err && event->verb &&
	       event->call.route != ROUTE_LIBRARY && !event->consumer && event__is_failure(event) &&
	       !event__is_injected(event) && !event__diagnosis(event)->origin;
}

static struct failure *new_failure(GHashTable *variants, const struct event *call)
{
	char *kind = g_strdup_printf("%s %d", event__verb(call), call->call.err);
	struct failure *failure = g_new0(struct failure, 1);

	failure->seqs = g_array_new(FALSE, FALSE, sizeof(uint64_t));
	failure->variant = GPOINTER_TO_UINT(g_hash_table_lookup(variants, kind));
	g_hash_table_replace(variants, kind, GUINT_TO_POINTER(failure->variant + 1));
	return failure;
}

static int by_variant(gconstpointer left, gconstpointer right)
{
	const struct failure *a = *(struct failure *const *)left,
			     *b = *(struct failure *const *)right;

	return (a->variant > b->variant) - (a->variant < b->variant);
}

/* One of each verb and errno comes first, so that a flood of one kind cannot take all the time. */
static int find_failures(const char *path, int64_t deadline, GPtrArray *failures)
{
	g_autoptr(GHashTable) known = g_hash_table_new(g_int64_hash, g_int64_equal);
	g_autoptr(GHashTable) variants =
		g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	slicer_autoptr *slicer = slicer__new();
	decoder_autoptr *decoder = NULL;
	struct event *event;
	int err = decoder__open(&decoder, path);

	while (err >= 0 && g_get_monotonic_time() < deadline &&
	       (err = decoder__next(decoder, &event)) > 0) {
		bool wanted = needs_origin(event);
		uint64_t key = wanted ? call__key(event, SAME_REPLAY) : 0;
		struct failure *failure = wanted ? g_hash_table_lookup(known, &key) : NULL;

		slicer__feed(slicer, event);
		if (wanted && !failure && failures->len < MAX_FAILURES) {
			failure = new_failure(variants, event);
			failure->key = key;
			failure->slice = slicer__cut(slicer, event);
			g_ptr_array_add(failures, failure);
			g_hash_table_add(known, failure);
		}
		if (failure)
			g_array_append_val(failure->seqs, event->seq);
		event__unref(event);
	}
	if (err > 0)
		notice("the recording is too long to search for origins to its end, so later failures "
		       "have none ('verbtrace explain' finds one)");
	g_ptr_array_sort(failures, by_variant);
	return MIN(err, 0);
}

/* False if the failure cannot be replayed. */
static bool prepare(struct failure *failure, struct origin_query *query)
{
	static const struct run_options options = { .quiet = true, .patience_ms = 3000 };

	if (scenario__from_slice(&failure->scenario, failure->slice, false))
		return false;
	failure->replay = replay__new(failure->scenario, &options);
	*query = (struct origin_query){ .workload = failure->replay->workload };
	query->workload.quiet = true;
	return !replay__target(failure->replay, &query->target);
}

struct tally {
	unsigned located;
	unsigned different;
	unsigned unreplayable;
	int write_err;
};

/* An earlier step that went another way can lead to the same errno for another reason. */
static bool went_as_recorded(const struct failure *failure)
{
	return replay__result(failure->replay, failure->scenario->steps->len - 1) == REPLAY_RECURS;
}

static int save_answers(const char *path, GPtrArray *asked, const struct origin_query *queries,
			struct tally *tally)
{
	struct trace_writer *writer = NULL;
	int err = 0;

	for (guint i = 0; i < asked->len; i++) {
		origin_auto *origin = queries[i].origin;
		json_auto_t *notes = json_object();
		const struct failure *failure = asked->pdata[i];

		origin__write(origin, notes);
		if (!origin || !went_as_recorded(failure)) {
			tally->different += queries[i].tried;
			continue;
		}
		if (!writer && (err = err ?: trace_writer__reopen(&writer, path)))
			continue;
		trace_writer__annotate(writer, (uint64_t *)failure->seqs->data, failure->seqs->len,
				       notes);
		tally->located++;
	}
	return writer ? trace_writer__close(writer) : err;
}

/* Replays failures from *@next on, as many as can be extracted in a quarter of the time left. */
static int run_batch(const struct origin_search *search, const char *path, GPtrArray *failures,
		     guint *next, struct tally *tally)
{
	g_autoptr(GArray) queries = g_array_new(FALSE, FALSE, sizeof(struct origin_query));
	g_autoptr(GPtrArray) asked = g_ptr_array_new();
	int64_t until = g_get_monotonic_time() + (search->deadline - g_get_monotonic_time()) / 4;
	struct origin_query query;
	int err;

	do {
		struct failure *failure = failures->pdata[(*next)++];

		if (prepare(failure, &query)) {
			g_array_append_val(queries, query);
			g_ptr_array_add(asked, failure);
		} else {
			tally->unreplayable++;
		}
	} while (*next < failures->len && g_get_monotonic_time() < until);
	if (!asked->len)
		return 0;
	err = origin_search__run(search, (struct origin_query *)queries->data, queries->len);
	tally->write_err = save_answers(path, asked, (struct origin_query *)queries->data, tally);
	return tally->write_err ?: err;
}

static void tell_what_is_missing(const struct tally *tally, unsigned count)
{
	unsigned untried = count - tally->located - tally->different - tally->unreplayable;

	if (tally->located < count)
		notice("no origin for %u of them: %u did not fail alike on replay, %u cannot be "
		       "replayed, and time ran out for %u (--origin=live needs no replay)",
		       count - tally->located, tally->different, tally->unreplayable, untried);
}

int experiment__annotate_origins(struct recorder *recorder, const char *path)
{
	struct origin_search search = { recorder, g_get_monotonic_time() + BUDGET };
	g_autoptr(GPtrArray) failures = g_ptr_array_new_with_free_func(failure_free);
	struct tally tally = { 0 };
	guint next = 0;
	int err;

	tracefs__clear_abandoned();
	err = find_failures(path, search.deadline - BUDGET * 2 / 3, failures);
	if (!err && failures->len)
		notice("finding origins by replay: %u distinct failure%s, 30 s at most",
		       failures->len, failures->len == 1 ? "" : "s");
	/* Arming takes a few seconds, so a batch is not begun near the end. */
	while (!err && next < failures->len &&
	       search.deadline - g_get_monotonic_time() > BUDGET / 4)
		err = run_batch(&search, path, failures, &next, &tally);
	if (!err)
		tell_what_is_missing(&tally, failures->len);
	else if (!tally.write_err)
		notice("origins are missing: %s", error__text());
	return tally.write_err;
}
