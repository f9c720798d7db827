/* Attaches the probes for completions and async events in the kernel, and stores what they see. */
#include "recording/probes/completion_hooks.h"

#include <errno.h>
#include <infiniband/verbs.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "recording/capture/probe_set.h"
#include "recording/host/host.h"
#include "recording/probes/completion.h"
#include "recording/probes/completion_layout.h"
#include "util/clock.h"
#include "util/error.h"
#include "util/intern.h"
#include "util/json.h"
#include "util/sysfs.h"
#include "verbs/constants.h"

#include "completion.skel.h"

/* Requests of other CPUs can come between one and its completion. */
#define RECENT_REQUESTS 64

struct completion_hooks {
	struct capture *capture;
	struct qp_tracker *tracker;
	struct completion_bpf *bpf;
	enum hooked_drivers drivers;
	bool layout_is_fresh;
	bool hooked_queries;
	struct probe_set *probes;
	GHashTable *attached; /* a set of struct hook */
	uint64_t skips_read; /* when */
	GHashTable *queried; /* QP number -> its entry in the BPF object, from the latest listing */
	struct ring_work_request recent[RECENT_REQUESTS];
	unsigned next_recent;
};

/* Whether @module is the one that was @loaded just now, or for NULL, whether it is present. */
static bool is_due(const char *module, const char *loaded)
{
	return loaded ? !strcmp(module, loaded) : sysfs__exists("/sys/module/%s", module);
}

/* Reading the layout is slow, so it is done once for each round of attaching that needs it. */
static struct kernel_layout *fresh_layout(struct completion_hooks *hooks)
{
	if (!hooks->layout_is_fresh)
		kernel_layout__read(&hooks->bpf->bss->layout);
	hooks->layout_is_fresh = true;
	return &hooks->bpf->bss->layout;
}

static void attach_in_driver(struct completion_hooks *hooks, const struct driver *driver,
			     const struct hook *hook)
{
	const struct kernel_function function = { hook->module, { hook->function }, hook->shows };
	g_autofree char *details = g_strdup_printf(
		"the queues of stuck QPs on %s, and its reasons for stopping one", driver->name);
	const struct kernel_function types = { .names = { hook->module }, .shows = details };
	const struct kernel_layout *layout = fresh_layout(hooks);
	int err;

	if (driver->layout && !(layout->drivers & 1U << driver->ids[0])) {
		fail(-ENOENT, "%s has no BTF, or other types than expected", hook->module);
		hooks__report_missing(capture__hooks(hooks->capture), &types);
	}
	err = probe_set__attach(hooks->probes,
				bpf_object__find_program_by_name(hooks->bpf->obj, hook->program),
				&function);
	if (err && hook->otherwise) {
		attach_in_driver(hooks, driver, hook->otherwise);
		return;
	}
	if (err && hook->sees == SEES_COMPLETIONS)
		fail_context(err, "only --data-path finds them");
	if (err)
		hooks__report_missing(capture__hooks(hooks->capture), &function);
	else
		g_hash_table_add(hooks->attached, (void *)hook);
}

static void attach_in_core(struct completion_hooks *hooks, const struct bpf_program *program)
{
	const struct kernel_function *function = program__function(program);

	/* No software driver has work queues. */
	if (function == &kernel_functions[KERNEL_WQ_EVENT] &&
	    !qp_tracker__has_hardware(hooks->tracker))
		return;
	fresh_layout(hooks);
	if (probe_set__attach(hooks->probes, program, NULL))
		hooks__report_missing(capture__hooks(hooks->capture), function);
}

