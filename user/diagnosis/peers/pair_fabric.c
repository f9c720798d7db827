/* Keeps the ends of all recordings within a bound on memory, and indexes them. */
#include "diagnosis/peers/pair_fabric.h"

#include <string.h>

#include "util/json.h"

/* Destroyed objects that are remembered in one recording, besides those that failures name. */
#define MAX_RETIRED 16384
#define MAX_WANTED 16384
#define MAX_FAILED_PROCESSES 4096

static void lifetime__free(void *data)
{
	struct lifetime *lifetime = data;

	if (lifetime->kind == OBJECT_QP)
		object__unref(((struct qp_end *)lifetime)->pd);
	else if (lifetime->kind != OBJECT_CM_ID)
		object__unref(((struct region *)lifetime)->pd);
	event__unref(lifetime->falsified);
	object__unref(lifetime->object);
	g_free(lifetime);
}

static void recording__free(void *data)
{
	struct recording *recording = data;

	g_hash_table_unref(recording->nodes);
	g_hash_table_unref(recording->devices);
	g_hash_table_unref(recording->regions);
	g_hash_table_unref(recording->failures);
	g_hash_table_unref(recording->connections);
	g_hash_table_unref(recording->sole_qps);
	event__unref(recording->first);
	g_free(recording);
}

static void node__free(void *data)
{
	struct node *node = data;

	g_hash_table_unref(node->qps);
	g_hash_table_unref(node->callers);
	g_free(node);
}

static GHashTable *new_table_of_lists(void)
{
	return g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_ptr_array_unref);
}

static void add_to_list(GHashTable *table, const void *key, void *item)
{
	GPtrArray *list = g_hash_table_lookup(table, key);

	if (!list) {
		list = g_ptr_array_new();
		g_hash_table_insert(table, (void *)key, list);
	}
	g_ptr_array_add(list, item);
}

/* A key that is given two values keeps none. */
static void add_if_unique(GHashTable *table, const void *key, const void *value)
{
	void *known;

	if (g_hash_table_lookup_extended(table, key, NULL, &known) && known != value)
		value = NULL;
	g_hash_table_insert(table, (void *)key, (void *)value);
}

struct fabric *fabric__new(void)
{
	struct fabric *fabric = g_new0(struct fabric, 1);

	fabric->strings = g_string_chunk_new(4096);
	fabric->recordings = g_ptr_array_new_with_free_func(recording__free);
	fabric->lifetimes = g_ptr_array_new_with_free_func(lifetime__free);
	fabric->qps = g_ptr_array_new();
	fabric->nodes = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, node__free);
	fabric->addresses = g_hash_table_new(g_str_hash, g_str_equal);
	fabric->connections = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	fabric->hosts = g_hash_table_new(g_str_hash, g_str_equal);
	fabric->listeners = new_table_of_lists();
	fabric->files = quick_table__make(g_free);
	fabric->live_qps = g_hash_table_new(NULL, NULL);
	fabric->wanted = g_hash_table_new(NULL, NULL);
	for (size_t i = 0; i < QP_SETTING_COUNT; i++)
		fabric->setting_fields[i] =
			fields__named(verb__named("modify_qp")->args, qp_setting_fields[i]);
	return fabric;
}

void fabric__free(struct fabric *fabric)
{
	fabric__finish(fabric);
	g_hash_table_unref(fabric->nodes);
	g_hash_table_unref(fabric->addresses);
	g_hash_table_unref(fabric->connections);
	g_hash_table_unref(fabric->hosts);
	g_hash_table_unref(fabric->listeners);
	quick_table__free(&fabric->files);
	g_hash_table_unref(fabric->live_qps);
	g_hash_table_unref(fabric->wanted);
	g_ptr_array_unref(fabric->qps);
	g_ptr_array_unref(fabric->lifetimes);
	g_ptr_array_unref(fabric->recordings);
	g_string_chunk_free(fabric->strings);
	g_free(fabric);
}

const char *fabric__string(struct fabric *fabric, const char *text)
{
	return text ? g_string_chunk_insert_const(fabric->strings, text) : NULL;
}

static struct node *find_node(struct fabric *fabric, const char *name)
{
	const struct host *host = fabric->current->host;
	const struct device *device = host__device(host, name);
	g_autofree char *key =
		g_strjoin("\n", host->name, json__text(host->facts, "kernel.boot_id", ""), name,
			  device && device->node_guid ? device->node_guid : "", NULL);
	struct node *node = g_hash_table_lookup(fabric->nodes, key);

