/* Attaches the probes in the libraries, and stores the refusals and completions that they see. */
#include "recording/probes/library.h"

#include <errno.h>
#include <infiniband/verbs.h>
#include <string.h>

#include "recording/capture/probe_set.h"
#include "recording/probes/completion.h"
#include "util/error.h"
#include "util/json.h"
#include "verbs/value.h"

#include "library.skel.h"

/* A thread's latest failed call. */
struct last_failure {
	uint64_t time_ns; /* in the recording's time */
	int err;
	bool is_last_call;
};

struct library_probes {
	struct library_context context;
	struct library_bpf *bpf;
	GArray *sites;
	struct probe_set *attached;
	GHashTable *failures; /* kernel tid -> struct last_failure */
	GHashTable *polled; /* pid -> the statuses that it was seen to poll, a bit each */
};

struct program_pair {
	struct bpf_program *entry;
	struct bpf_program *exit;
};

static struct program_pair programs_for(const struct library_bpf *bpf, enum site_role role)
{
	const struct program_pair pairs[] = {
		[SITE_CONTROL] = { bpf->progs.function_entry, bpf->progs.function_return },
		[SITE_STATUS_STR] = { bpf->progs.status_in_words, NULL },
		[SITE_POST_SEND] = { bpf->progs.post_send, bpf->progs.function_return },
		[SITE_POST_RECV] = { bpf->progs.post_recv, bpf->progs.function_return },
		[SITE_BUILD] = { bpf->progs.build_request, NULL },
		[SITE_SET_SGE] = { bpf->progs.set_sge, NULL },
		[SITE_POLL] = { bpf->progs.function_entry, bpf->progs.poll_return },
		[SITE_POLL_EX] = { bpf->progs.function_entry, bpf->progs.poll_ex_return },
	};

	return pairs[role];
}

static const struct library_site *site_at(const struct library_probes *probes, guint index)
{
	return &g_array_index(probes->sites, struct library_site, index);
}

static int load(struct library_probes *probes)
{
	struct library_bpf *bpf = probes->bpf = library_bpf__open();
	struct bpf_program *program;
	int err;

	if (!bpf)
		return fail_errno(-errno, "cannot open the BPF programs for the libraries");
	bpf_object__for_each_program(program, bpf->obj)
		bpf_program__set_autoload(program, false);
	for (guint i = 0; i < probes->sites->len; i++) {
		struct program_pair pair = programs_for(bpf, site_at(probes, i)->function->role);

		bpf_program__set_autoload(pair.entry, true);
		if (pair.exit)
			bpf_program__set_autoload(pair.exit, true);
	}
	bpf->rodata->abi = (struct library_layout){
		.device_name = offsetof(struct ibv_device, name),
		.wc_size = sizeof(struct ibv_wc),
		.cq_ex_current = offsetof(struct ibv_cq_ex, comp_mask),
		.qp_ex_wr_id = offsetof(struct ibv_qp_ex, wr_id),
		.qp_ex_wr_flags = offsetof(struct ibv_qp_ex, wr_flags),
	};
	err = capture__share_maps(probes->context.capture, bpf->obj);
	if (err)
		return err;
	err = library_bpf__load(bpf);
	return err ? fail_errno(err, "cannot load the BPF programs for the libraries") : 0;
}

static int attach_program(struct library_probes *probes, guint index, struct bpf_program *program,
			  bool on_return)
{
	LIBBPF_OPTS(bpf_uprobe_opts, options, .bpf_cookie = index, .retprobe = on_return);
	const struct library_site *site = site_at(probes, index);
	struct bpf_link *link =
		bpf_program__attach_uprobe_opts(program, -1, site->path, site->offset, &options);

	if (!link)
		return fail_errno(-errno, "cannot probe %s in %s", site->function->name,
				  site->path);
	probe_set__add(probes->attached, link);
	return 0;
}

