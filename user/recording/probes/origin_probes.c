/* Arms the return probes of the plan, and gathers what they report for each call. */
#include "recording/probes/origin_probes.h"

#include <errno.h>
#include <string.h>

#include "locate/binary/image.h"
#include "locate/origin/origin_chain.h"
#include "locate/origin/origin_plan.h"
#include "model/list.h"
#include "recording/capture/kprobes.h"
#include "recording/capture/probe_set.h"
#include "recording/host/features.h"
#include "util/clock.h"
#include "util/error.h"
#include "util/json.h"

#include "origin.skel.h"

/* A search of a table can fail once for each entry. The errors that matter come last. */
#define MAX_RETURNS 128
#define MAX_THREADS 4096
#define MAX_ANSWERS 4096

struct origin_probes {
	struct instrument instrument;
	enum origin_how how;
	GHashTable *path;
	bool required;
	bool broken;
	struct capture *capture;
	struct origin_bpf *skeleton;
	struct origin_plan *plan;
	bool multi;
	struct probe_set *attached;
	GHashTable *probed; /* from a function's address to its module's interned name */
	uint64_t complete_since; /* a call that began earlier may have missed probes */
	uint64_t losses; /* of the probes' reports, as far as known */
	bool missed_calls;
	GHashTable *returns; /* from a kernel tid to the GArray of its errors since its last call */
	GHashTable *answers; /* from evidence to its origin as it is stored, in notes */
};

/* One address that the kernel refuses fails them all, so halves are tried until it is alone. */
static int attach_bisecting(struct origin_probes *self, const uint64_t *addresses, size_t count,
			    bool *armed)
{
	LIBBPF_OPTS(bpf_kprobe_multi_opts, options, .addrs = (const unsigned long *)addresses,
		    .cnt = count, .retprobe = true);
	struct bpf_link *link = bpf_program__attach_kprobe_multi_opts(
		self->skeleton->progs.on_multi_return, NULL, &options);
	int err = link ? 0 : -errno, other;
	size_t half = count / 2;

	if (link)
		probe_set__add(self->attached, link);
	memset(armed, !err, count * sizeof(*armed));
	if ((err != -EINVAL && err != -ENOENT) || !half)
		return err ? fail_errno(err, "cannot attach multi-kprobes") : 0;
	err = attach_bisecting(self, addresses, half, armed);
	other = attach_bisecting(self, addresses + half, count - half, armed + half);
	return err && other ? err : 0;
}

static int attach(struct origin_probes *self, const GArray *wanted)
{
	const uint64_t *addresses = (const uint64_t *)wanted->data;
	g_autofree bool *armed = g_new0(bool, wanted->len);
	struct kprobes *kprobes;
	int err;

	if (self->multi) {
		err = attach_bisecting(self, addresses, wanted->len, armed);
	} else {
		if (!self->path && wanted->len > 100)
			notice("arming %u kprobes one by one, as this kernel has no multi-kprobes",
			       wanted->len);
		err = kprobes__attach(&kprobes, self->skeleton->progs.on_return, KPROBE_RETURN,
				      addresses, wanted->len, armed);
		if (!err)
			probe_set__add_kprobes(self->attached, kprobes);
	}
	for (guint i = 0; !err && i < wanted->len; i++) {
		if (armed[i])
			g_hash_table_insert(self->probed, (gpointer)(uintptr_t)addresses[i],
					    (gpointer)kernel__module_at(addresses[i]));
	}
	return err;
}

/* Probes what the modules that are loaded now need, and do not have. */
static int catch_up(struct origin_probes *self)
{
	g_autoptr(GArray) wanted = g_array_new(FALSE, FALSE, sizeof(uint64_t));
	struct origin_plan *plan;
	int err = origin_plan__make(&plan);

	if (err)
		return err;
	origin_plan__free(self->plan);
	self->plan = plan;
	for_each_element(const uint64_t, address, plan->addresses) {
		gpointer key = (gpointer)(uintptr_t)*address;

		if (!g_hash_table_contains(self->probed, key) &&
		    (!self->path || g_hash_table_contains(self->path, key)))
			g_array_append_val(wanted, *address);
	}
	if (!wanted->len)
		return 0;
	g_hash_table_remove_all(self->answers);
	err = attach(self, wanted);
	self->complete_since = clock__now();
	return err;
}

