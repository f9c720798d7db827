/* Follows the objects of one recording from their handles, and gives them stable names. */
#include "recording/decode/objects.h"

#include <string.h>

#include "recording/decode/decoder.h"
#include "util/json.h"
#include "util/quick_table.h"
#include "verbs/table.h"

/* A QP's way to RTS and a CM id's way to a connection both fit. */
#define HISTORY_LENGTH 12

/* Handles are numbered within an open file. */
struct file {
	const char *device;
	bool seen_opening; /* then every valid handle in it is known */
	bool unseen[OBJECT_KIND_COUNT]; /* see objects__lose_sight() */
	GHashTable *objects; /* a set, by kind and handle */
};

struct objects {
	struct quick_table files; /* struct file */
	GHashTable *queue_pairs; /* a set, by device and QP number */
	unsigned named[OBJECT_KIND_COUNT];
};

static guint hash_handle(gconstpointer key)
{
	const struct object *object = key;

	return (guint)object->handle * OBJECT_KIND_COUNT + object->kind;
}

static gboolean same_handle(gconstpointer a, gconstpointer b)
{
	const struct object *left = a, *right = b;

	return left->kind == right->kind && left->handle == right->handle;
}

static guint hash_number(gconstpointer key)
{
	return ((const struct object *)key)->number;
}

static gboolean same_number(gconstpointer a, gconstpointer b)
{
	const struct object *left = a, *right = b;

	return left->device == right->device && left->number == right->number;
}

/* An object and the events of its history refer to each other, until it leaves its file. */
static void release_object(gpointer data)
{
	struct object *object = data;

	g_ptr_array_set_size(object->history, 0);
	object__unref(object);
}

static void free_file(gpointer data)
{
	struct file *file = data;

	g_hash_table_unref(file->objects);
	g_free(file);
}

struct objects *objects__new(void)
{
	struct objects *objects = g_new0(struct objects, 1);

	objects->files = quick_table__make(free_file);
	objects->queue_pairs = g_hash_table_new(hash_number, same_number);
	return objects;
}

void objects__free(struct objects *objects)
{
	g_hash_table_unref(objects->queue_pairs);
	quick_table__free(&objects->files);
	g_free(objects);
}

static struct file *get_file(struct objects *objects, uint32_t number)
{
	struct file *file = quick_table__get(&objects->files, number);

	if (!file) {
		file = g_new0(struct file, 1);
		file->objects =
			g_hash_table_new_full(hash_handle, same_handle, release_object, NULL);
		quick_table__put(&objects->files, number, file);
	}
	return file;
}

void objects__name_file(struct objects *objects, uint32_t file, const char *device)
{
	get_file(objects, file)->device = g_intern_string(device);
}

static struct object *find(const struct file *file, enum object_kind kind, uint64_t handle)
{
	return g_hash_table_lookup(file->objects,
				   &(struct object){ .kind = kind, .handle = handle });
}

static void mark_destroyed(struct objects *objects, struct object *object, uint64_t seq)
{
	object->destroyed_seq = seq;
	if (object->kind == OBJECT_QP &&
	    g_hash_table_lookup(objects->queue_pairs, object) == object)
		g_hash_table_remove(objects->queue_pairs, object);
}

static void destroy(struct objects *objects, struct object *object, uint64_t seq)
{
	mark_destroyed(objects, object, seq);
	g_hash_table_remove(get_file(objects, object->file)->objects, object);
}

/* printf() would be a twentieth of the time that a report takes. */
static void set_name(struct object *object, unsigned number)
{
	char digits[sizeof("4294967295")] = "", *first = digits + sizeof(digits) - 1;

	do
		*--first = (char)('0' + number % 10);
	while (number /= 10);
	g_stpcpy(g_stpcpy(object->name, object_kind__prefix(object->kind)), first);
}

