/* Puts probes on the consumers' entries into ib_core and rdma_cm, whenever those are loaded. */
#include "recording/consumers/consumer_probes.h"

#include <errno.h>
#include <sys/random.h>

#include "locate/binary/image.h"
#include "model/consumer.h"
#include "recording/capture/kprobes.h"
#include "recording/capture/probe_set.h"
#include "recording/consumers/consumer_calls.h"
#include "util/clock.h"
#include "util/error.h"
#include "util/json.h"
#include "util/sysfs.h"

#include "consumer.skel.h"

static const struct kernel_function
	core = { "ib_core", { "ib_core" }, "the verbs of the kernel's own users" },
	cm = { "rdma_cm", { "rdma_cm" }, "the CM steps of the kernel's own users" },
	event_done = { "rdma_cm", { "cm_event_done" }, "kernel users' CM events" },
	rejection = { "ib_cm", { "icm_send_rej" }, "the requests that this host's CM rejects" },
	no_listener = { "ib_cm", { "icm_no_listener_err" }, "the requests that no listener takes" };

struct consumer_probes {
	struct instrument instrument;
	bool required;
	struct capture *capture;
	struct consumer_bpf *skeleton;
	struct probe_set *probes;
	struct consumer_calls *calls;
	bool has_cm; /* its probes are in place */
};

static bool is_loaded(const char *module)
{
	/* A module that is built in has no state, but each of these has made its directory. */
	return sysfs__exists("/sys/module/%s/initstate", module) ||
	       sysfs__exists(g_str_equal(module, core.module) ?
				     "/sys/class/infiniband" :
				     "/sys/kernel/tracing/events/rdma_cma");
}

static void report_missing(struct consumer_probes *self, const struct kernel_function *function)
{
	hooks__report_missing(capture__hooks(self->capture), function);
}

static uint64_t address_of(const struct kernel_function *function)
{
	const struct symbol *symbol = NULL;
	struct image *image;

	if (kernel__image(function->module, &image))
		return 0;
	for (const char *const *name = function->names; *name && !symbol; name++)
		symbol = image__symbol(image, *name);
	return symbol ? kernel__address(symbol) : 0;
}

static int attach_all(struct consumer_probes *self, enum kprobe_kind kind,
		      const uint64_t *addresses, bool *armed)
{
	struct kprobes *kprobes;
	int err = kprobes__attach(&kprobes,
				  kind == KPROBE_RETURN ? self->skeleton->progs.on_return :
							  self->skeleton->progs.on_entry,
				  kind, addresses, CONSUMER_ENTRY_COUNT, armed);

	if (!err)
		probe_set__add_kprobes(self->probes, kprobes);
	return err;
}

/* Returns come first, so that a call whose entry was seen is always finished. */
static int attach_entries(struct consumer_probes *self, enum consumer_entry first,
			  enum consumer_entry end)
{
	uint64_t addresses[CONSUMER_ENTRY_COUNT] = { 0 };
	bool armed[CONSUMER_ENTRY_COUNT];
	int err;

	for (enum consumer_entry entry = first; entry < end; entry++)
		self->skeleton->bss->entry_addresses[entry] = addresses[entry] =
			address_of(&consumer_functions[entry].function);
	err = attach_all(self, KPROBE_RETURN, addresses, armed);
	for (enum consumer_entry entry = first; !err && entry < end; entry++)
		addresses[entry] = armed[entry] ? addresses[entry] : 0;
	err = err ?: attach_all(self, KPROBE_INSTRUCTION, addresses, armed);
	for (enum consumer_entry entry = first; !err && entry < end; entry++) {
		if (armed[entry])
			continue;
		fail(-ENOENT, "cannot probe %s", *consumer_functions[entry].function.names);
		report_missing(self, &consumer_functions[entry].function);
	}
	return err;
}

static void attach_tracepoints(struct consumer_probes *self)
{
	static const struct kernel_function relay = { "rdma_cm", { "cma_listen_handler" } };
	const struct kernel_function *event = &consumer_functions[CONSUMER_CM_EVENT].function;

	self->skeleton->bss->listener_relay = address_of(&relay);
	if (probe_set__attach(self->probes, self->skeleton->progs.on_cm_event_done, &event_done) ||
	    probe_set__attach(self->probes, self->skeleton->progs.on_cm_event, event))
		report_missing(self, &event_done);
	if (probe_set__attach(self->probes, self->skeleton->progs.on_rejection, &rejection))
		report_missing(self, &rejection);
	if (probe_set__attach(self->probes, self->skeleton->progs.on_no_listener, &no_listener))
		report_missing(self, &no_listener);
}