void completion_hooks__on_module(struct completion_hooks *hooks, const char *loaded)
{
	struct bpf_program *program;

	hooks->layout_is_fresh = false;
	for_each_driver(driver) {
		/* A driver that is built in may have no folder in /sys/module. */
		bool in_use = !loaded && qp_tracker__count_devices(hooks->tracker, driver, NULL);

		for_each_hook(hook, hooks->drivers >= (driver->software ? DRIVERS_ALL :
									  DRIVERS_OF_CARDS) ?
					    driver->hooks :
					    NULL)
			if (in_use || is_due(hook->module, loaded))
				attach_in_driver(hooks, driver, hook);
	}
	bpf_object__for_each_program(program, hooks->bpf->obj)
		if (program__function(program) &&
		    program__function(program) != &kernel_functions[KERNEL_QUERY_QP] &&
		    is_due(program__function(program)->module, loaded))
			attach_in_core(hooks, program);
}

struct completion_hooks *completion_hooks__arm(struct capture *capture, struct qp_tracker *tracker,
					       enum hooked_drivers drivers)
{
	struct completion_bpf *bpf = completion_bpf__open();
	struct completion_hooks *hooks;
	int err = bpf ? capture__share_maps(capture, bpf->obj) : -errno;

	if (!err)
		err = completion_bpf__load(bpf);
	if (err) {
		notice("error completions and async events are not recorded: cannot load their BPF "
		       "programs: %s (see 'verbtrace doctor')",
		       g_strerror(-err));
		completion_bpf__destroy(bpf);
		return NULL;
	}
	hooks = g_new0(struct completion_hooks, 1);
	hooks->capture = capture;
	hooks->tracker = tracker;
	hooks->bpf = bpf;
	hooks->drivers = drivers;
	hooks->probes = probe_set__new();
	hooks->attached = g_hash_table_new(NULL, NULL);
	hooks->queried = g_hash_table_new(NULL, NULL);
	completion_hooks__on_module(hooks, NULL);
	bpf->bss->enabled = true;
	return hooks;
}

static bool sees(const struct completion_hooks *hooks, const struct driver *driver,
		 enum hook_sees what)
{
	for_each_hook(hook, driver->hooks)
		if (hook->sees == what && g_hash_table_contains(hooks->attached, hook))
			return true;
	return false;
}

bool completion_hooks__cover(const struct completion_hooks *hooks, const char *device)
{
	return hooks && sees(hooks, qp_tracker__driver(hooks->tracker, device), SEES_COMPLETIONS);
}

json_t *completion_hooks__list_qps(struct completion_hooks *hooks, const struct device *device)
{
	bool connected = false;
	json_t *listed;

	if (!hooks)
		return host__queue_pairs(device->name, 0);
	hooks->bpf->bss->query.driver_id = hooks->drivers ? driver__of(device)->ids[0] : 0;
	hooks->bpf->bss->query.count = 0;
	hooks->bpf->bss->query.pid = getpid();
	listed = host__queue_pairs(device->name, 0);
	/* A run that keeps no connection for long need not pay for these probes. */
	for_each_json(qp, hooks->hooked_queries ? NULL : listed)
		connected |= json__number(qp, "dest_qp_num", 0) != 0;
	if (connected) {
		hooks->hooked_queries = true;
		attach_in_core(hooks, hooks->bpf->progs.before_query);
		attach_in_core(hooks, hooks->bpf->progs.after_query);
		json_decref(listed);
		listed = host__queue_pairs(device->name, 0);
	}
	hooks->bpf->bss->query.pid = 0;
	g_hash_table_remove_all(hooks->queried);
	for (size_t i = 0; i < hooks->bpf->bss->query.count; i++) {
		struct queried_qp *qp = &hooks->bpf->bss->queried[i];

		g_hash_table_insert(hooks->queried, GUINT_TO_POINTER(qp->qp_num), qp);
	}
	return listed;
}

bool completion_hooks__queried(struct completion_hooks *hooks, uint32_t qp_num,
			       struct queried_qp *queried)
{
	const struct queried_qp *found =
		hooks ? g_hash_table_lookup(hooks->queried, GUINT_TO_POINTER(qp_num)) : NULL;

	if (found)
		*queried = *found;
	return found;
}

