/* Keeps the ends of all recordings within a bound on memory, and indexes them. */
#include <string.h>

#include "diagnosis/peers/ends_private.h"
#include "model/wait.h"
#include "util/each.h"

/* Destroyed objects that are remembered in one recording, besides those that failures name. */
#define MAX_RETIRED 16384
#define MAX_WANTED 16384
#define MAX_HELD_EVENTS 16384

struct index_key {
	uintptr_t index, scope, key;
};

static guint index_key__hash(const void *data)
{
	const struct index_key *key = data;

	return (key->scope * 31 + key->key) * 31 + key->index;
}

static gboolean index_key__equal(const void *a, const void *b)
{
	return !memcmp(a, b, sizeof(struct index_key));
}

const GPtrArray *ends__all(const struct ends *ends, enum index index, const void *scope,
			   uintptr_t key)
{
	static const GPtrArray none;
	struct index_key whole = { index, (uintptr_t)scope, key };

	return g_hash_table_lookup(ends->index, &whole) ?: &none;
}

void *ends__only(const struct ends *ends, enum index index, const void *scope, uintptr_t key)
{
	const GPtrArray *items = ends__all(ends, index, scope, key);

	return items->len == 1 ? items->pdata[0] : NULL;
}

/* Each QP gives its address anew, so an item that is there already, first or last, is left out. */
static void add(struct ends *ends, enum index index, const void *scope, uintptr_t key,
		const void *item)
{
	struct index_key whole = { index, (uintptr_t)scope, key };
	GPtrArray *items = g_hash_table_lookup(ends->index, &whole);

	if (!items) {
		items = g_ptr_array_new();
		g_hash_table_insert(ends->index, g_memdup2(&whole, sizeof(whole)), items);
	} else if (items->pdata[0] == item || items->pdata[items->len - 1] == item) {
		return;
	}
	g_ptr_array_add(items, (void *)item);
}

static void lifetime__free(void *data)
{
	struct lifetime *lifetime = data;

	event__unref(lifetime->falsified);
	object__unref(lifetime->pd);
	object__unref(lifetime->object);
	g_free(lifetime);
}

struct ends *ends__new(void)
{
	struct ends *ends = g_new0(struct ends, 1);

	ends->strings = g_string_chunk_new(4096);
	ends->index = g_hash_table_new_full(index_key__hash, index_key__equal, g_free,
					    (GDestroyNotify)g_ptr_array_unref);
	ends->owned = g_ptr_array_new_with_free_func(g_free);
	ends->events = events__new();
	ends->lifetimes = g_ptr_array_new_with_free_func(lifetime__free);
	ends->qps = g_ptr_array_new();
	ends->files = quick_table__make(g_free);
	ends->live_qps = g_hash_table_new(NULL, NULL);
	ends->wanted = g_hash_table_new(NULL, NULL);
	for (size_t i = 0; i < QP_SETTING_COUNT; i++)
		ends->setting_fields[i] =
			fields__named(verb__named("modify_qp")->args, qp_setting_fields[i]);
	return ends;
}

void ends__free(struct ends *ends)
{
	ends__finish(ends);
	g_hash_table_unref(ends->wanted);
	g_hash_table_unref(ends->live_qps);
	quick_table__free(&ends->files);
	g_ptr_array_unref(ends->qps);
	g_ptr_array_unref(ends->lifetimes);
	g_ptr_array_unref(ends->events);
	g_ptr_array_unref(ends->owned);
	g_hash_table_unref(ends->index);
	g_string_chunk_free(ends->strings);
	g_free(ends);
}

const char *ends__string(struct ends *ends, const char *text)
{
	return text ? g_string_chunk_insert_const(ends->strings, text) : NULL;
}

/* The adapter of the current recording's device @name, which is interned. */
static struct adapter *adapter_of(struct ends *ends, const char *name)
{
	struct adapter *adapter =
		ends__only(ends, ADAPTERS_BY_DEVICE, ends->current, (uintptr_t)name);
	const struct host *host = ends->current->host;
	const struct device *device;
	g_autofree char *text = NULL;
	uintptr_t identity;

	if (adapter)
		return adapter;
	device = host__device(host, name ?: "");
	text = g_strjoin("\n", host->name, host->boot_id, name ?: "",
			 device ? device->node_guid ?: "" : "", NULL);
	identity = (uintptr_t)ends__string(ends, text);
	adapter = ends__only(ends, ADAPTERS_BY_IDENTITY, NULL, identity);
	if (!adapter) {
		adapter = g_new(struct adapter, 1);
		*adapter = (struct adapter){ host->name, host__is_iwarp(host, name) };
		g_ptr_array_add(ends->owned, adapter);
		add(ends, ADAPTERS_BY_IDENTITY, NULL, identity, adapter);
	}
	add(ends, ADAPTERS_BY_DEVICE, ends->current, (uintptr_t)name, adapter);
	return adapter;
}