static int attach_site(struct library_probes *probes, guint index)
{
	const struct library_site *site = site_at(probes, index);
	struct program_pair pair = programs_for(probes->bpf, site->function->role);
	struct library_probe probe = site->function->probe;
	int err;

	probe.errno_slot = site->errno_slot;
	err = bpf_map__update_elem(probes->bpf->maps.probes, &index, sizeof(index), &probe,
				   sizeof(probe), BPF_ANY);
	if (err)
		return fail_errno(err, "cannot describe %s to its probe", site->function->name);
	err = attach_program(probes, index, pair.entry, false);
	return err || !pair.exit ? err : attach_program(probes, index, pair.exit, true);
}

/* The kernel refuses some first instructions, which costs only that one function. */
static int attach_sites(struct library_probes *probes)
{
	g_autofree char *trouble = NULL;
	guint refused = 0;
	int err = 0;

	for (guint i = 0; i < probes->sites->len; i++) {
		int outcome = attach_site(probes, i);

		if (outcome && !refused++) {
			err = outcome;
			trouble = g_strdup(error__text());
		}
	}
	if (refused && refused == probes->sites->len)
		return fail(err, "%s (the kernel needs CONFIG_UPROBE_EVENTS)", trouble);
	if (refused)
		notice("%s; %u library functions in all go unprobed", trouble, refused);
	return 0;
}

int library_probes__arm(struct library_probes **result, const struct site_choice *choice,
			const struct library_context *context)
{
	struct library_probes *probes = g_new0(struct library_probes, 1);
	int err;

	probes->context = *context;
	probes->sites = library_sites__find(choice, context->tracker);
	probes->attached = probe_set__new();
	probes->failures = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	probes->polled = g_hash_table_new(NULL, NULL);
	err = load(probes);
	if (!err)
		err = attach_sites(probes);
	if (err) {
		library_probes__disarm(probes);
		return err;
	}
	probes->bpf->bss->enabled = true;
	*result = probes;
	return 0;
}

void library_probes__on_call(struct library_probes *probes, const struct record *call,
			     uint32_t kernel_tid)
{
	void *thread = GUINT_TO_POINTER(kernel_tid);
	struct last_failure failure = { call->time_ns, call->call.err, true }, *last;

	if (call->call.err) {
		g_hash_table_insert(probes->failures, thread, g_memdup2(&failure, sizeof(failure)));
		return;
	}
	last = g_hash_table_lookup(probes->failures, thread);
	if (last)
		last->is_last_call = false;
}

/*
 * Whether the function only handed on a failure that is recorded already: the kernel's, or that of
 * a library function that it called. It may have cleaned up since, or changed the errno.
 */
static bool is_handed_on(const struct library_probes *probes, const struct ring_refusal *record)
{
	const struct last_failure *last =
		g_hash_table_lookup(probes->failures, GUINT_TO_POINTER(record->header.tid));

	return last && last->time_ns >= capture__time(probes->context.capture, record->start) &&
	       (last->is_last_call || last->err == (int)record->err);
}

static void put_number(json_t *args, const struct field *field, uint64_t number)
{
	if (field->type == FIELD_INT)
		number = (int32_t)number;
	else if (field->role != ROLE_ADDRESS && strcmp(field->name, "length") != 0)
		number = (uint32_t)number;
	json__put(args, field->name, value__json(field, &(struct value){ .number = number }));
}