static int load(struct origin_probes *self)
{
	int err;

	self->multi = feature__present(FEATURE_MULTI_KPROBES);
	self->skeleton = origin_bpf__open();
	if (!self->skeleton)
		return fail_errno(-errno, "cannot open the BPF program");
	bpf_program__set_autoload(self->skeleton->progs.on_multi_return, self->multi);
	bpf_program__set_autoload(self->skeleton->progs.on_return, !self->multi);
	err = capture__share_maps(self->capture, self->skeleton->obj);
	if (!err && (err = origin_bpf__load(self->skeleton)))
		return fail_errno(err, "cannot load the BPF program");
	return err ?: catch_up(self);
}

static int arm(struct instrument *instrument, struct capture *capture)
{
	struct origin_probes *self = (struct origin_probes *)instrument;
	int err;

	self->capture = capture;
	g_hash_table_remove_all(self->returns);
	if (self->skeleton || self->broken)
		return 0;
	err = load(self);
	self->broken = err;
	if (err && self->required)
		return fail_context(err, "cannot probe for origins");
	if (err)
		notice("recording without origins: %s", error__text());
	return 0;
}

static gboolean is_in_module(gpointer address G_GNUC_UNUSED, gpointer module, gpointer name)
{
	return !strcmp(module, name);
}

static void on_module(struct instrument *instrument, const char *name)
{
	struct origin_probes *self = (struct origin_probes *)instrument;

	/* Probes went with any earlier module of that name, which may have had the same place. */
	g_hash_table_foreach_remove(self->probed, is_in_module, (gpointer)name);
	if (self->broken || !catch_up(self))
		return;
	notice("no more origins, as %s was loaded: %s", name, error__text());
	self->broken = true;
}

static void on_record(struct instrument *instrument, const void *record, size_t size)
{
	struct origin_probes *self = (struct origin_probes *)instrument;
	const struct ring_error_return *error = record;
	GArray *returns;

	if (size < sizeof(*error) || error->header.type != RING_ERROR_RETURN)
		return;
	returns = g_hash_table_lookup(self->returns, GUINT_TO_POINTER(error->header.tid));
	if (!returns) {
		/* Entries stay behind for calls that are only counted, or were shed. */
		if (g_hash_table_size(self->returns) >= MAX_THREADS) {
			g_hash_table_remove_all(self->returns);
			self->complete_since = MAX(self->complete_since, error->header.time);
		}
		returns = g_array_new(FALSE, FALSE, sizeof(*error));
		g_hash_table_insert(self->returns, GUINT_TO_POINTER(error->header.tid), returns);
	}
	if (returns->len == MAX_RETURNS)
		g_array_remove_index(returns, 0);
	g_array_append_val(returns, *error);
}

/* False for a call that never got to the RDMA modules. */
static bool find_entry(const struct raw_call *raw, struct failed_call *call)
{
	static const enum kernel_function_id entries[] = {
		[ROUTE_WRITE] = KERNEL_UVERBS_WRITE, [ROUTE_IOCTL] = KERNEL_UVERBS_IOCTL,
		[ROUTE_CM] = KERNEL_CM_WRITE,	     [ROUTE_OPEN] = KERNEL_UVERBS_OPEN,
		[ROUTE_MMAP] = KERNEL_UVERBS_MMAP,
	};
	bool opens = raw->route == ROUTE_OPEN;
	enum kernel_function_id entry;

	/* An open that was refused on the way has its path as a part. */
	if (raw->route >= G_N_ELEMENTS(entries) || (opens && raw->part_count))
		return false;
	entry = opens && raw->command == NODE_RDMA_CM ? KERNEL_CM_OPEN : entries[raw->route];
	call->module = kernel_functions[entry].module;
	call->entry = *kernel_functions[entry].names;
	return true;
}

