/* Follows which process each QP and device file belongs to. */
#include "recording/probes/qp_tracker.h"

#include <infiniband/verbs.h>
#include <string.h>

#include "recording/host/host.h"
#include "recording/probes/qp_calls.h"
#include "util/clock.h"
#include "util/intern.h"
#include "util/json.h"
#include "util/quick_table.h"

/* The kernel gives out a file's lowest free handle, so a higher one was forged by the program. */
#define MAX_HANDLES (1 << 22)

struct qp_tracker {
	struct capture *capture;
	GHashTable *qps; /* a set of struct owned_qp, by device and number */
	/* It joins those only when it must, since it may be gone by then. No device if none. */
	struct owned_qp newest;
	struct quick_table files; /* struct owned_file */
	struct network *local; /* this host's devices */
	GHashTable *used;
	struct owned_qp
		unseen; /* the latest answer of qp_tracker__failed_qp() that is not in @qps */
	bool unsettled; /* some QP may have a finding */
	struct qp_calls calls;
};

struct owned_file {
	uint32_t number;
	const char *device;
	uint32_t pid;
	bool has_unseen;
	GArray *qp_nums; /* by handle; 0 for any other object */
};

static guint qp_hash(const void *data)
{
	const struct owned_qp *qp = data;

	return (guint)(uintptr_t)qp->device ^ qp->qp_num;
}

static gboolean qp_equal(const void *first, const void *second)
{
	const struct owned_qp *a = first, *b = second;

	return a->device == b->device && a->qp_num == b->qp_num;
}

static void owned_file__free(void *data)
{
	struct owned_file *file = data;

	g_array_unref(file->qp_nums);
	g_free(file);
}

struct qp_tracker *qp_tracker__new(struct capture *capture)
{
	struct qp_tracker *tracker = g_new0(struct qp_tracker, 1);

	tracker->capture = capture;
	tracker->qps = g_hash_table_new_full(qp_hash, qp_equal, g_free, NULL);
	tracker->files = quick_table__make(owned_file__free);
	tracker->local = host__read_devices();
	tracker->used = g_hash_table_new(NULL, NULL);
	return tracker;
}

void qp_tracker__free(struct qp_tracker *tracker)
{
	g_hash_table_unref(tracker->qps);
	quick_table__free(&tracker->files);
	network__free(tracker->local);
	g_hash_table_unref(tracker->used);
	g_free(tracker);
}

void qp_tracker__adopt(struct qp_tracker *tracker)
{
	json_auto_t *qps = host__queue_pairs(NULL, 0);

	for_each_json(listed, qps) {
		struct owned_qp qp = {
			.device = intern(json__text(listed, "device", "")),
			.qp_num = json__number(listed, "qp_num", 0),
			.pid = json__number(listed, "pid", 0),
			.type = json__number(listed, "type", 0),
			.dest_qp_num = json__number(listed, "dest_qp_num", 0),
			.reported = json__number(listed, "state", 0) == IBV_QPS_ERR,
		};

		if (!capture__attached_to(tracker->capture, qp.pid))
			continue;
		g_hash_table_add(tracker->qps, g_memdup2(&qp, sizeof(qp)));
		g_hash_table_add(tracker->used, (void *)qp.device);
	}
}

static GHashTable *all_qps(struct qp_tracker *tracker)
{
	if (tracker->newest.device)
		g_hash_table_add(tracker->qps,
				 g_memdup2(&tracker->newest, sizeof(tracker->newest)));
	tracker->newest.device = NULL;
	return tracker->qps;
}

static struct owned_qp *find_qp(struct qp_tracker *tracker, const char *interned, uint32_t qp_num)
{
	return g_hash_table_lookup(all_qps(tracker), &(struct owned_qp){ interned, qp_num });
}

struct owned_qp *qp_tracker__qp(struct qp_tracker *tracker, const char *device, uint32_t qp_num)
{
	return find_qp(tracker, intern(device), qp_num);
}

void qp_tracker__lose_sight(struct qp_tracker *tracker, uint32_t number)
{
	struct owned_file *file = quick_table__get(&tracker->files, number);

	if (file)
		file->has_unseen = true;
}

/* A @pid of 0 matches any. */
static bool has_unseen(const struct qp_tracker *tracker, const char *interned, uint32_t pid)
{
	for_each_value(const struct owned_file, file, tracker->files.values)
		if (file->has_unseen && file->device == interned && (!pid || file->pid == pid))
			return true;
	return false;
}