/* Members that count only with a bit in another member. Programs leave the rest uninitialized. */
static const struct member_mask {
	const char *attr_type;
	const char *fields; /* what their names start with */
	size_t offset, size;
	uint32_t bits;
} member_masks[] = {
#define MASKED(type, fields, mask, bits)                              \
	{                                                             \
		"struct " #type, fields, offsetof(struct type, mask), \
			sizeof(((struct type *)0)->mask), bits        \
	}
	MASKED(ibv_qp_init_attr_ex, "create_flags", comp_mask, IBV_QP_INIT_ATTR_CREATE_FLAGS),
	MASKED(ibv_qp_init_attr_ex, "source_qpn", comp_mask, IBV_QP_INIT_ATTR_CREATE_FLAGS),
	MASKED(ibv_qp_init_attr_ex, "source_qpn", create_flags, IBV_QP_CREATE_SOURCE_QPN),
	MASKED(ibv_qp_open_attr, "qp_num", comp_mask, IBV_QP_OPEN_ATTR_NUM),
	MASKED(ibv_qp_open_attr, "qp_type", comp_mask, IBV_QP_OPEN_ATTR_TYPE),
	MASKED(ibv_qp_attr, "ah_attr.grh.", ah_attr.is_global, UINT8_MAX),
	MASKED(ibv_qp_attr, "alt_ah_attr.grh.", alt_ah_attr.is_global, UINT8_MAX),
	MASKED(ibv_ah_attr, "grh.", is_global, UINT8_MAX),
	MASKED(ibv_srq_init_attr_ex, "srq_type", comp_mask, IBV_SRQ_INIT_ATTR_TYPE),
	MASKED(ibv_srq_init_attr_ex, "tm_cap.", comp_mask, IBV_SRQ_INIT_ATTR_TM),
	MASKED(ibv_xrcd_init_attr, "fd", comp_mask, IBV_XRCD_INIT_ATTR_FD),
	MASKED(ibv_xrcd_init_attr, "oflags", comp_mask, IBV_XRCD_INIT_ATTR_OFLAGS),
	MASKED(ibv_wq_init_attr, "create_flags", comp_mask, IBV_WQ_INIT_ATTR_FLAGS),
	MASKED(ibv_modify_cq_attr, "moderate.", attr_mask, IBV_CQ_ATTR_MODERATE),
};

static bool is_masked_out(const struct verb *verb, const struct field *field, const uint8_t *attr)
{
	for (const struct member_mask *mask = member_masks;
	     mask < member_masks + G_N_ELEMENTS(member_masks); mask++) {
		uint32_t value = 0;

		memcpy(&value, attr + mask->offset, mask->size);
		if (!strcmp(verb->attr_type, mask->attr_type) &&
		    g_str_has_prefix(field->name, mask->fields) && !(value & mask->bits))
			return true;
	}
	return false;
}

static void put_members(json_t *args, const struct verb *verb, const struct ring_refusal *record,
			size_t size, uint64_t mask)
{
	for_each_field(field, verb->args) {
		struct value value = { 0 };
		void *to = field->type == FIELD_GID ? (void *)value.bytes : &value.number;

		if (!field->member.size || field->member.offset + field->member.size > size ||
		    field->member.size > (field->type == FIELD_GID ? VALUE_BYTES : 8) ||
		    field->type == FIELD_OBJECT || (field->needs && !(field->needs & mask)) ||
		    is_masked_out(verb, field, record->attr))
			continue;
		memcpy(to, record->attr + field->member.offset, field->member.size);
		json__put(args, field->name, value__json(field, &value));
	}
}

static json_t *describe_args(const struct library_function *function,
			     const struct ring_refusal *record)
{
	const struct verb *verb = verb__named(function->verb);
	json_t *args = json_object();
	uint64_t mask = 0;

	for (size_t i = 0; verb && i < PROBE_ARGUMENTS; i++) {
		const char *name = function->parameters[i];
		const struct field *field = name ? fields__named(verb->args, name) : NULL;

		/* A mask comes before the parameters that it governs. */
		if (field && (!field->needs || field->needs & mask))
			put_number(args, field, record->arguments[i]);
		if (field && !g_strcmp0(name, verb->mask_field))
			mask = record->arguments[i];
	}
	/* An extended struct starts with the members of the plain one. */
	if (verb && record->has_attr && verb->attr_type &&
	    g_str_has_prefix(verb->attr_type, function->attr_type))
		put_members(args, verb, record, function->probe.attr_size, mask);
	return args;
}

/* "librxe" for /usr/lib/libibverbs/librxe-rdmav34.so. */
static json_t *library_name(const char *path)
{
	g_autofree char *name = g_path_get_basename(path);

	name[strcspn(name, "-.")] = '\0';
	return json__string(name);
}