/* A handle that is given out again had been destroyed unseen, as an fd is by close(). */
static struct object *add(struct objects *objects, const struct event *event, enum object_kind kind,
			  uint64_t handle)
{
	struct file *file = get_file(objects, event->call.file);
	struct object *object = find(file, kind, handle);

	if (object)
		destroy(objects, object, event->seq);
	/* Not g_rc_box_new0(): calloc() goes round the C library's cache of freed blocks. */
	object = g_rc_box_new(struct object);
	*object = (struct object){
		.kind = kind,
		.file = event->call.file,
		.handle = handle,
		.device = event->device,
		.history = events__new(),
	};
	set_name(object, ++objects->named[kind]);
	g_hash_table_add(file->objects, object);
	return object;
}

static void close_file(struct objects *objects, const struct event *event)
{
	for_each_value(struct object, object, get_file(objects, event->call.file)->objects)
		mark_destroyed(objects, object, event->seq);
	quick_table__remove(&objects->files, event->call.file);
}

void objects__lose_sight(struct objects *objects, uint32_t number, enum object_kind kind)
{
	struct file *file = quick_table__get(&objects->files, number);

	if (!file || kind >= OBJECT_KIND_COUNT)
		return;
	file->unseen[kind] = true;
	for_each_value(struct object, object, file->objects)
		if (object->kind == kind) {
			mark_destroyed(objects, object, UINT64_MAX);
			g_hash_table_iter_remove(&object_iter);
		}
}

static void use(struct event *event, const struct field *field, struct object *object)
{
	if (object && event->use_count < EVENT_MAX_OBJECTS)
		event->uses[event->use_count++] = (struct use){ field, object__ref(object) };
}

/* rdma_migrate_id() is written to the new channel, and names an id of another. */
static struct object *migrate(struct objects *objects, const struct event *event, uint64_t handle)
{
	for_each_value(struct file, file, objects->files.values) {
		struct object *id = find(file, OBJECT_CM_ID, handle);

		if (id && !event->call.err) {
			g_hash_table_steal(file->objects, id);
			id->file = event->call.file;
			g_hash_table_add(get_file(objects, id->file)->objects, id);
		}
		if (id)
			return id;
	}
	return NULL;
}

static struct object *resolve(struct objects *objects, const struct event *event,
			      enum object_kind kind, uint64_t handle)
{
	struct file *file = get_file(objects, event->call.file);
	struct object *object = find(file, kind, handle);

	/* The handles of a file are numbered together, but for those that are descriptors. */
	for (enum object_kind any = 0; !object && kind == OBJECT_VENDOR && any < kind; any++)
		object = any == OBJECT_COMP_CHANNEL ? NULL : find(file, any, handle);
	if (!object && event__is(event, "rdma_migrate_id"))
		object = migrate(objects, event, handle);
	/* Unless the kernel refused a handle that we would know, it is older than the recording. */
	if (!object && !file->unseen[kind] && !(event->call.err && file->seen_opening))
		object = add(objects, event, kind, handle);
	return object;
}

static void tie_arguments(struct objects *objects, struct event *event)
{
	struct value handle;

	for_each_field(field, event->verb->args)
		if (field->type == FIELD_OBJECT && event__arg(event, field, &handle))
			use(event, field, resolve(objects, event, field->object, handle.number));
	if (!verb__creates(event->verb) && event->use_count &&
	    event->uses[0].field == event->verb->args)
		event->object = object__ref(event->uses[0].object);
}

static uint64_t read_uid(const struct event *event, enum direction direction)
{
	/* A new id, an accepted one and an event all carry it first. */
	static const struct field uid[] = {
		[DIRECTION_IN] = { AT(REQUEST(rdma_ucm_create_id, uid)) },
		[DIRECTION_OUT] = { AT(REPLY(rdma_ucm_event_resp, uid)) },
	};
	struct value value;

	return wire__read(&event->call, FORM_PLAIN, direction, &uid[direction], &value) ?
		       value.number :
		       0;
}

static void create(struct objects *objects, struct event *event)
{
	struct object *object;
	struct value value;

	if (!event__reply(event, event->verb->reply, &value))
		return;
	object = add(objects, event, verb__creates(event->verb), value.number);
	object->created_seq = event->seq;
	event->object = object__ref(object);
	for_each_field(field, event->verb->reply) {
		if ((field->role == ROLE_QP_NUM || field->role == ROLE_KEY) &&
		    event__reply(event, field, &value)) {
			object->number = (uint32_t)value.number;
			break;
		}
	}
	if (object->kind == OBJECT_QP)
		g_hash_table_add(objects->queue_pairs, object);
	else if (object->kind == OBJECT_CM_ID)
		object->uid = read_uid(event, DIRECTION_IN);
	else if (object->kind == OBJECT_CM_GROUP)
		object->parent = object__ref(event__arg_object(event, "id"));
}

