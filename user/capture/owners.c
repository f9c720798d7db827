/* Follows who owns each QP and device file. */
#include "capture/owners.h"

#include <infiniband/verbs.h>
#include <string.h>

#include "capture/host.h"
#include "util/json.h"
#include "verbs/wire.h"

struct owners {
	struct capture *capture;
	GHashTable *qps; /* a set of struct owned_qp, by device and number */
	GHashTable *files; /* number -> struct owned_file */
	GHashTable *drivers; /* interned device name -> enum driver */
	GHashTable *used;
};

struct owned_file {
	const char *device;
	uint32_t pid;
	GHashTable *qp_nums; /* by handle */
};

static guint qp_hash(const void *data)
{
	const struct owned_qp *qp = data;

	return g_direct_hash(qp->device) ^ qp->qp_num;
}

static gboolean qp_equal(const void *first, const void *second)
{
	const struct owned_qp *a = first, *b = second;

	return a->device == b->device && a->qp_num == b->qp_num;
}

static void owned_file__free(void *data)
{
	struct owned_file *file = data;

	g_hash_table_unref(file->qp_nums);
	g_free(file);
}

static void list_devices(struct owners *owners)
{
	json_t *devices = host__devices(), *device;
	size_t i;

	json_array_foreach(devices, i, device) {
		const char *name = json__text(device, "driver", "");
		enum driver driver = g_str_has_suffix(name, "rxe") ? DRIVER_RXE :
				     g_str_has_suffix(name, "siw") ? DRIVER_SIW :
								     DRIVER_HARDWARE;

		g_hash_table_insert(owners->drivers,
				    (void *)g_intern_string(json__text(device, "name", "")),
				    GUINT_TO_POINTER(driver));
	}
	json_decref(devices);
}

struct owners *owners__new(struct capture *capture)
{
	struct owners *owners = g_new0(struct owners, 1);

	owners->capture = capture;
	owners->qps = g_hash_table_new_full(qp_hash, qp_equal, g_free, NULL);
	owners->files = g_hash_table_new_full(NULL, NULL, NULL, owned_file__free);
	owners->drivers = g_hash_table_new(NULL, NULL);
	owners->used = g_hash_table_new(NULL, NULL);
	list_devices(owners);
	return owners;
}

void owners__free(struct owners *owners)
{
	if (!owners)
		return;
	g_hash_table_unref(owners->qps);
	g_hash_table_unref(owners->files);
	g_hash_table_unref(owners->drivers);
	g_hash_table_unref(owners->used);
	g_free(owners);
}

static void add_qp(struct owners *owners, const struct owned_qp *qp)
{
	g_hash_table_add(owners->qps, g_memdup2(qp, sizeof(*qp)));
	g_hash_table_add(owners->used, (void *)qp->device);
}

void owners__adopt(struct owners *owners, pid_t pid)
{
	json_t *qps = host__queue_pairs(NULL, 0), *listed;
	size_t i;

	json_array_foreach(qps, i, listed) {
		struct owned_qp qp = {
			.device = g_intern_string(json__text(listed, "device", "")),
			.qp_num = json__number(listed, "qp_num", 0),
			.pid = json__number(listed, "pid", 0),
			.type = json__number(listed, "type", 0),
			.dest_qp_num = json__number(listed, "dest_qp_num", 0),
			.reported = json__number(listed, "state", 0) == IBV_QPS_ERR,
		};

		if (qp.pid && (!pid || qp.pid == (uint32_t)pid))
			add_qp(owners, &qp);
	}
	json_decref(qps);
}

struct owned_qp *owners__qp(const struct owners *owners, const char *device, uint32_t qp_num)
{
	struct owned_qp key = { .device = g_intern_string(device), .qp_num = qp_num };

	return g_hash_table_lookup(owners->qps, &key);
}

static struct owned_file *note_file(struct owners *owners, const struct raw_call *call)
{
	void *number = GUINT_TO_POINTER(call->file);
	struct owned_file *file = g_hash_table_lookup(owners->files, number);
	const char *device;

	if (!file) {
		device = capture__file_device(owners->capture, call->file);
		if (!device)
			return NULL;
		file = g_new0(struct owned_file, 1);
		file->device = device;
		file->qp_nums = g_hash_table_new(NULL, NULL);
		g_hash_table_insert(owners->files, number, file);
		g_hash_table_add(owners->used, (void *)device);
		if (!g_hash_table_contains(owners->drivers, device))
			list_devices(owners);
	}
	file->pid = call->pid;
	return file;
}

