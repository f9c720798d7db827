/* Follows libibverbs' search for devices from outside, so that it works in any container. */
#include <sys/stat.h>
#include <sys/wait.h>

#include "context_records.h"
#include "model/ending.h"
#include "model/obstacle.h"
#include "recording/host/host.h"
#include "recording/stacks/mappings.h"
#include "recording/watch/context.h"
#include "util/clock.h"
#include "util/json.h"
#include "wait_records.h"

/* A process that is stopped sooner than this may still have been loading providers. */
#define SEARCH_TIME (3 * NS_PER_S)
#define MOST_NODES 1024

struct search {
	uint32_t pid;
	uint64_t began;
	bool forked, own_network;
	bool over; /* it has reached a device, or has ended */
	bool lacked_descriptor;
	struct obstacle no_descriptor; /* during the search itself */
	GHashTable *nodes; /* "uverbs0" -> the errno of the last look for it */
};

struct device_search {
	struct instrument instrument;
	struct capture *capture;
	GHashTable *searches; /* by pid */
	uint32_t last_caller;
};

static void free_search(void *search)
{
	g_hash_table_unref(((struct search *)search)->nodes);
	g_free(search);
}

static struct search *search_of(struct device_search *self, uint32_t pid)
{
	struct search *search = g_hash_table_lookup(self->searches, GUINT_TO_POINTER(pid));

	if (!search) {
		search = g_memdup2(&(struct search){ pid }, sizeof(*search));
		search->nodes = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
		g_hash_table_insert(self->searches, GUINT_TO_POINTER(pid), search);
	}
	return search;
}

static void store(struct device_search *self, const struct search *search, uint64_t when,
		  const struct obstacle *obstacle, json_t *call_site)
{
	json_t *event = obstacle__write(obstacle);

	json__put(event, "pid", json_integer(search->pid));
	json__put(event, "call_site", json_incref(call_site));
	capture__add_event(self->capture, when, event);
}

static enum presence has_library(struct device_search *self, const struct search *search,
				 const char *name)
{
	g_autofree char *prefix = g_strconcat("lib", name, NULL);

	return name ? mappings__has_file(capture__mappings(self->capture), search->pid,
					 search->forked, prefix) :
		      MAYBE_MAPPED;
}

/* One for each device that the process looked at and could not list. Returns how many it could. */
static int64_t find_obstacles(struct device_search *self, const struct search *search,
			      const struct network *local, GArray *obstacles)
{
	int64_t usable = g_hash_table_size(search->nodes);

	for_each_item(device, local->devices) {
		struct obstacle obstacle;
		void *err;

		if (!device->uverbs ||
		    !g_hash_table_lookup_extended(search->nodes, device->uverbs, NULL, &err))
			continue;
		obstacle = obstacle__before(device, GPOINTER_TO_INT(err));
		if (err || has_library(self, search, obstacle.provider) == NOT_MAPPED) {
			g_array_append_val(obstacles, obstacle);
			usable--;
		}
	}
	return usable;
}

static void conclude(struct device_search *self, struct search *search, uint64_t when, bool failed)
{
	g_autoptr(GArray) obstacles = g_array_new(FALSE, FALSE, sizeof(struct obstacle));
	network_autoptr *local = NULL;
	struct obstacle sole = search->no_descriptor;
	int64_t usable;

	if (search->over || !search->began || has_library(self, search, "ibverbs") != MAPPED)
		return;
	local = host__read_devices();
	usable = find_obstacles(self, search, local, obstacles);
	/* Other libraries use that socket too, so the host must confirm that there was nothing. */
	if (!sole.kind && failed && !g_hash_table_size(search->nodes))
		sole = host__lack_of_devices(local, search->own_network);
	if (sole.kind && !usable)
		g_array_append_val(g_array_set_size(obstacles, 0), sole);
	for_each_element(struct obstacle, obstacle, obstacles) {
		obstacle->usable = usable;
		obstacle->process_failed = failed;
		if (failed || !usable)
			store(self, search, when, obstacle, NULL);
	}
}