void ends__add_address(struct ends *ends, struct adapter *adapter, const char *address)
{
	uintptr_t key = (uintptr_t)ends__string(ends, address);

	add(ends, ADAPTERS_BY_ADDRESS, ends->current, key, adapter);
	add(ends, ADAPTERS_BY_ADDRESS, NULL, key, adapter);
}

static void add_host_addresses(struct ends *ends)
{
	const struct recording *recording = ends->current;
	const struct host *host = recording->host;

	for_each_item(device, host->network->devices) {
		struct adapter *adapter = adapter_of(ends, g_intern_string(device->name));

		adapter->has_gaps |= recording->has_gaps || recording->forgot[OBJECT_QP];
		for_each_item(port, device->ports) {
			g_autofree char *lid = g_strdup_printf("LID %u", port->lid);

			if (port->lid)
				ends__add_address(ends, adapter, lid);
			for_each_item(gid, port->gids)
				ends__add_address(ends, adapter, gid->address);
		}
	}
	for_each_item(netdev, host->network->netdevs)
		for_each_item(address, netdev->addresses) {
			g_autofree char *ip = g_strndup(*address, strcspn(*address, "/"));

			add(ends, HOSTS_BY_IP, NULL, (uintptr_t)ends__string(ends, ip), host->name);
		}
}

static GQueue *lifetimes_in(struct ends *ends, uint32_t file)
{
	GQueue *lifetimes = quick_table__get(&ends->files, file);

	if (!lifetimes) {
		lifetimes = g_new0(GQueue, 1);
		quick_table__put(&ends->files, file, lifetimes);
	}
	return lifetimes;
}

struct lifetime *ends__lifetime(struct ends *ends, const struct event *event)
{
	static const size_t sizes[OBJECT_KIND_COUNT] = {
		[OBJECT_QP] = sizeof(struct qp_end),
		[OBJECT_MR] = sizeof(struct region),
		[OBJECT_MW] = sizeof(struct region),
		[OBJECT_CM_ID] = sizeof(struct cm_end),
	};
	struct object *object = event->object;
	struct lifetime *lifetime = object->summary;

	if (lifetime || !sizes[object->kind] || object->destroyed_seq)
		return lifetime;
	/* Unlike g_malloc0(), this is served from the C library's cache of freed blocks. */
	lifetime = memset(g_malloc(sizes[object->kind]), 0, sizes[object->kind]);
	*lifetime = (struct lifetime){
		.recording = ends->current,
		.object = object__ref(object),
		.device = event->device,
		.consumer = event->consumer,
		.pid = event->pid,
		.file = object->file,
		.number = object->number,
		.seen_created = object->created_seq != 0,
		.created_ns = object->created_seq ? event->time_ns : 0,
		.ended_ns = NEVER,
		.link.data = lifetime,
	};
	if (object->kind == OBJECT_QP) {
		struct qp_end *qp = (struct qp_end *)lifetime;

		qp->adapter = adapter_of(ends, event->device);
		qp->ready_ns = NEVER;
		for (size_t i = 0; i < QP_SETTING_COUNT; i++)
			qp->settings[i] = UNSET;
		g_hash_table_insert(ends->live_qps, GUINT_TO_POINTER(lifetime->number), qp);
	} else if (object->kind == OBJECT_CM_ID) {
		((struct cm_end *)lifetime)->rejected_ns = NEVER;
		((struct cm_end *)lifetime)->connected_ns = NEVER;
	} else {
		((struct region *)lifetime)->access = UNSET;
	}
	object->summary = lifetime;
	g_queue_push_tail_link(lifetimes_in(ends, lifetime->file), &lifetime->link);
	return lifetime;
}

