/* Stores the calls that a library refuses, and the program's own numbers for those it passes on. */
#include "recording/probes/library_calls.h"

#include <errno.h>
#include <infiniband/verbs.h>
#include <string.h>

#include "util/json.h"
#include "verbs/value.h"

/* A thread's latest failed call. */
struct last_failure {
	uint64_t time_ns; /* in the recording's time */
	int err;
	bool is_last_call;
	const struct verb *query; /* its verb, if that only asks something */
};

struct library_calls {
	struct capture *capture;
	const GArray *sites;
	GHashTable *failures; /* kernel tid -> struct last_failure */
	GHashTable *requests; /* kernel tid -> the struct ring_library_call that it is inside */
};

struct library_calls *library_calls__new(struct capture *capture, const GArray *sites)
{
	struct library_calls calls = { capture, sites,
				       g_hash_table_new_full(NULL, NULL, NULL, g_free),
				       g_hash_table_new_full(NULL, NULL, NULL, g_free) };

	return g_memdup2(&calls, sizeof(calls));
}

void library_calls__free(struct library_calls *calls)
{
	g_hash_table_unref(calls->failures);
	g_hash_table_unref(calls->requests);
	g_free(calls);
}

/* Where each of the library's objects has the kernel's name for it. */
static const uint16_t handle_offsets[OBJECT_KIND_COUNT] = {
	[OBJECT_PD] = offsetof(struct ibv_pd, handle),
	[OBJECT_MR] = offsetof(struct ibv_mr, handle),
	[OBJECT_CQ] = offsetof(struct ibv_cq, handle),
	[OBJECT_COMP_CHANNEL] = offsetof(struct ibv_comp_channel, fd),
	[OBJECT_QP] = offsetof(struct ibv_qp, handle),
	[OBJECT_SRQ] = offsetof(struct ibv_srq, handle),
	[OBJECT_IND_TABLE] = offsetof(struct ibv_rwq_ind_table, ind_tbl_handle),
	/* In the providers' struct verbs_xrcd, after a comp_mask. */
	[OBJECT_XRCD] = sizeof(struct ibv_xrcd) + sizeof(uint32_t),
};

/* Where a struct ring_library_call of @function has the argument @field of @verb, or 0. */
static size_t place_of(const struct library_function *function, const struct verb *verb,
		       const struct field *field)
{
	bool is_subject = field == verb->args && field->type == FIELD_OBJECT &&
			  function->probe.subject >= PROBE_ON_OBJECT;

	for (size_t i = 0; i < PROBE_ARGUMENTS; i++)
		if (i ? !g_strcmp0(function->parameters[i], field->name) : is_subject)
			return offsetof(struct ring_library_call, arguments) + i * sizeof(uint64_t);
	/* An extended struct starts with the members of the plain one. */
	if (field->member.size && function->attr_type &&
	    g_str_has_prefix(verb->attr_type, function->attr_type) &&
	    field->member.offset + field->member.size <= function->probe.attr_size)
		return offsetof(struct ring_library_call, attr) + field->member.offset;
	return 0;
}

struct library_probe library_site__probe(const struct library_site *site)
{
	const struct verb *verb = verb__named(site->function->verb ?: "");
	struct library_probe probe = site->function->probe;
	size_t count = 0;