struct owned_qp *qp_tracker__failed_qp(struct qp_tracker *tracker, const char *device,
				       uint32_t qp_num)
{
	struct owned_qp *qp = qp_tracker__qp(tracker, device, qp_num),
			found = { intern(device), qp_num };
	json_auto_t *listed = NULL;

	if (qp || !has_unseen(tracker, found.device, 0))
		return qp;
	if (qp_equal(&tracker->unseen, &found))
		return &tracker->unseen;
	listed = host__queue_pairs(device, qp_num);
	found.pid = json__number(json_array_get(listed, 0), "pid", 0);
	found.dest_qp_num = json__number(json_array_get(listed, 0), "dest_qp_num", 0);
	if (json_array_size(listed) && !(found.pid && has_unseen(tracker, found.device, found.pid)))
		return NULL;
	tracker->unseen = found;
	return &tracker->unseen;
}

GPtrArray *qp_tracker__qps(struct qp_tracker *tracker, uint32_t pid, uint32_t qp_num)
{
	GPtrArray *found = g_ptr_array_new();
	GHashTableIter iter;
	void *key;

	g_hash_table_iter_init(&iter, qp_num ? tracker->used : all_qps(tracker));
	while (g_hash_table_iter_next(&iter, &key, NULL)) {
		struct owned_qp *qp = qp_num ? find_qp(tracker, key, qp_num) : key;

		if (qp && (!pid || qp->pid == pid))
			g_ptr_array_add(found, qp);
	}
	return found;
}

void qp_tracker__found_failed(struct qp_tracker *tracker, struct owned_qp *qp)
{
	qp->found_failed = clock__now();
	qp->seen_stopping = false;
	tracker->unsettled = true;
}

void qp_tracker__saw_stop(struct qp_tracker *tracker, struct owned_qp *qp, uint64_t when)
{
	qp->found_failed = when;
	qp->seen_stopping = tracker->unsettled = true;
}

static void settle(struct qp_tracker *tracker, struct owned_qp *qp)
{
	uint64_t when = qp->found_failed;
	json_t *event;

	qp->found_failed = 0;
	if (!when || qp->stopped || qp->reported)
		return;
	qp->reported = true;
	event = owned_qp__event(qp, "qp_error");
	json__put(event, "source", qp->seen_stopping ? NULL : json_string("qp_state"));
	json__put(event, "text",
		  json__format("QP %u %s the error state", qp->qp_num,
			       qp->seen_stopping ? "entered" : "was found in"));
	capture__add_event(tracker->capture, when, event);
}

void qp_tracker__settle(struct qp_tracker *tracker)
{
	if (tracker->unsettled)
		for_each_value(struct owned_qp, qp, tracker->qps)
			settle(tracker, qp);
	tracker->unsettled = false;
}

static void forget_qp(struct qp_tracker *tracker, struct owned_qp *qp)
{
	settle(tracker, qp);
	if (qp == &tracker->newest)
		qp->device = NULL;
	else
		g_hash_table_remove(tracker->qps, qp);
}

static struct owned_file *note_file(struct qp_tracker *tracker, const struct raw_call *call)
{
	struct owned_file *file = quick_table__get(&tracker->files, call->file);
	const char *device = file ? NULL : capture__file_device(tracker->capture, call->file);

	if (device) {
		const struct device *known = network__device(tracker->local, device);

		file = g_new0(struct owned_file, 1);
		file->number = call->file;
		file->device = device;
		file->qp_nums = g_array_new(FALSE, TRUE, sizeof(uint32_t));
		quick_table__put(&tracker->files, call->file, file);
		g_hash_table_add(tracker->used, (void *)device);
		if (!known || !known->uverbs) {
			network__free(tracker->local);
			tracker->local = host__read_devices();
		}
	}
	if (file)
		file->pid = call->pid;
	return file;
}

static inline struct owned_qp *qp_of_handle(struct qp_tracker *tracker,
					    const struct owned_file *file, uint32_t handle)
{
	uint32_t qp_num =
		handle < file->qp_nums->len ? g_array_index(file->qp_nums, uint32_t, handle) : 0;

	if (!qp_num)
		return NULL;
	if (tracker->newest.qp_num == qp_num && tracker->newest.device == file->device)
		return &tracker->newest;
	return find_qp(tracker, file->device, qp_num);
}

static void close_file(struct qp_tracker *tracker, struct owned_file *file)
{
	for (uint32_t handle = 0; handle < file->qp_nums->len; handle++) {
		struct owned_qp *qp = qp_of_handle(tracker, file, handle);

		if (qp && qp->file == file->number)
			forget_qp(tracker, qp);
	}
	quick_table__remove(&tracker->files, file->number);
}