/* The types in vmlinux's BTF are those of the kernel's own ib_core. */
static int check_types(void)
{
	g_autofree char *taint = sysfs__read("/sys/module/%s/taint", core.module);

	if (taint && strchr(taint, 'O') && !sysfs__exists("/sys/kernel/btf/%s", core.module))
		return fail(
			-EOPNOTSUPP,
			"ib_core is not the kernel's own and has no BTF, so its structs are unknown");
	return 0;
}

static int load(struct consumer_probes *self)
{
	struct consumer_bpf *skeleton = consumer_bpf__open();
	uint64_t key;
	int err;

	if (!skeleton || getrandom(&key, sizeof(key), GRND_INSECURE) < 0) {
		err = fail_errno(-errno, "cannot open the BPF programs for kernel users");
	} else {
		skeleton->rodata->handle_key = key | 1;
		err = capture__share_maps(self->capture, skeleton->obj);
	}
	if (!err && (err = consumer_bpf__load(skeleton)))
		fail_errno(err, "cannot load the BPF programs for kernel users");
	if (err)
		consumer_bpf__destroy(skeleton);
	else
		self->skeleton = skeleton;
	return err;
}

/* Probes ib_core if @with_core, and rdma_cm if it is there. The programs need ib_core's types. */
static int attach(struct consumer_probes *self, bool with_core)
{
	int err = self->skeleton ? 0 : check_types() ?: load(self);

	kernel__refresh();
	self->has_cm = is_loaded(cm.module);
	err = err   ?:
		      attach_entries(self, self->has_cm ? CONSUMER_CREATE_ID : CONSUMER_FIRST_VERB,
				     with_core ? CONSUMER_ENTRY_COUNT : CONSUMER_FIRST_VERB);
	if (!err && self->has_cm)
		attach_tracepoints(self);
	return err;
}

static void disarm(struct instrument *instrument)
{
	struct consumer_probes *self = (struct consumer_probes *)instrument;

	if (self->skeleton)
		capture__count_skips(self->capture, program__skips(self->skeleton->progs.on_entry) +
							    probe_set__take_skips(self->probes));
	g_clear_pointer(&self->probes, probe_set__remove);
	g_clear_pointer(&self->skeleton, consumer_bpf__destroy);
	g_clear_pointer(&self->calls, consumer_calls__free);
}

static int arm(struct instrument *instrument, struct capture *capture)
{
	struct consumer_probes *self = (struct consumer_probes *)instrument;
	int err;

	self->capture = capture;
	self->probes = probe_set__new();
	self->calls = consumer_calls__new(capture);
	err = is_loaded(core.module) ? attach(self, true) : 0;
	capture__add_host_facts(capture, json_pack("{sb}", "kernel_users", !err));
	if (err && !self->required)
		report_missing(self, &core);
	if (!err || !self->required)
		return 0;
	disarm(instrument);
	return fail_context(err, "--kernel-users");
}

static void on_module(struct instrument *instrument, const char *name)
{
	struct consumer_probes *self = (struct consumer_probes *)instrument;
	bool is_core = g_str_equal(name, core.module);

	/* A handler may now be in a module that was not there. */
	kernel__refresh();
	if (!is_core && (!g_str_equal(name, cm.module) || self->has_cm))
		return;
	if (attach(self, is_core))
		report_missing(self, is_core ? &core : &cm);
	else if (self->has_cm)
		capture__add_event(
			self->capture, clock__now(),
			json_pack(
				"{ss si ss ss}", "kind", "lost", "count", 0, "reason", "unhooked",
				"text",
				"rdma_cm was loaded during the recording, so its first calls by the kernel's own users may be missing (load it beforehand)"));
}

static void on_record(struct instrument *instrument, const void *record, size_t size)
{
	consumer_calls__take(((struct consumer_probes *)instrument)->calls, record, size);
}

struct instrument *consumer_probes__new(bool required)
{
	struct consumer_probes self = {
		{ .arm = arm, .on_record = on_record, .on_module = on_module, .disarm = disarm },
		required,
	};

	return g_memdup2(&self, sizeof(self));
}