	/* A program may try a full queue again and again. */
	probe.has_stack = !verb || !(verb->flags & VERB_DATA_PATH);
	probe.errno_slot = site->errno_slot;
	probe.entry_register = site->entry_register;
	for_each_field(field, verb ? verb->args : NULL) {
		if (!handle_offsets[field->object] || count == PROBE_OBJECTS)
			continue;
		probe.objects[count].pointer = place_of(site->function, verb, field);
		probe.objects[count++].handle = handle_offsets[field->object];
	}
	return probe;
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
	MASKED(ibv_qp_init_attr_ex, "pd", comp_mask, IBV_QP_INIT_ATTR_PD),
	MASKED(ibv_qp_init_attr_ex, "xrcd", comp_mask, IBV_QP_INIT_ATTR_XRCD),
	MASKED(ibv_qp_init_attr_ex, "rwq_ind_tbl", comp_mask, IBV_QP_INIT_ATTR_IND_TABLE),
	MASKED(ibv_qp_init_attr_ex, "create_flags", comp_mask, IBV_QP_INIT_ATTR_CREATE_FLAGS),
	MASKED(ibv_qp_init_attr_ex, "source_qpn", comp_mask, IBV_QP_INIT_ATTR_CREATE_FLAGS),
	MASKED(ibv_qp_init_attr_ex, "source_qpn", create_flags, IBV_QP_CREATE_SOURCE_QPN),
	MASKED(ibv_qp_init_attr_ex, "send_ops_flags", comp_mask, IBV_QP_INIT_ATTR_SEND_OPS_FLAGS),
	MASKED(ibv_qp_open_attr, "qp_num", comp_mask, IBV_QP_OPEN_ATTR_NUM),
	MASKED(ibv_qp_open_attr, "qp_type", comp_mask, IBV_QP_OPEN_ATTR_TYPE),
	MASKED(ibv_qp_attr, "ah_attr.grh.", ah_attr.is_global, UINT8_MAX),
	MASKED(ibv_qp_attr, "alt_ah_attr.grh.", alt_ah_attr.is_global, UINT8_MAX),
	MASKED(ibv_ah_attr, "grh.", is_global, UINT8_MAX),
	MASKED(ibv_srq_init_attr_ex, "srq_type", comp_mask, IBV_SRQ_INIT_ATTR_TYPE),
	MASKED(ibv_srq_init_attr_ex, "pd", comp_mask, IBV_SRQ_INIT_ATTR_PD),
	MASKED(ibv_srq_init_attr_ex, "xrcd", comp_mask, IBV_SRQ_INIT_ATTR_XRCD),
	MASKED(ibv_srq_init_attr_ex, "cq", comp_mask, IBV_SRQ_INIT_ATTR_CQ),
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

		if (*field->name != *mask->fields || !g_str_has_prefix(field->name, mask->fields) ||
		    strcmp(verb->attr_type, mask->attr_type) != 0)
			continue;
		memcpy(&value, attr + mask->offset, mask->size);
		if (!(value & mask->bits))
			return true;
	}
	return false;
}

/* Reads the argument @field. For an object it gives the pointer. */
static bool read_argument(const struct library_function *function, const struct verb *verb,
			  const struct ring_library_call *record, const struct field *field,
			  struct value *value)
{
	size_t place = place_of(function, verb, field);

	*value = (struct value){ 0 };
	if (place >= offsetof(struct ring_library_call, attr)) {
		if (!record->has_attr || is_masked_out(verb, field, record->attr))
			return false;
		*value = value__load(field, record->attr);
	} else if (place) {
		memcpy(&value->number, (const char *)record + place, sizeof(value->number));
		if (field->role != ROLE_ADDRESS && field->type != FIELD_HEX &&
		    strcmp(field->name, "length") != 0)
			value->number = (uint32_t)value->number;
	}
	if (field->type == FIELD_INT)
		value->number = (uint64_t)(int32_t)value->number;
	return place;
}

static json_t *describe_args(const struct library_function *function,
			     const struct ring_library_call *record)
{
	const struct verb *verb = verb__named(function->verb);
	json_t *args = json_object();
	struct value value, mask = { 0 };
	size_t objects = 0;

	if (verb && verb->mask_field)
		read_argument(function, verb, record, fields__named(verb->args, verb->mask_field),
			      &mask);
	for_each_field(field, verb ? verb->args : NULL) {
		bool counts = read_argument(function, verb, record, field, &value) &&
			      (!field->needs || field->needs & mask.number);

		if (field->type == FIELD_OBJECT) {
			value.number = handle_offsets[field->object] && objects < PROBE_OBJECTS ?
					       record->handles[objects++] :
					       NO_HANDLE;
			counts &= record->file && value.number != NO_HANDLE;
		}
		if (counts)
			json__put(args, field->name, value__json(field, &value));
	}
	return args;
}

static const struct library_site *site_of(const struct library_calls *calls,
					  const struct ring_library_call *record)
{
	return &g_array_index(calls->sites, struct library_site, record->probe);
}

/* Returns whether @call is the one that the provider made for @request. */
static bool note_sizes(const struct library_function *function,
		       const struct ring_library_call *request, struct record *call)
{
	struct value asked, sent;
	enum form form;
	const struct verb *verb = wire__identify(&call->call, &form);

	if (verb != verb__named(function->verb))
		return false;
	for_each_field(field, verb->args) {
		g_autofree char *key = NULL;

		if ((field->type != FIELD_UINT && field->type != FIELD_INT) ||
		    !wire__read(&call->call, form, DIRECTION_IN, field, &sent) ||
		    !read_argument(function, verb, request, field, &asked) ||
		    asked.number == sent.number)
			continue;
		key = g_strconcat("args.", field->name, NULL);
		json__put(call__notes(call), key, value__json(field, &asked));
	}
	return true;
}

