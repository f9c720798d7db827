/* Counts the events of a running trace in a file of Prometheus' text format. */
#include <inttypes.h>
#include <string.h>

#include "live/display.h"
#include "util/clock.h"
#include "util/error.h"
#include "util/output.h"

/* Of each counter. Further combinations of labels are counted together, as "other". */
#define MOST_SERIES 500
#define LABELS 3
#define WRITE_INTERVAL NS_PER_S
/* With nothing new, only the time of the last update changes. */
#define IDLE_WRITE_INTERVAL (10 * NS_PER_S)

enum counter {
	CALLS,
	FAILURES,
	ERROR_EVENTS,
	LOST,
	COUNTER_COUNT,
};

static const struct {
	const char *name;
	const char *help;
	const char *labels[LABELS];
} counters[] = {
	[CALLS] = { "verbtrace_calls_total",
		    "RDMA calls. The errno of a success is empty.",
		    { "verb", "device", "errno" } },
	[FAILURES] = { "verbtrace_failures_total",
		       "RDMA calls that failed, but for the probes that healthy programs make.",
		       { "verb", "device", "errno" } },
	[ERROR_EVENTS] = { "verbtrace_error_events_total",
			   "Error completions and other failures that are no call.",
			   { "kind", "device", "status" } },
	[LOST] = { "verbtrace_lost_total",
		   "Calls and events that the other counters have missed." },
};

struct series {
	const char *labels[LABELS]; /* interned, or NULL for empty */
	uint64_t count;
};

struct metrics {
	struct display display;
	char *path;
	struct output_claim *claim;
	GHashTable *series[COUNTER_COUNT]; /* sets of struct series */
	uint64_t written; /* when */
	bool changed;
	bool failing;
};

static guint hash_series(const void *data)
{
	const struct series *series = data;
	guint hash = 0;

	for (int i = 0; i < LABELS; i++)
		hash = hash * 31 + g_str_hash(series->labels[i] ?: "");
	return hash;
}

static gint by_labels(const void *first, const void *second)
{
	const struct series *a = first, *b = second;
	int order = 0;

	for (int i = 0; i < LABELS && !order; i++)
		order = strcmp(a->labels[i] ?: "", b->labels[i] ?: "");
	return order;
}

static gboolean same_series(const void *first, const void *second)
{
	return !by_labels(first, second);
}

static void count(struct metrics *self, enum counter counter, struct series addition)
{
	GHashTable *known = self->series[counter];
	struct series *series = g_hash_table_lookup(known, &addition);

	if (!series && g_hash_table_size(known) >= MOST_SERIES) {
		addition = (struct series){ { "other", "other", "other" }, addition.count };
		series = g_hash_table_lookup(known, &addition);
	}
	if (!series) {
		series = g_new0(struct series, 1);
		for (int i = 0; i < LABELS; i++)
			series->labels[i] = g_intern_string(addition.labels[i]);
		g_hash_table_add(known, series);
	}
	series->count += addition.count;
	self->changed = true;
}

static void show(struct display *display, const struct event *event)
{
	struct metrics *self = (struct metrics *)display;
	struct series call = { { event__verb(event), event->device,
				 event->call.err ? event__outcome(event) : NULL },
			       1 };

	if (event->kind == EVENT_CALL)
		count(self, CALLS, call);
	if (!event__is_failure(event))
		return;
	if (event->kind == EVENT_CALL)
		count(self, FAILURES, call);
	/* A loss of unknown size is at least one. */
	else if (event->kind == EVENT_LOST)
		count(self, LOST, (struct series){ .count = MAX(event->lost, 1) });
	else
		count(self, ERROR_EVENTS,
		      (struct series){
			      { event__kind_name(event), event->device,
				event->kind == EVENT_OTHER ? NULL : event__outcome(event) },
			      1 });
}

static void add_label(GString *text, const char *name, const char *value)
{
	g_autofree char *valid = g_utf8_make_valid(value ?: "", -1);

	g_string_append_printf(text, "%s=\"", name);
	for (const char *at = valid; *at; at++) {
		if (strchr("\\\"\n", *at))
			g_string_append_c(text, '\\');
		g_string_append_c(text, *at == '\n' ? 'n' : *at);
	}
	g_string_append_c(text, '"');
}

static void add_counter(GString *text, enum counter counter, GHashTable *set)
{
	g_autoptr(GList) sorted = g_list_sort(g_hash_table_get_keys(set), by_labels);
	const char *name = counters[counter].name, *const *labels = counters[counter].labels;

	g_string_append_printf(text, "# HELP %s %s\n# TYPE %s counter\n", name,
			       counters[counter].help, name);
	for (const GList *link = sorted; link; link = link->next) {
		const struct series *series = link->data;

		g_string_append(text, name);
		for (int i = 0; i < LABELS && *labels; i++)
			add_label(g_string_append_c(text, i ? ',' : '{'), labels[i],
				  series->labels[i]);
		g_string_append_printf(text, "%s %" PRIu64 "\n", *labels ? "}" : "", series->count);
	}
}

static int write_file(struct metrics *self)
{
	static const char time_name[] = "verbtrace_last_update_timestamp_seconds";
	g_autoptr(GString) text = g_string_new(NULL);

	for (enum counter counter = 0; counter < COUNTER_COUNT; counter++)
		add_counter(text, counter, self->series[counter]);
	g_string_append_printf(
		text, "# HELP %s When this file was written.\n# TYPE %s gauge\n%s %" PRId64 "\n",
		time_name, time_name, time_name, g_get_real_time() / G_USEC_PER_SEC);
	self->written = clock__now();
	self->changed = false;
	return output__publish(self->path, text->str, text->len);
}

/* A full disk may pass, and the counts are not lost meanwhile. */
static bool flush(struct display *display)
{
	struct metrics *self = (struct metrics *)display;
	bool was_failing = self->failing;

	if (self->written &&
	    clock__now() - self->written < (self->changed ? WRITE_INTERVAL : IDLE_WRITE_INTERVAL))
		return true;
	self->failing = write_file(self);
	if (self->failing && !was_failing)
		notice("%s; still counting, and trying again", error__text());
	return true;
}

static void free_metrics(struct metrics *self)
{
	for (enum counter counter = 0; counter < COUNTER_COUNT; counter++)
		g_hash_table_unref(self->series[counter]);
	output__release(&self->claim);
	g_free(self->path);
	g_free(self);
}

static int close_metrics(struct display *display, bool interrupted G_GNUC_UNUSED)
{
	struct metrics *self = (struct metrics *)display;
	int err = self->written ? write_file(self) : 0;

	free_metrics(self);
	return err;
}

int metrics__new(struct display **display, const char *path)
{
	struct metrics *self = g_new(struct metrics, 1);
	int err;

	*self = (struct metrics){ { show, flush, close_metrics }, g_strdup(path) };
	for (enum counter counter = 0; counter < COUNTER_COUNT; counter++)
		self->series[counter] =
			g_hash_table_new_full(hash_series, same_series, g_free, NULL);
	count(self, LOST, (struct series){ 0 });
	err = output__claim(&self->claim, path);
	/* The file waits for the trace to start, but what can never be written is refused at once.
	 */
	if (!err && g_file_test(path, G_FILE_TEST_IS_DIR | G_FILE_TEST_IS_SYMLINK))
		err = write_file(self);
	if (err)
		free_metrics(self);
	else
		*display = &self->display;
	return err;
}