static bool shares_network(const struct process *process)
{
	struct stat own;

	return stat("/proc/self/ns/net", &own) || process->namespaces.net < 0 ||
	       process->namespaces.net == (int64_t)own.st_ino;
}

static void take_step(struct device_search *self, const struct ring_search *record)
{
	json_auto_t *call_site = capture__take_call_site(self->capture, record->header.tid);
	struct search *search = search_of(self, record->pid);
	const char *node = *record->path ? record->path + strlen(DEVICE_DIRECTORY) : NULL;
	struct obstacle full = { OBSTACLE_NO_DESCRIPTOR, .node = node,
				 .open_files = (int64_t)record->open_files };

	search->began = search->began ?: record->header.time;
	search->forked = record->forked;
	search->own_network = shares_network(capture__process(self->capture, record->header.tid));
	if (record->step == SEARCH_NODE && g_hash_table_size(search->nodes) < MOST_NODES && node &&
	    g_str_has_prefix(node, "uverbs"))
		g_hash_table_insert(search->nodes, g_strdup(node), GINT_TO_POINTER(record->err));
	if (record->step != SEARCH_NO_DESCRIPTOR)
		return;
	if (!node)
		search->no_descriptor = full;
	else if (!search->lacked_descriptor)
		store(self, search, record->header.time, &full, call_site);
	search->lacked_descriptor |= !!node;
}

static void take_end(struct device_search *self, const struct ring_end *record)
{
	struct search *search = g_hash_table_lookup(self->searches, GUINT_TO_POINTER(record->pid));
	int signal = WTERMSIG(record->status);
	bool by_itself = !signal || signal__is_crash(signal);

	if (!search || record->stage == END_ASKED)
		return;
	if (by_itself || record->header.time - search->began > SEARCH_TIME)
		conclude(self, search, record->header.time, by_itself && record->status);
	search->over = true;
	self->last_caller = 0;
	if (record->stage == END_DONE)
		g_hash_table_remove(self->searches, GUINT_TO_POINTER(record->pid));
}

static void on_record(struct instrument *instrument, const void *record, size_t size G_GNUC_UNUSED)
{
	const struct ring_search *step = record;

	if (step->header.type == RING_SEARCH && step->pid)
		take_step((struct device_search *)instrument, step);
	else if (step->header.type == RING_END)
		take_end((struct device_search *)instrument, record);
}

static void on_call(struct instrument *instrument, struct record *record,
		    uint32_t kernel_tid G_GNUC_UNUSED)
{
	struct device_search *self = (struct device_search *)instrument;
	const struct raw_call *call = &record->call;

	if (call->pid == self->last_caller || call->route == ROUTE_CLOSE ||
	    call->route == ROUTE_LIBRARY || call->route == ROUTE_KERNEL)
		return;
	self->last_caller = call->pid;
	search_of(self, call->pid)->over = true;
}

static int arm(struct instrument *instrument, struct capture *capture)
{
	struct device_search *self = (struct device_search *)instrument;

	self->capture = capture;
	self->searches = g_hash_table_new_full(NULL, NULL, NULL, free_search);
	return 0;
}

static void disarm(struct instrument *instrument)
{
	struct device_search *self = (struct device_search *)instrument;
	uint64_t now = clock__now();

	for_each_value(struct search, search, self->searches)
		if (now - search->began > SEARCH_TIME)
			conclude(self, search, now, false);
	g_hash_table_unref(self->searches);
}

struct instrument *device_search__new(void)
{
	struct device_search self = { { .arm = arm,
					.on_record = on_record,
					.on_call = on_call,
					.can_skip = instrument__skips_all,
					.disarm = disarm } };

	return g_memdup2(&self, sizeof(self));
}