static gboolean has_uid(gpointer key, gpointer value G_GNUC_UNUSED, gpointer uid)
{
	const struct object *object = key;

	return object->kind == OBJECT_CM_ID && object->uid == *(uint64_t *)uid;
}

static void tie_cm_event(struct objects *objects, struct event *event)
{
	const struct field *reply = event->verb->reply;
	const struct field *group = fields__named(reply, "group"), *id = fields__named(reply, "id");
	uint64_t uid = read_uid(event, DIRECTION_OUT);
	struct object *object = NULL;
	struct value handle;

	if (event__reply(event, group, &handle)) {
		object = resolve(objects, event, OBJECT_CM_GROUP, handle.number);
		use(event, group, object);
		object = object->parent;
	} else if (!event__reply(event, id, &handle)) {
		return;
	} else if (event__reply_number(event, "event", 0) == RDMA_CM_EVENT_CONNECT_REQUEST) {
		use(event, fields__named(reply, "listen_id"),
		    g_hash_table_find(get_file(objects, event->call.file)->objects, has_uid, &uid));
		object = add(objects, event, OBJECT_CM_ID, handle.number);
		object->created_seq = event->seq;
	} else {
		object = resolve(objects, event, OBJECT_CM_ID, handle.number);
	}
	use(event, id, object);
	event->object = object__ref(object);
}

/* A CM id gets its device when it is bound, and librdmacm then asks for that device's GUID. */
static const char *queried_device(const struct event *event)
{
	uint64_t guid = event__reply_number(event, "node_guid", 0);
	g_autofree char *text = guid__text(guid);

	for_each_item(device, event->host->network->devices)
		if (guid && !g_strcmp0(device->node_guid, text))
			return g_intern_string(device->name);
	return NULL;
}

static void follow_cm_call(struct objects *objects, struct event *event)
{
	struct object *id;

	if (event__is(event, "rdma_get_cm_event"))
		tie_cm_event(objects, event);
	id = event->object;
	if (!id || id->kind != OBJECT_CM_ID)
		return;
	if (!id->device)
		id->device = event->device;
	if (!id->device && event__is(event, "rdma_query"))
		id->device = queried_device(event);
	if (!event->device)
		event->device = id->device;
}

static gint by_seq(gconstpointer a, gconstpointer b)
{
	uint64_t left = (*(struct event *const *)a)->seq, right = (*(struct event *const *)b)->seq;

	return (left > right) - (left < right);
}

static void add_history(struct event *event, const struct object *object)
{
	for (guint i = 0; object && i < object->history->len; i++)
		if (!g_ptr_array_find(event->history, object->history->pdata[i], NULL))
			g_ptr_array_add(event->history, event__ref(object->history->pdata[i]));
}

void objects__keep_history(struct event *event)
{
	event->history = events__new();
	add_history(event, event->object);
	for (size_t i = 0; i < event->use_count; i++)
		add_history(event, event->uses[i].object);
	g_ptr_array_sort(event->history, by_seq);
}

static bool sets_state(const struct event *call)
{
	return event__arg_number(call, "qp_state", UINT64_MAX) != UINT64_MAX;
}

/* The creation stays, and so does the call that gave a QP the state that it is in. */
static void drop_oldest_change(GPtrArray *history)
{
	bool needed = sets_state(history->pdata[1]);

	for (guint i = 2; needed && i < history->len; i++)
		needed = !sets_state(history->pdata[i]);
	g_ptr_array_remove_index(history, needed ? 2 : 1);
}

static void apply(struct objects *objects, struct event *event)
{
	struct object *object = event->object;

	if (!object || event->verb->flags & (VERB_QUERY | VERB_DATA_PATH))
		return;
	if (event->verb->flags & VERB_DESTROYS) {
		destroy(objects, object, event->seq);
	} else if (!object->destroyed_seq) {
		if (object->history->len == HISTORY_LENGTH)
			drop_oldest_change(object->history);
		g_ptr_array_add(object->history, event__ref(event));
	}
}