	if (!node) {
		node = g_new0(struct node, 1);
		node->host = host->name;
		node->iwarp = host__is_iwarp(host, name);
		node->qps = new_table_of_lists();
		node->callers = g_hash_table_new(NULL, NULL);
		g_hash_table_insert(fabric->nodes, g_steal_pointer(&key), node);
	}
	return node;
}

/* The node of the current recording's @device, which is interned. */
static struct node *node_of(struct fabric *fabric, const char *device)
{
	struct node *node = g_hash_table_lookup(fabric->current->devices, device);

	if (!node) {
		node = find_node(fabric, device ? device : "");
		g_hash_table_insert(fabric->current->devices, (void *)device, node);
	}
	return node;
}

void fabric__add_address(struct fabric *fabric, struct node *node, const char *address)
{
	address = fabric__string(fabric, address);
	if (!address)
		return;
	add_if_unique(fabric->current->nodes, address, node);
	add_if_unique(fabric->addresses, address, node);
}

static void add_device_addresses(struct fabric *fabric, const struct device *device)
{
	const struct recording *recording = fabric->current;
	struct node *node = node_of(fabric, g_intern_string(device->name));

	node->has_gaps |= recording->has_gaps || recording->forgot[OBJECT_QP];
	for_each_item(port, device->ports) {
		g_autofree char *lid = g_strdup_printf("LID %u", port->lid);

		if (port->lid)
			fabric__add_address(fabric, node, lid);
		for_each_item(gid, port->gids)
			fabric__add_address(fabric, node, gid->address);
	}
}

static void add_host_addresses(struct fabric *fabric)
{
	const struct host *host = fabric->current->host;

	for_each_item(device, host->network->devices)
		add_device_addresses(fabric, device);
	for_each_item(netdev, host->network->netdevs) {
		for_each_item(address, netdev->addresses) {
			g_autofree char *ip = g_strndup(*address, strcspn(*address, "/"));

			add_if_unique(fabric->hosts, fabric__string(fabric, ip), host->name);
		}
	}
}

static GQueue *lifetimes_in(struct fabric *fabric, uint32_t file)
{
	GQueue *lifetimes = quick_table__get(&fabric->files, file);

	if (!lifetimes) {
		lifetimes = g_new0(GQueue, 1);
		quick_table__put(&fabric->files, file, lifetimes);
	}
	return lifetimes;
}

struct lifetime *fabric__lifetime(struct fabric *fabric, const struct event *event,
				  struct object *object)
{
	static const size_t sizes[OBJECT_KIND_COUNT] = {
		[OBJECT_QP] = sizeof(struct qp_end),
		[OBJECT_MR] = sizeof(struct region),
		[OBJECT_MW] = sizeof(struct region),
		[OBJECT_CM_ID] = sizeof(struct cm_end),
	};
	struct lifetime *lifetime = object ? object->summary : NULL;

	if (lifetime || !object || !sizes[object->kind] || object->destroyed_seq)
		return lifetime;
	/* Unlike g_malloc0(), this is served from the C library's cache of freed blocks. */
	lifetime = memset(g_malloc(sizes[object->kind]), 0, sizes[object->kind]);
	*lifetime = (struct lifetime){
		.kind = object->kind,
		.recording = fabric->current,
		.object = object__ref(object),
		.name = object->name,
		.device = event->device,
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

		qp->node = node_of(fabric, event->device);
		qp->ready_ns = NEVER;
		for (size_t i = 0; i < QP_SETTING_COUNT; i++)
			qp->settings[i] = UNSET;
		g_hash_table_insert(fabric->live_qps, GUINT_TO_POINTER(lifetime->number), qp);
	} else if (object->kind == OBJECT_CM_ID) {
		((struct cm_end *)lifetime)->rejected_ns = NEVER;
		((struct cm_end *)lifetime)->connected_ns = NEVER;
	} else {
		((struct region *)lifetime)->access = UNSET;
	}
	object->summary = lifetime;
	g_queue_push_tail_link(lifetimes_in(fabric, lifetime->file), &lifetime->link);
	return lifetime;
}

static void index_id(struct fabric *fabric, struct cm_end *id)
{
	g_autofree char *key = NULL;

	if (id->connected_ns != NEVER && id->destination_ip)
		add_to_list(id->lifetime.recording->connections, id->destination_ip, id);
	if (id->listens) {
		add_to_list(fabric->listeners, id->lifetime.recording->host->name, id);
	} else if (id->source && id->destination) {
		key = g_strconcat(id->source, " ", id->destination, NULL);
		add_if_unique(fabric->connections, g_steal_pointer(&key), id);
	}
}