/* From here on, @lifetime is never forgotten. */
static void keep(struct ends *ends, struct lifetime *lifetime)
{
	const struct recording *recording = lifetime->recording;
	const struct cm_end *id = (struct cm_end *)lifetime;

	g_ptr_array_add(ends->lifetimes, lifetime);
	switch (lifetime->object->kind) {
	case OBJECT_QP:
		g_ptr_array_add(ends->qps, lifetime);
		/* The end of a QP that is older than the recording is not seen, so it is nobody's
		 * peer. */
		if (lifetime->seen_created)
			add(ends, QPS_BY_NUMBER, ((struct qp_end *)lifetime)->adapter,
			    lifetime->number, lifetime);
		add(ends, QPS_BY_PROCESS, recording, OWNER(lifetime), lifetime);
		break;
	case OBJECT_MR:
		add(ends, REGIONS_BY_KEY, recording, lifetime->number, lifetime);
		add(ends, REGIONS_BY_KEY, recording, ((struct region *)lifetime)->range.key,
		    lifetime);
		break;
	case OBJECT_MW:
		/* A program changes the low byte of a window's key each time that it binds it. */
		add(ends, REGIONS_BY_KEY, recording, lifetime->number | 0xff, lifetime);
		break;
	default:
		if (id->connected_ns != NEVER && id->destination_ip)
			add(ends, IDS_CONNECTED, recording, (uintptr_t)id->destination_ip, id);
		if (id->listens)
			add(ends, IDS_LISTENING, recording->host->name, 0, id);
		else if (id->source && id->destination)
			add(ends, IDS_BY_ADDRESSES, id->source, (uintptr_t)id->destination, id);
	}
}

static bool is_wanted(const struct ends *ends, const struct lifetime *lifetime)
{
	uint32_t rkey = lifetime->object->kind == OBJECT_MR ?
				((const struct region *)lifetime)->range.key :
				0;

	return lifetime->pinned ||
	       g_hash_table_contains(ends->wanted, GUINT_TO_POINTER(lifetime->number)) ||
	       g_hash_table_contains(ends->wanted, GUINT_TO_POINTER(rkey));
}

static void forget(struct lifetime *lifetime)
{
	enum object_kind kind = lifetime->object->kind;

	if (kind == OBJECT_QP && ((struct qp_end *)lifetime)->id)
		((struct qp_end *)lifetime)->id->qp = NULL;
	if (kind == OBJECT_CM_ID && ((struct cm_end *)lifetime)->qp)
		((struct cm_end *)lifetime)->qp->id = NULL;
	lifetime->recording->forgot[kind] = true;
	lifetime__free(lifetime);
}

void ends__retire(struct ends *ends, struct object *object, uint64_t ns, const char *ending)
{
	struct lifetime *lifetime = g_steal_pointer(&object->summary);

	if (!lifetime)
		return;
	if (lifetime->ended_ns == NEVER) {
		lifetime->ended_ns = ns;
		lifetime->ending = ending;
	}
	if (g_hash_table_lookup(ends->live_qps, GUINT_TO_POINTER(lifetime->number)) == lifetime)
		g_hash_table_remove(ends->live_qps, GUINT_TO_POINTER(lifetime->number));
	g_queue_unlink(lifetimes_in(ends, lifetime->file), &lifetime->link);
	g_queue_push_tail_link(&ends->retired, &lifetime->link);
	if (ends->retired.length <= MAX_RETIRED)
		return;
	lifetime = g_queue_pop_head_link(&ends->retired)->data;
	if (!is_wanted(ends, lifetime)) {
		forget(lifetime);
		return;
	}
	/* Numbers are reused without end, and the oldest one that is left is the one meant. */
	if (!lifetime->pinned)
		g_hash_table_remove(ends->wanted, GUINT_TO_POINTER(lifetime->number));
	keep(ends, lifetime);
}

static void retire_closed(struct ends *ends, const struct event *closing)
{
	GQueue *lifetimes = lifetimes_in(ends, closing->call.file);

	while (lifetimes->head) {
		struct lifetime *lifetime = lifetimes->head->data;

		if (lifetime->object->file == closing->call.file) {
			ends__retire(ends, lifetime->object, closing->time_ns,
				     "was destroyed when its process exited or closed the device");
			continue;
		}
		/* A CM id that was migrated to another channel. */
		lifetime->file = lifetime->object->file;
		g_queue_push_tail_link(lifetimes_in(ends, lifetime->file),
				       g_queue_pop_head_link(lifetimes));
	}
	quick_table__remove(&ends->files, closing->call.file);
}

static gint by_age(const void *first, const void *second)
{
	const struct lifetime *a = first, *b = second;

	if (a->created_ns != b->created_ns)
		return a->created_ns < b->created_ns ? -1 : 1;
	return strcmp(a->object->name, b->object->name);
}