static void note_failure(struct library_calls *calls, void *thread, uint64_t time_ns,
			 const struct raw_call *call)
{
	enum form form;
	const struct verb *verb = wire__identify(call, &form);
	struct last_failure failure = { time_ns, call->err, true,
					verb && verb->flags & VERB_QUERY ? verb : NULL };

	g_hash_table_insert(calls->failures, thread, g_memdup2(&failure, sizeof(failure)));
}

/*
 * Whether @function only handed on the failure @last, which is recorded already: the kernel's, or
 * that of a function that it called. It may have cleaned up since, or changed the errno. A provider
 * also tests an argument by a query of its own, which the program knows nothing of.
 */
static bool hands_on(const struct library_function *function, const struct last_failure *last,
		     int err)
{
	const struct verb *verb = verb__named(function->verb);

	if (last->query && verb && last->query != verb && !(verb->flags & VERB_CM) &&
	    function->probe.subject != PROBE_ON_OTHER)
		return false;
	return last->is_last_call || last->err == err;
}

void library_calls__on_call(struct library_calls *calls, struct record *call, uint32_t kernel_tid)
{
	void *thread = GUINT_TO_POINTER(kernel_tid);
	const struct ring_library_call *request = g_hash_table_lookup(calls->requests, thread);
	struct last_failure *last = g_hash_table_lookup(calls->failures, thread);

	/* After a failure, the provider may try another form of the verb. */
	if (request && note_sizes(site_of(calls, request)->function, request, call) &&
	    !call->call.err)
		g_hash_table_remove(calls->requests, thread);
	if (call->call.err)
		note_failure(calls, thread, call->time_ns, &call->call);
	else if (last)
		last->is_last_call = false;
}

/* "librxe" for /usr/lib/libibverbs/librxe-rdmav34.so. */
static json_t *library_name(const char *path)
{
	g_autofree char *name = g_path_get_basename(path);

	name[strcspn(name, "-.")] = '\0';
	return json__string(name);
}

static void on_refusal(struct library_calls *calls, const struct ring_library_call *record)
{
	void *thread = GUINT_TO_POINTER(record->header.tid);
	const struct last_failure *last = g_hash_table_lookup(calls->failures, thread);
	uint64_t start = capture__time(calls->capture, record->start);
	const struct library_site *site = site_of(calls, record);
	/* A function may fail and leave errno at 0. Scenarios call that EIO too. */
	struct raw_call call = { .route = ROUTE_LIBRARY,
				 .file = record->file,
				 .err = record->err ?: EIO,
				 .duration_ns = record->header.time - record->start };
	json_auto_t *call_site = capture__take_call_site(calls->capture, record->header.tid);
	json_t *notes;

	if (call.err < 0 ||
	    (last && last->time_ns >= start && hands_on(site->function, last, call.err)) ||
	    !capture__find_thread(calls->capture, record->header.tid, &call.pid, &call.tid))
		return;
	notes = json_pack("{s:s, s:o, s:{s:s, s:o, s:s}}", "verb", site->function->verb, "args",
			  describe_args(site->function, record), "origin", "function",
			  site->function->name, "module", library_name(site->path), "how", "live");
	json__put(notes, "call_site", json_incref(call_site));
	if (*record->device)
		json__put(notes, "device", json__string(record->device));
	if (record->qp_num)
		json__put(notes, "qp_num", json_integer(record->qp_num));
	capture__add_call(calls->capture, record->start, &call, notes);
	note_failure(calls, thread, start, &call);
}

void library_calls__on_record(struct library_calls *calls, const struct ring_library_call *record)
{
	void *thread = GUINT_TO_POINTER(record->header.tid);

	if (record->probe >= calls->sites->len)
		return;
	if (record->header.type == RING_LIBRARY_REQUEST) {
		g_hash_table_insert(calls->requests, thread, g_memdup2(record, sizeof(*record)));
		return;
	}
	g_hash_table_remove(calls->requests, thread);
	on_refusal(calls, record);
}

void library_calls__forget_thread(struct library_calls *calls, uint32_t kernel_tid)
{
	g_hash_table_remove(calls->failures, GUINT_TO_POINTER(kernel_tid));
	g_hash_table_remove(calls->requests, GUINT_TO_POINTER(kernel_tid));
}