/* From here on, @life is never forgotten. */
static void keep(struct fabric *fabric, struct lifetime *lifetime)
{
	struct recording *recording = lifetime->recording;
	void *number = GUINT_TO_POINTER(lifetime->number);

	g_ptr_array_add(fabric->lifetimes, lifetime);
	if (lifetime->kind == OBJECT_QP) {
		g_ptr_array_add(fabric->qps, lifetime);
		add_to_list(((struct qp_end *)lifetime)->node->qps, number, lifetime);
		add_if_unique(recording->sole_qps, GUINT_TO_POINTER(lifetime->pid), lifetime);
	} else if (lifetime->kind == OBJECT_CM_ID) {
		index_id(fabric, (struct cm_end *)lifetime);
	} else {
		uint32_t rkey = ((struct region *)lifetime)->rkey;

		/* A program changes the low byte of a window's key each time that it binds it. */
		add_to_list(recording->regions,
			    lifetime->kind == OBJECT_MW ?
				    GUINT_TO_POINTER(lifetime->number | 0xff) :
				    number,
			    lifetime);
		if (lifetime->kind == OBJECT_MR && rkey != lifetime->number)
			add_to_list(recording->regions, GUINT_TO_POINTER(rkey), lifetime);
	}
}

static bool is_wanted(const struct fabric *fabric, const struct lifetime *lifetime)
{
	return lifetime->pinned ||
	       g_hash_table_contains(fabric->wanted, GUINT_TO_POINTER(lifetime->number)) ||
	       (lifetime->kind == OBJECT_MR &&
		g_hash_table_contains(fabric->wanted,
				      GUINT_TO_POINTER(((const struct region *)lifetime)->rkey)));
}

static void forget(struct lifetime *lifetime)
{
	struct qp_end *qp = lifetime->kind == OBJECT_QP ? (struct qp_end *)lifetime : NULL;
	struct cm_end *id = lifetime->kind == OBJECT_CM_ID ? (struct cm_end *)lifetime : NULL;

	if (qp && qp->id)
		qp->id->qp = NULL;
	if (id && id->qp)
		id->qp->id = NULL;
	lifetime->recording->forgot[lifetime->kind] = true;
	lifetime__free(lifetime);
}

static void add_retired(struct fabric *fabric, struct lifetime *lifetime, uint64_t ns,
			const char *ending)
{
	if (lifetime->ended_ns == NEVER) {
		lifetime->ended_ns = ns;
		lifetime->ending = ending;
	}
	if (g_hash_table_lookup(fabric->live_qps, GUINT_TO_POINTER(lifetime->number)) == lifetime)
		g_hash_table_remove(fabric->live_qps, GUINT_TO_POINTER(lifetime->number));
	g_queue_push_tail_link(&fabric->retired, &lifetime->link);
	if (fabric->retired.length <= MAX_RETIRED)
		return;
	lifetime = g_queue_pop_head_link(&fabric->retired)->data;
	if (!is_wanted(fabric, lifetime)) {
		forget(lifetime);
		return;
	}
	/* Numbers are reused without end, and the oldest one that is left is the one meant. */
	if (!lifetime->pinned)
		g_hash_table_remove(fabric->wanted, GUINT_TO_POINTER(lifetime->number));
	keep(fabric, lifetime);
}

void fabric__retire(struct fabric *fabric, struct object *object, uint64_t ns, const char *ending)
{
	struct lifetime *lifetime = g_steal_pointer(&object->summary);

	if (!lifetime)
		return;
	g_queue_unlink(lifetimes_in(fabric, lifetime->file), &lifetime->link);
	add_retired(fabric, lifetime, ns, ending);
}

static void retire_closed(struct fabric *fabric, const struct event *closing)
{
	GQueue *lifetimes = lifetimes_in(fabric, closing->call.file);

	while (lifetimes->head) {
		struct lifetime *lifetime = lifetimes->head->data;

		if (lifetime->object->file == closing->call.file) {
			fabric__retire(
				fabric, lifetime->object, closing->time_ns,
				"was destroyed when its process exited or closed the device");
			continue;
		}
		/* A CM id that was migrated to another channel. */
		lifetime->file = lifetime->object->file;
		g_queue_push_tail_link(lifetimes_in(fabric, lifetime->file),
				       g_queue_pop_head_link(lifetimes));
	}
	quick_table__remove(&fabric->files, closing->call.file);
}