static void end_recording(struct ends *ends)
{
	g_autoptr(GList) live = NULL;

	add_host_addresses(ends);
	while (ends->retired.length)
		keep(ends, g_queue_pop_head_link(&ends->retired)->data);
	for_each_value(const GQueue, file, ends->files.values)
		for (GList *item = file->head; item; item = item->next)
			live = g_list_prepend(live, item->data);
	live = g_list_sort(live, by_age);
	for (GList *item = live; item; item = item->next)
		keep(ends, g_steal_pointer(&((struct lifetime *)item->data)->object->summary));
	quick_table__remove_all(&ends->files);
	g_hash_table_remove_all(ends->live_qps);
	g_hash_table_remove_all(ends->wanted);
	ends->current = NULL;
}

static void start_recording(struct ends *ends, struct event *first)
{
	ends->current = g_new(struct recording, 1);
	*ends->current = (struct recording){ ends, first, first->host };
	ends->held_events = 0;
	g_ptr_array_add(ends->owned, ends->current);
	g_ptr_array_add(ends->events, event__ref(first));
	add_host_addresses(ends);
}

static void hold(struct ends *ends, enum index index, uintptr_t key, struct event *event)
{
	if (ends->held_events == MAX_HELD_EVENTS)
		return;
	ends->held_events++;
	g_ptr_array_add(ends->events, event__ref(event));
	add(ends, index, ends->current, key, event);
}

/* What the recorder found of a QP that was there before it stands for the calls that it missed. */
static void adopt(struct ends *ends, const struct event *event)
{
	struct qp_end *qp = ends__pin(ends, event, OBJECT_QP);
	const struct gid *gid;
	struct wait wait;

	if (!qp || qp->lifetime.seen_created || !wait__read(&wait, event->notes) ||
	    !qp_wait__is_connected(&wait.qp))
		return;
	qp->iwarp = qp->adapter->iwarp;
	qp->settings[QP_DEST] = wait.qp.dest_qp_num;
	qp->settings[QP_PORT] = wait.qp.port;
	qp->settings[QP_GID_INDEX] = wait.qp.gid_index;
	qp->settings[QP_TIMEOUT] = wait.qp.timeout;
	qp->settings[QP_RETRY_CNT] = wait.qp.retry_cnt;
	qp->settings[QP_RNR_RETRY] = wait.qp.rnr_retry;
	qp->path.destination = ends__string(ends, wait.qp.dgid);
	gid = port__gid(device__port(host__device(event->host, event->device), wait.qp.port),
			wait.qp.gid_index);
	if (gid)
		qp->path = (struct qp_path){ ends__string(ends, gid->address), gid->type,
					     ends__string(ends, gid->netdev), 0,
					     qp->path.destination };
}

struct recording *ends__feed(struct ends *ends, struct event *event)
{
	const struct notification *seen = event__notification(event);

	if (ends->current && ends->current->host != event->host)
		end_recording(ends);
	if (!ends->current)
		start_recording(ends, event);
	if (seen && seen->kind == NOTIFICATION_COUNTERS)
		hold(ends, COUNTER_EVENTS, (uintptr_t)event->device, event);
	else if (seen && seen->kind == NOTIFICATION_QP_STATE)
		adopt(ends, event);
	else if (event->kind != EVENT_CALL)
		ends->current->has_gaps |= event->kind == EVENT_LOST;
	else if (event->call.route == ROUTE_CLOSE)
		retire_closed(ends, event);
	else if (!event->call.err && event->verb && event->object)
		ends__apply(ends, event);
	else if (event__is_failure(event) &&
		 !ends__only(ends, FAILED_CALLS, ends->current, OWNER(event)))
		hold(ends, FAILED_CALLS, OWNER(event), event);
	return ends->current;
}

void *ends__pin(struct ends *ends, const struct event *event, enum object_kind kind)
{
	struct lifetime *lifetime =
		event->object && event->object->kind == kind ? ends__lifetime(ends, event) : NULL;

	if (lifetime)
		lifetime->pinned = true;
	return lifetime;
}

void ends__want(struct ends *ends, uint32_t number)
{
	if (number && g_hash_table_size(ends->wanted) < MAX_WANTED)
		g_hash_table_add(ends->wanted, GUINT_TO_POINTER(number));
}

const GPtrArray *ends__finish(struct ends *ends)
{
	if (!ends->current)
		return ends->qps;
	end_recording(ends);
	for_each_pointer(const struct qp_end, qp, ends->qps) {
		const struct adapter *adapter = qp_end__destination(qp);

		if (adapter)
			add(ends, QPS_BY_DESTINATION, adapter, qp->settings[QP_DEST], qp);
	}
	return ends->qps;
}