static void on_create(struct qp_tracker *tracker, struct owned_file *file,
		      const struct qp_call *call)
{
	struct owned_qp qp = {
		.device = file->device,
		.qp_num = wire_span__number(call->qp_num),
		.pid = file->pid,
		.file = file->number,
		.handle = wire_span__number(call->handle),
		.type = wire_span__number(call->type),
	};
	struct owned_qp *earlier = qp_of_handle(tracker, file, qp.handle);

	if (qp.handle >= MAX_HANDLES)
		return;
	/* Its destruction was dropped. */
	if (earlier && earlier->file == qp.file && earlier->handle == qp.handle)
		forget_qp(tracker, earlier);
	all_qps(tracker);
	tracker->newest = qp;
	if (qp.handle >= file->qp_nums->len)
		g_array_set_size(file->qp_nums, qp.handle + 1);
	g_array_index(file->qp_nums, uint32_t, qp.handle) = qp.qp_num;
}

static void on_modify(struct qp_tracker *tracker, struct owned_file *file,
		      const struct qp_call *call, uint64_t time_ns)
{
	uint32_t mask = wire_span__number(call->mask);
	uint32_t state = wire_span__number(call->state);
	struct owned_qp *qp = qp_of_handle(tracker, file, wire_span__number(call->handle));

	if (qp && mask & IBV_QP_DEST_QPN)
		qp->dest_qp_num = wire_span__number(call->dest_qp_num);
	if (!qp || !(mask & IBV_QP_STATE))
		return;
	/* A call that began after the finding cannot account for it. */
	if (qp->found_failed && capture__time(tracker->capture, qp->found_failed) < time_ns)
		settle(tracker, qp);
	qp->stopped = state == IBV_QPS_ERR;
	if (qp->stopped)
		qp->found_failed = 0;
	if (state == IBV_QPS_RESET) {
		settle(tracker, qp);
		qp->reported = false;
	}
}

static void on_destroy(struct qp_tracker *tracker, struct owned_file *file,
		       const struct qp_call *call)
{
	uint32_t handle = wire_span__number(call->handle);
	struct owned_qp *qp = qp_of_handle(tracker, file, handle);

	if (!qp)
		return;
	forget_qp(tracker, qp);
	g_array_index(file->qp_nums, uint32_t, handle) = 0;
}

void qp_tracker__on_call(struct qp_tracker *tracker, const struct record *record)
{
	const struct raw_call *raw = &record->call;
	struct owned_file *file = raw->file && !raw->err ? note_file(tracker, raw) : NULL;
	const struct qp_call *call;

	if (!file || raw->route == ROUTE_MMAP)
		return;
	if (raw->route == ROUTE_CLOSE) {
		close_file(tracker, file);
		return;
	}
	call = qp_calls__find(&tracker->calls, record);
	if (call->step == QP_CREATED)
		on_create(tracker, file, call);
	else if (call->step == QP_MODIFIED)
		on_modify(tracker, file, call, record->time_ns);
	else if (call->step == QP_DESTROYED)
		on_destroy(tracker, file, call);
}

uint32_t qp_tracker__file_pid(struct qp_tracker *tracker, uint32_t number)
{
	const struct owned_file *file = quick_table__get(&tracker->files, number);

	return file ? file->pid : 0;
}

GHashTable *qp_tracker__used_devices(const struct qp_tracker *tracker)
{
	return tracker->used;
}

const struct network *qp_tracker__devices(const struct qp_tracker *tracker)
{
	return tracker->local;
}

const struct driver *qp_tracker__driver(const struct qp_tracker *tracker, const char *device)
{
	return driver__of(network__device(tracker->local, device));
}

unsigned qp_tracker__count_devices(const struct qp_tracker *tracker, const struct driver *driver,
				   const char **last)
{
	unsigned count = 0;

	for_each_item(device, tracker->local->devices) {
		if (driver__of(device) != driver)
			continue;
		count++;
		if (last)
			*last = intern(device->name);
	}
	return count;
}

bool qp_tracker__has_hardware(const struct qp_tracker *tracker)
{
	for_each_item(device, tracker->local->devices)
		if (!driver__of(device)->software)
			return true;
	return false;
}

json_t *owned_qp__event(const struct owned_qp *qp, const char *kind)
{
	json_t *event = json_pack("{s:s, s:I, s:s, s:I}", "kind", kind, "pid", (json_int_t)qp->pid,
				  "object_kind", "qp", "qp_num", (json_int_t)qp->qp_num);

	json__put(event, "device", json__string(qp->device));
	return event;
}