static void follow_call(struct objects *objects, struct event *event)
{
	struct file *file = get_file(objects, event->call.file);

	if (file->device)
		event->device = file->device;
	if (event->call.route == ROUTE_OPEN && !event->call.err)
		file->seen_opening = true;
	if (event->call.route == ROUTE_CLOSE)
		close_file(objects, event);
	if (!event->verb)
		return;
	tie_arguments(objects, event);
	if (verb__creates(event->verb))
		create(objects, event);
	if (event->verb->flags & VERB_CM)
		follow_cm_call(objects, event);
	if (!event->call.err && event->call.route != ROUTE_LIBRARY)
		apply(objects, event);
}

/* A call that has not returned has changed nothing yet. */
static void tie_unfinished(struct objects *objects, struct event *event)
{
	const struct file *file = quick_table__get(&objects->files, event->call.file);

	if (!file)
		return;
	if (event->verb)
		tie_arguments(objects, event);
	event->device = event->object ? event->object->device : file->device;
}

/* Notes name an object by its kind, file and handle, or a QP by its device and number. */
static void tie_by_notes(struct objects *objects, struct event *event)
{
	const json_t *notes = event->notes;
	struct file *file =
		quick_table__get(&objects->files, (uint32_t)json__number(notes, "file", 0));
	struct object key = { .number = (uint32_t)json__number(notes, "qp_num", -1) };
	struct object *object = NULL;

	if (file && !event->device)
		event->device = file->device;
	for (enum object_kind kind = 0; file && kind < OBJECT_KIND_COUNT; kind++)
		if (json__is_text(notes, "object_kind", object_kind__prefix(kind)))
			object = find(file, kind, (uint64_t)json__number(notes, "handle", -1));
	key.device = event->device;
	object = object ?: g_hash_table_lookup(objects->queue_pairs, &key);
	/* The kernel lists a QP that is older than the recording without its file and handle. */
	if (!object && event->kind == EVENT_OTHER && json__flag(notes, "older")) {
		object = add(objects, event, OBJECT_QP, event->seq);
		object->number = key.number;
		g_hash_table_add(objects->queue_pairs, object);
	}
	event->object = object__ref(object);
}

/* Newer rxe stops the QP over a faulty request, and then reports that request only as flushed. */
static void carry_failed_request(struct event *event)
{
	struct object *qp = event->object;
	json_auto_t *request = NULL;

	if (json__is_text(event->notes, "kind", "qp_error") &&
	    json__at(event->notes, "driver_status")) {
		request = qp->failed_request;
		qp->failed_request = json_incref(json__at(event->notes, "work_request"));
	} else if (event->kind == EVENT_COMPLETION) {
		request = g_steal_pointer(&qp->failed_request);
		if (request && json__is_text(event->notes, "status", "IBV_WC_WR_FLUSH_ERR")) {
			json_object_set(event->notes, "work_request", request);
			event->failed = true;
		}
	}
}

void objects__follow(struct objects *objects, struct event *event)
{
	if (event->kind == EVENT_CALL)
		follow_call(objects, event);
	else if (event__is_unfinished(event))
		tie_unfinished(objects, event);
	if (event->notes && !event->object)
		tie_by_notes(objects, event);
	if (event->kind != EVENT_CALL && event->object)
		carry_failed_request(event);
	if (event->failed)
		objects__keep_history(event);
}

static gint by_age(gconstpointer a, gconstpointer b)
{
	const struct object *left = *(struct object *const *)a, *right = *(struct object *const *)b;

	if (left->created_seq != right->created_seq)
		return left->created_seq < right->created_seq ? -1 : 1;
	return strcmp(left->name, right->name);
}

GPtrArray *objects__live(const struct objects *objects)
{
	GPtrArray *live = g_ptr_array_new();

	for_each_value(struct file, file, objects->files.values)
		for_each_value(struct object, object, file->objects)
			g_ptr_array_add(live, object);
	g_ptr_array_sort(live, by_age);
	return live;
}