static void on_refusal(struct library_probes *probes, const struct ring_refusal *record)
{
	const struct library_site *site = site_at(probes, record->probe);
	struct raw_call call = {
		.route = ROUTE_LIBRARY,
		.err = (int)record->err,
		.duration_ns = record->header.time - record->start,
	};
	struct last_failure failure = { capture__time(probes->context.capture, record->start),
					call.err, true };
	json_t *notes;

	if (!call.err || is_handed_on(probes, record) ||
	    !capture__find_thread(probes->context.capture, record->header.tid, &call.pid,
				  &call.tid))
		return;
	notes = json_pack("{s:s, s:o, s:{s:s, s:o, s:s}}", "verb", site->function->verb, "args",
			  describe_args(site->function, record), "origin", "function",
			  site->function->name, "module", library_name(site->path), "how", "live");
	if (*record->device)
		json__put(notes, "device", json__string(record->device));
	if (record->qp_num)
		json__put(notes, "qp_num", json_integer(record->qp_num));
	capture__add_call(probes->context.capture, record->start, &call, notes);
	g_hash_table_insert(probes->failures, GUINT_TO_POINTER(record->header.tid),
			    g_memdup2(&failure, sizeof(failure)));
}

/* Whether the program's call of ibv_wc_status_str() is the only sign of that completion. */
static bool is_news(const struct library_probes *probes, uint32_t pid, uint32_t status)
{
	guint polled = GPOINTER_TO_UINT(g_hash_table_lookup(probes->polled, GUINT_TO_POINTER(pid)));
	GHashTableIter iter;
	void *device;

	if (!constant_set__name(&wc_statuses, status) || polled & 1U << status)
		return false;
	g_hash_table_iter_init(&iter, qp_tracker__used_devices(probes->context.tracker));
	while (g_hash_table_iter_next(&iter, &device, NULL))
		if (!completion_hooks__cover(probes->context.hooks, device))
			return true;
	return false;
}

static void on_completion(struct library_probes *probes, const struct ring_completion *record)
{
	const struct library_context *context = &probes->context;
	uint64_t count = completion__take_count(record, probes->bpf->maps.flushes);
	struct owned_qp *qp;
	uint32_t pid, tid;
	json_t *event;

	if (!capture__find_thread(context->capture, record->header.tid, &pid, &tid))
		return;
	if (record->source == SOURCE_POLL) {
		void *process = GUINT_TO_POINTER(pid);
		guint polled = GPOINTER_TO_UINT(g_hash_table_lookup(probes->polled, process));

		if (completion_hooks__cover(context->hooks, record->device))
			return;
		g_hash_table_insert(probes->polled, process,
				    GUINT_TO_POINTER(polled | 1U << (record->status & 31)));
		qp = qp_tracker__qp(context->tracker, record->device, record->key.qp_num);
	} else if (is_news(probes, pid, record->status)) {
		qp = record->flush ? NULL : qp_poller__failed_qp(context->poller, pid);
	} else {
		return;
	}
	event = completion__event(record, qp, count);
	json__put(event, "pid", json_integer(pid));
	json__put(event, "tid", json_integer(tid));
	if (*record->device)
		json__put(event, "device", json__string(record->device));
	capture__add_event(context->capture, record->header.time, event);
}

void library_probes__on_record(struct library_probes *probes, const struct ring_header *record)
{
	const struct ring_completion *completion = (const void *)record;
	const struct ring_refusal *refusal = (const void *)record;

	if (record->type == RING_REFUSAL && refusal->probe < probes->sites->len)
		on_refusal(probes, refusal);
	else if (record->type == RING_COMPLETION &&
		 (completion->source == SOURCE_POLL || completion->source == SOURCE_STATUS_STR))
		on_completion(probes, completion);
}

void library_probes__disarm(struct library_probes *probes)
{
	if (!probes)
		return;
	if (probes->bpf)
		probes->bpf->bss->enabled = false;
	probe_set__remove(probes->attached);
	library_bpf__destroy(probes->bpf);
	g_array_unref(probes->sites);
	g_hash_table_unref(probes->failures);
	g_hash_table_unref(probes->polled);
	g_free(probes);
}
