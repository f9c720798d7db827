/* Watches the state of QPs through netlink, and the error counters of ports through sysfs. */
#include "recording/probes/qp_poller.h"

#include <glob.h>
#include <infiniband/verbs.h>
#include <inttypes.h>
#include <string.h>

#include "recording/host/host.h"
#include "util/clock.h"
#include "util/json.h"
#include "util/sysfs.h"

#define STATE_PERIOD_US (G_USEC_PER_SEC / 2)
#define COUNTER_PERIOD_US (10 * G_USEC_PER_SEC)
/* Each QP costs a firmware command, so many QPs are asked about less often. */
#define REST_PER_WORK 50

struct qp_poller {
	struct capture *capture;
	struct qp_tracker *tracker;
	const struct completion_hooks *hooks;
	GHashTable *counters; /* path -> its last value, a uint64_t */
	gint64 next_state_us;
	gint64 next_counters_us;
};

/* Each driver has its own names, and most of them count healthy traffic. */
static bool counts_trouble(const char *name)
{
	static const char *const words[] = { "err",	"retr", "invalid",	 "seq",
					     "dup",	"nak",	"rnr",		 "drop",
					     "discard", "down", "out_of_buffer", "timeout" };

	for (size_t i = 0; i < G_N_ELEMENTS(words); i++)
		if (strstr(name, words[i]))
			return !strstr(name, "deferred");
	return false;
}

/* How much the counter at @path has risen since it was last read. */
static uint64_t read_rise(struct qp_poller *poller, const char *path)
{
	uint64_t *last = g_hash_table_lookup(poller->counters, path);
	g_autofree char *text = sysfs__read("%s", path);
	uint64_t value, rise;

	if (!text)
		return 0;
	value = g_ascii_strtoull(text, NULL, 10);
	rise = last && value > *last ? value - *last : 0;
	g_hash_table_insert(poller->counters, g_strdup(path), g_memdup2(&value, sizeof(value)));
	return rise;
}

/* Reads the counters of @device, which may be a pattern, and stores those that rose. */
static void read_counters(struct qp_poller *poller, const char *device)
{
	g_autofree char *pattern =
		g_strdup_printf("/sys/class/infiniband/%s/ports/*/*counters/*", device);
	g_autoptr(GString) text = g_string_new(NULL);
	json_t *rises = json_object(), *event;
	glob_t found = { 0 };

	glob(pattern, 0, NULL, &found);
	for (size_t i = 0; i < found.gl_pathc; i++) {
		const char *name = strrchr(found.gl_pathv[i], '/') + 1;
		uint64_t rise = counts_trouble(name) ? read_rise(poller, found.gl_pathv[i]) : 0;

		if (!rise)
			continue;
		g_string_append_printf(text, " %s +%" PRIu64, name, rise);
		json_object_set_new(rises, name, json_integer(json__number(rises, name, 0) + rise));
	}
	globfree(&found);
	if (!text->len) {
		json_decref(rises);
		return;
	}
	event = json_pack("{s:s, s:o}", "kind", "counters", "rises", rises);
	json__put(event, "device", json__string(device));
	json__put(event, "text",
		  json__format("counters of %s, for all its users:%s", device, text->str));
	capture__add_event(poller->capture, clock__now(), event);
}

static void read_used_counters(struct qp_poller *poller)
{
	GHashTableIter iter;
	void *device;

	g_hash_table_iter_init(&iter, qp_tracker__used_devices(poller->tracker));
	while (g_hash_table_iter_next(&iter, &device, NULL))
		read_counters(poller, device);
	poller->next_counters_us = g_get_monotonic_time() + COUNTER_PERIOD_US;
}

struct qp_poller *qp_poller__new(struct capture *capture, struct qp_tracker *tracker,
				 const struct completion_hooks *hooks)
{
	struct qp_poller *poller = g_new0(struct qp_poller, 1);

	poller->capture = capture;
	poller->tracker = tracker;
	poller->hooks = hooks;
	poller->counters = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
	poller->next_counters_us = g_get_monotonic_time() + COUNTER_PERIOD_US;
	read_counters(poller, "*");
	return poller;
}

/* Whether @qp is in an error state of which nothing has been recorded. */
static bool has_failed(const struct qp_poller *poller, const struct owned_qp *qp)
{
	json_auto_t *listed = NULL;

	/* An RSS QP has no number, and no state. */
	if (!qp->qp_num || qp->stopped || qp->reported ||
	    completion_hooks__cover(poller->hooks, qp->device))
		return false;
	listed = host__queue_pairs(qp->device, qp->qp_num);
	return json__number(json_array_get(listed, 0), "state", 0) == IBV_QPS_ERR;
}

struct owned_qp *qp_poller__failed_qp(struct qp_poller *poller, uint32_t pid, uint32_t qp_num)
{
	g_autoptr(GPtrArray) qps = qp_tracker__qps(poller->tracker, pid, qp_num);

	/* Each device numbers its own QPs, so a process with several may use one number twice. */
	if (!qp_num || qps->len > 1)
		for (guint i = qps->len; i--;)
			if (!has_failed(poller, qps->pdata[i]))
				g_ptr_array_remove_index_fast(qps, i);
	return qps->len == 1 ? qps->pdata[0] : NULL;
}

static void look_at_states(struct qp_poller *poller)
{
	g_autoptr(GPtrArray) qps = qp_tracker__qps(poller->tracker, 0, 0);

	qp_tracker__settle(poller->tracker);
	for (guint i = 0; i < qps->len; i++)
		if (has_failed(poller, qps->pdata[i]))
			qp_tracker__found_failed(poller->tracker, qps->pdata[i]);
}

void qp_poller__poll(struct qp_poller *poller)
{
	gint64 start = g_get_monotonic_time();

	if (start >= poller->next_state_us) {
		look_at_states(poller);
		poller->next_state_us =
			start + STATE_PERIOD_US + (g_get_monotonic_time() - start) * REST_PER_WORK;
	}
	if (start >= poller->next_counters_us)
		read_used_counters(poller);
}

void qp_poller__finish(struct qp_poller *poller)
{
	qp_tracker__settle(poller->tracker);
	read_used_counters(poller);
	g_hash_table_unref(poller->counters);
	g_free(poller);
}