/* Gives a completion the send that the same thread announced just before it. */
static void find_request(struct completion_hooks *hooks, struct ring_completion *record)
{
	for (unsigned age = 1; age <= RECENT_REQUESTS; age++) {
		struct ring_work_request *recent =
			&hooks->recent[(hooks->next_recent - age) % RECENT_REQUESTS];

		if (recent->request.known && recent->header.tid == record->header.tid &&
		    recent->request.wr_id == record->wr_id &&
		    recent->request.status == record->status) {
			record->request = recent->request;
			recent->request.known = false;
			return;
		}
	}
	record->request.receive = true;
}

static void on_completion(struct completion_hooks *hooks, struct ring_completion record)
{
	uint64_t count = completion__take_count(&record, hooks->bpf->maps.flushes);
	const struct driver *driver = driver__with_id(record.driver_id);
	const char *device = record.device;
	struct owned_qp *qp;

	if (driver->translate_completion)
		driver->translate_completion(&record);
	if (!record.flush && sees(hooks, driver, SEES_FAILED_SENDS))
		find_request(hooks, &record);
	/* Without BTF the device has no name, and is known only if it is the only one. */
	if (qp_tracker__driver(hooks->tracker, device) != driver &&
	    qp_tracker__count_devices(hooks->tracker, driver, &device) != 1)
		return;
	qp = record.flush ? qp_tracker__qp(hooks->tracker, device, record.key.qp_num) :
			    qp_tracker__failed_qp(hooks->tracker, device, record.key.qp_num);
	if (qp)
		capture__add_event(hooks->capture, record.header.time,
				   completion__event(&record, qp, count));
}

static void on_qp_error(struct completion_hooks *hooks, const struct ring_qp_error *record)
{
	/* By the low bits of a NAK's syndrome. */
	static const enum ibv_wc_status answers[] = {
		[1] = IBV_WC_REM_INV_REQ_ERR, [2] = IBV_WC_REM_ACCESS_ERR, [3] = IBV_WC_REM_OP_ERR
	};
	struct owned_qp *qp = qp_tracker__failed_qp(hooks->tracker, record->device, record->qp_num);
	enum ibv_wc_status status =
		record->syndrome ? answers[record->syndrome & 3] : record->request.status;
	bool adds_receive = qp && qp->failed_receive && record->request.receive &&
			    record->request.wr_id == qp->failed_wr_id;
	json_t *event;

	if (!qp || qp->stopped || (qp->reported && !adds_receive))
		return;
	if (!status) {
		qp_tracker__saw_stop(hooks->tracker, qp, record->header.time);
		return;
	}
	qp->reported = true;
	qp->failed_receive = false;
	event = owned_qp__event(qp, "qp_error");
	json__put(event, record->syndrome ? "refused.status" : "driver_status",
		  json__string(constant_set__name(&wc_statuses, status)));
	if (adds_receive || !record->syndrome) {
		json__put(event, "work_request", work_request__json(&record->request, qp));
	} else if (status == IBV_WC_REM_ACCESS_ERR) {
		json__put(event, "refused.remote_addr",
			  json__format("0x%" PRIx64, (uint64_t)record->refused_addr));
		json__put(event, "refused.rkey", json_integer(record->refused_rkey));
		json__put(event, "refused.length", json_integer(record->refused_length));
		json__put(event, "refused.window", raw_window__json(&record->refused_window));
	}
	json__put(event, "text",
		  json__format("QP %u entered the error state: %s (%s)", qp->qp_num,
			       record->syndrome ? "it refused a request of its peer" :
						  "a request of its own failed",
			       ibv_wc_status_str(status)));
	capture__add_event(hooks->capture, record->header.time, event);
}

/* A port that goes down is left out: the program may well be using another one. */
static bool is_error_event(enum ibv_event_type type)
{
	switch (type) {
	case IBV_EVENT_CQ_ERR:
	case IBV_EVENT_QP_FATAL:
	case IBV_EVENT_QP_REQ_ERR:
	case IBV_EVENT_QP_ACCESS_ERR:
	case IBV_EVENT_PATH_MIG_ERR:
	case IBV_EVENT_DEVICE_FATAL:
	case IBV_EVENT_SRQ_ERR:
	case IBV_EVENT_WQ_FATAL:
		return true;
	default:
		return false;
	}
}