/* Programs repeat their failures by the thousand, so each answer is worked out once. */
static json_t *answer(struct origin_probes *self, const struct failed_call *call)
{
	GByteArray *evidence = g_byte_array_new();
	g_autoptr(GBytes) key = NULL;
	origin_auto *origin = NULL;
	json_t *notes;

	g_byte_array_append(evidence, (const guint8 *)call->entry, strlen(call->entry));
	g_byte_array_append(evidence, (const guint8 *)&call->err, sizeof(call->err));
	for (size_t i = 0; i < call->count; i++)
		g_byte_array_append(evidence, (const guint8 *)&call->returns[i].function,
				    sizeof(call->returns[i]) - sizeof(struct ring_header));
	key = g_byte_array_free_to_bytes(evidence);
	notes = g_hash_table_lookup(self->answers, key);
	if (notes)
		return notes;
	if (g_hash_table_size(self->answers) >= MAX_ANSWERS)
		g_hash_table_remove_all(self->answers);
	origin = failed_call__origin(call, self->how);
	origin__write(origin, notes = json_object());
	g_hash_table_insert(self->answers, g_bytes_ref(key), notes);
	return notes;
}

/* Without one report, the origin would seem to be a caller of the true one. */
static void look_for_losses(struct instrument *instrument)
{
	struct origin_probes *self = (struct origin_probes *)instrument;
	uint64_t losses;

	if (self->broken)
		return;
	losses = capture__kernel_losses(self->capture) +
		 program__skips(self->multi ? self->skeleton->progs.on_multi_return :
					      self->skeleton->progs.on_return);
	if (losses != self->losses)
		self->complete_since = clock__now();
	self->losses = losses;
}

static void take_returns(struct origin_probes *self, struct record *record, uint32_t kernel_tid)
{
	uint64_t began = capture__start_time(self->capture) + record->time_ns;
	struct failed_call call = { .err = record->call.err, .probed = self->probed };
	g_autoptr(GArray) returns = NULL;
	json_t *notes;

	g_hash_table_steal_extended(self->returns, GUINT_TO_POINTER(kernel_tid), NULL,
				    (gpointer *)&returns);
	if (!call.err || self->broken || !find_entry(&record->call, &call) ||
	    json_is_true(json_object_get(record->json, "injected")))
		return;
	look_for_losses(&self->instrument);
	if (began < self->complete_since ||
	    !g_hash_table_contains(self->plan->modules, call.module)) {
		self->missed_calls = true;
		return;
	}
	call.modules = self->plan->modules;
	if (returns) {
		call.returns = (const struct ring_error_return *)returns->data;
		call.count = returns->len;
	}
	for (; call.count && call.returns->header.time < began; call.count--)
		call.returns++;
	notes = answer(self, &call);
	if (json_object_size(notes))
		json_object_update(call__notes(record), notes);
}

static void on_call(struct instrument *instrument, struct record *record, uint32_t kernel_tid)
{
	struct origin_probes *self = (struct origin_probes *)instrument;

	if (record->call.err || g_hash_table_size(self->returns))
		take_returns(self, record, kernel_tid);
}

struct instrument *origin_probes__new(enum origin_how how, GHashTable *path, bool required)
{
	struct origin_probes *self = g_new(struct origin_probes, 1);

	*self = (struct origin_probes){
		.instrument = { .arm = arm,
				.on_record = on_record,
				.on_call = on_call,
				.on_idle = look_for_losses,
				.on_module = on_module },
		.how = how,
		.path = path,
		.required = required,
		.attached = probe_set__new(),
		.probed = g_hash_table_new(NULL, NULL),
		.returns = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref),
		.answers = g_hash_table_new_full(g_bytes_hash, g_bytes_equal,
						 (GDestroyNotify)g_bytes_unref, json__drop),
	};
	return &self->instrument;
}

bool origin_probes__missed_calls(const struct instrument *instrument)
{
	return ((const struct origin_probes *)instrument)->missed_calls;
}

void origin_probes__free(struct instrument *instrument)
{
	struct origin_probes *self = (struct origin_probes *)instrument;

	if (!self)
		return;
	if (self->skeleton && self->multi)
		self->skeleton->data->enabled = false;
	probe_set__remove(self->attached);
	origin_bpf__destroy(self->skeleton);
	origin_plan__free(self->plan);
	g_hash_table_unref(self->probed);
	g_hash_table_unref(self->returns);
	g_hash_table_unref(self->answers);
	g_free(self);
}