static gint by_age(const void *first, const void *second)
{
	const struct lifetime *a = first, *b = second;

	if (a->created_ns != b->created_ns)
		return a->created_ns < b->created_ns ? -1 : 1;
	return strcmp(a->name, b->name);
}

/* The lives that have not ended, oldest first. The caller frees the list. */
static GList *take_live(struct fabric *fabric)
{
	GList *live = NULL;
	GHashTableIter iter;
	void *lifetimes;

	g_hash_table_iter_init(&iter, fabric->files.values);
	while (g_hash_table_iter_next(&iter, NULL, &lifetimes))
		for (GList *item = ((GQueue *)lifetimes)->head; item; item = item->next)
			live = g_list_prepend(
				live,
				g_steal_pointer(&((struct lifetime *)item->data)->object->summary));
	quick_table__remove_all(&fabric->files);
	return g_list_sort(live, by_age);
}

static void end_recording(struct fabric *fabric)
{
	g_autoptr(GList) live = NULL;

	if (!fabric->current)
		return;
	add_host_addresses(fabric);
	while (fabric->retired.length)
		keep(fabric, g_queue_pop_head_link(&fabric->retired)->data);
	live = take_live(fabric);
	for (GList *item = live; item; item = item->next)
		keep(fabric, item->data);
	g_hash_table_remove_all(fabric->live_qps);
	g_hash_table_remove_all(fabric->wanted);
	fabric->current = NULL;
}

static void start_recording(struct fabric *fabric, struct event *first)
{
	struct recording *recording = g_new0(struct recording, 1);

	recording->first = event__ref(first);
	recording->host = first->host;
	recording->nodes = g_hash_table_new(g_str_hash, g_str_equal);
	recording->devices = g_hash_table_new(NULL, NULL);
	recording->regions = new_table_of_lists();
	recording->failures = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)event__unref);
	recording->connections = new_table_of_lists();
	recording->sole_qps = g_hash_table_new(NULL, NULL);
	g_ptr_array_add(fabric->recordings, recording);
	fabric->current = recording;
	add_host_addresses(fabric);
}

struct recording *fabric__feed(struct fabric *fabric, struct event *event)
{
	void *pid = GUINT_TO_POINTER(event->pid);

	if (!fabric->current || fabric->current->host != event->host) {
		end_recording(fabric);
		start_recording(fabric, event);
	}
	if (event->kind == EVENT_LOST)
		fabric->current->has_gaps = true;
	if (event->kind != EVENT_CALL)
		return fabric->current;
	if (event->call.route == ROUTE_CLOSE)
		retire_closed(fabric, event);
	else if (!event->call.err && event->verb)
		fabric__apply(fabric, event);
	else if (event__is_failure(event) &&
		 g_hash_table_size(fabric->current->failures) < MAX_FAILED_PROCESSES &&
		 !g_hash_table_contains(fabric->current->failures, pid))
		g_hash_table_insert(fabric->current->failures, pid, event__ref(event));
	return fabric->current;
}

static void *pin(struct fabric *fabric, const struct event *event, enum object_kind kind)
{
	struct lifetime *lifetime = event->object && event->object->kind == kind ?
					    fabric__lifetime(fabric, event, event->object) :
					    NULL;

	if (lifetime)
		lifetime->pinned = true;
	return lifetime;
}

struct qp_end *fabric__pin_qp(struct fabric *fabric, const struct event *event)
{
	return pin(fabric, event, OBJECT_QP);
}

struct cm_end *fabric__pin_id(struct fabric *fabric, const struct event *event)
{
	return pin(fabric, event, OBJECT_CM_ID);
}

void fabric__want(struct fabric *fabric, uint32_t number)
{
	if (number && g_hash_table_size(fabric->wanted) < MAX_WANTED)
		g_hash_table_add(fabric->wanted, GUINT_TO_POINTER(number));
}

void fabric__finish(struct fabric *fabric)
{
	if (!fabric->current)
		return;
	end_recording(fabric);
	for (guint i = 0; i < fabric->qps->len; i++) {
		struct qp_end *qp = fabric->qps->pdata[i];
		struct node *node = fabric__destination(fabric, qp);

		if (node)
			add_if_unique(node->callers, GINT_TO_POINTER(qp->settings[QP_DEST]), qp);
	}
}