static void close_file(struct owners *owners, struct owned_file *file, uint32_t number)
{
	GHashTableIter iter;
	void *qp_num;

	g_hash_table_iter_init(&iter, file->qp_nums);
	while (g_hash_table_iter_next(&iter, NULL, &qp_num)) {
		struct owned_qp *qp = owners__qp(owners, file->device, GPOINTER_TO_UINT(qp_num));

		if (qp && qp->file == number)
			g_hash_table_remove(owners->qps, qp);
	}
	g_hash_table_remove(owners->files, GUINT_TO_POINTER(number));
}

/* A call with its verb known. */
struct named_call {
	const struct raw_call *raw;
	const struct verb *verb;
	enum form form;
};

static uint32_t number_in(const struct named_call *call, enum direction direction, const char *name)
{
	const struct field *field = fields__named(
		direction == DIRECTION_IN ? call->verb->args : call->verb->reply, name);
	struct value value;

	return field && wire__read(call->raw, call->form, direction, field, &value) ? value.number :
										      0;
}

static void on_create(struct owners *owners, struct owned_file *file, const struct named_call *call)
{
	struct owned_qp qp = {
		.device = file->device,
		.qp_num = number_in(call, DIRECTION_OUT, "qp_num"),
		.pid = call->raw->pid,
		.file = call->raw->file,
		.handle = number_in(call, DIRECTION_OUT, "qp"),
		.type = number_in(call, DIRECTION_IN, "qp_type"),
	};

	add_qp(owners, &qp);
	g_hash_table_insert(file->qp_nums, GUINT_TO_POINTER(qp.handle),
			    GUINT_TO_POINTER(qp.qp_num));
}

static void on_modify(struct owned_qp *qp, const struct named_call *call)
{
	uint32_t mask = number_in(call, DIRECTION_IN, "attr_mask");
	uint32_t state = number_in(call, DIRECTION_IN, "qp_state");

	if (mask & IBV_QP_DEST_QPN)
		qp->dest_qp_num = number_in(call, DIRECTION_IN, "dest_qp_num");
	if (!(mask & IBV_QP_STATE))
		return;
	qp->stopped = state == IBV_QPS_ERR;
	if (state == IBV_QPS_RESET)
		qp->reported = false;
}

void owners__on_call(struct owners *owners, const struct raw_call *raw)
{
	struct owned_file *file = raw->file && !raw->err ? note_file(owners, raw) : NULL;
	struct named_call call = { .raw = raw };
	struct owned_qp *qp;
	void *handle;

	if (file && raw->route == ROUTE_CLOSE) {
		close_file(owners, file, raw->file);
		return;
	}
	call.verb = file ? wire__identify(raw, &call.form) : NULL;
	if (!call.verb || call.verb->flags & VERB_QUERY ||
	    !g_str_has_suffix(call.verb->name, "_qp"))
		return;
	if (verb__creates(call.verb) == OBJECT_QP) {
		on_create(owners, file, &call);
		return;
	}
	handle = GUINT_TO_POINTER(number_in(&call, DIRECTION_IN, "qp"));
	qp = owners__qp(owners, file->device,
			GPOINTER_TO_UINT(g_hash_table_lookup(file->qp_nums, handle)));
	if (qp && call.verb->flags & VERB_DESTROYS) {
		g_hash_table_remove(file->qp_nums, handle);
		g_hash_table_remove(owners->qps, qp);
	} else if (qp) {
		on_modify(qp, &call);
	}
}

uint32_t owners__file_pid(const struct owners *owners, uint32_t number)
{
	const struct owned_file *file =
		g_hash_table_lookup(owners->files, GUINT_TO_POINTER(number));

	return file ? file->pid : 0;
}

GHashTable *owners__used_devices(const struct owners *owners)
{
	return owners->used;
}

enum driver owners__driver(const struct owners *owners, const char *device)
{
	return GPOINTER_TO_UINT(g_hash_table_lookup(owners->drivers, g_intern_string(device)));
}

unsigned owners__count_devices(const struct owners *owners, enum driver driver, const char **last)
{
	GHashTableIter iter;
	unsigned count = 0;
	void *name, *value;

	g_hash_table_iter_init(&iter, owners->drivers);
	while (g_hash_table_iter_next(&iter, &name, &value)) {
		if (GPOINTER_TO_UINT(value) != driver)
			continue;
		count++;
		if (last)
			*last = name;
	}
	return count;
}

json_t *owned_qp__event(const struct owned_qp *qp, const char *kind)
{
	json_t *event = json_pack("{s:s, s:I, s:s, s:I}", "kind", kind, "pid", (json_int_t)qp->pid,
				  "object_kind", "qp", "qp_num", (json_int_t)qp->qp_num);

	json__put(event, "device", json__string(qp->device));
	return event;
}