/* The event with its subject filled in, or NULL if that is nobody's concern. */
static json_t *start_async_event(struct qp_tracker *tracker, const struct ring_async_event *record)
{
	static const char *const kinds[] = {
		[ASYNC_QP] = "qp", [ASYNC_CQ] = "cq", [ASYNC_SRQ] = "srq", [ASYNC_WQ] = "wq"
	};
	struct owned_qp *qp =
		record->subject == ASYNC_QP ?
			qp_tracker__failed_qp(tracker, record->device, record->number) :
			NULL;
	json_t *event;

	if (qp) {
		qp->reported |= is_error_event(record->event);
		return owned_qp__event(qp, "async_event");
	}
	if (record->subject == ASYNC_DEVICE) {
		if (!g_hash_table_contains(qp_tracker__used_devices(tracker),
					   intern(record->device)))
			return NULL;
		event = json_pack("{s:s}", "kind", "async_event");
		if (record->event != IBV_EVENT_DEVICE_FATAL)
			json__put(event, "port", json_integer(record->number & UINT8_MAX));
	} else if (record->file) {
		event = json_pack("{s:s, s:I, s:s, s:I, s:I}", "kind", "async_event", "pid",
				  (json_int_t)qp_tracker__file_pid(tracker, record->file),
				  "object_kind", kinds[record->subject], "file",
				  (json_int_t)record->file, "handle", (json_int_t)record->handle);
	} else {
		return NULL;
	}
	json__put(event, "device", json__string(record->device));
	return event;
}

/* Stores @record if its object, or its device, is in use by a followed process. */
static void on_async_event(struct capture *capture, struct qp_tracker *tracker,
			   const struct ring_async_event *record)
{
	const char *name = constant_set__name(&async_event_types, record->event);
	json_t *event = start_async_event(tracker, record);

	if (!event)
		return;
	json__put(event, "event", name ? json_string(name) : json__format("%u", record->event));
	json__put(event, "failed", json_boolean(is_error_event(record->event)));
	json__put(event, "text",
		  json__format("%s (%s) on %s", json__text(event, "event", ""),
			       ibv_event_type_str(record->event), record->device));
	capture__add_event(capture, record->header.time, event);
}

void completion_hooks__on_record(struct completion_hooks *hooks, const struct ring_header *record)
{
	const struct ring_completion *completion = (const void *)record;

	switch (record->type) {
	case RING_WORK_REQUEST:
		hooks->recent[hooks->next_recent++ % RECENT_REQUESTS] =
			*(const struct ring_work_request *)record;
		break;
	case RING_COMPLETION:
		if (completion->source == SOURCE_DRIVER)
			on_completion(hooks, *completion);
		break;
	case RING_QP_ERROR:
		on_qp_error(hooks, (const void *)record);
		break;
	case RING_ASYNC_EVENT:
		on_async_event(hooks->capture, hooks->tracker, (const void *)record);
		break;
	default:
		break;
	}
}

void completion_hooks__on_idle(struct completion_hooks *hooks)
{
	if (clock__now() < hooks->skips_read + SKIPS_INTERVAL)
		return;
	hooks->skips_read = clock__now();
	capture__count_skips(hooks->capture, probe_set__take_skips(hooks->probes));
}

void completion_hooks__disarm(struct completion_hooks *hooks)
{
	hooks->bpf->bss->enabled = false;
	capture__count_skips(hooks->capture, probe_set__take_skips(hooks->probes));
	probe_set__remove(hooks->probes);
	g_hash_table_unref(hooks->attached);
	g_hash_table_unref(hooks->queried);
	completion_bpf__destroy(hooks->bpf);
	g_free(hooks);
}
