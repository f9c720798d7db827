/* Hashes what makes two calls the same. */
#include "recording/decode/same_call.h"

#include <string.h>

#include "model/mapping.h"
#include "util/json.h"
#include "verbs/sockaddr.h"

static void add(uint64_t *key, uint64_t number)
{
	*key = (*key ^ number) * 0x9e3779b97f4a7c15u + 1;
	*key ^= *key >> 29;
}

static void add_text(uint64_t *key, const char *text)
{
	for (; text && *text; text++)
		add(key, (uint8_t)*text);
	add(key, 0);
}

bool field__is_repeatable(const struct field *field)
{
	/* Drawn at random, or given out by the kernel or the fabric. */
	static const char *const endings[] = {
		"psn", "lid", "flow_label", "wr_id", "ifindex", "ece"
	};

	if (field->type == FIELD_OBJECT || field->type == FIELD_GID || field->type == FIELD_GUID ||
	    field->type == FIELD_SOCKADDR)
		return false;
	if (field->role != ROLE_PLAIN)
		return field->role == ROLE_GID_INDEX;
	for (size_t i = 0; i < G_N_ELEMENTS(endings); i++)
		if (g_str_has_suffix(field->name, endings[i]))
			return false;
	return field->type != FIELD_HEX ||
	       (strcmp(field->name, "offset") != 0 && strcmp(field->name, "iova") != 0);
}

/* Its family, and whether it is zero, a group's or the loopback's. Frees @address. */
static void add_address_kind(uint64_t *key, char *address)
{
	const char *plain = address__plain(address ?: "");

	add_text(key, address__kind(plain));
	add(key, !strcmp(plain, "::") || !strcmp(plain, "0.0.0.0"));
	add(key,
	    address__match("ff00::/8", plain) >= 0 || address__match("224.0.0.0/4", plain) >= 0);
	add(key, !strcmp(plain, "::1") || g_str_has_prefix(plain, "127."));
	g_free(address);
}

/* An argument that is not repeatable. Of most, only that it is given counts. */
static void add_varying(uint64_t *key, const struct field *field, const struct value *value,
			enum sameness sameness)
{
	if (field->type == FIELD_OBJECT) {
		add(key, value->number);
	} else if (sameness == SAME_REPLAY && field->role == ROLE_PLAIN) {
		add(key, value->number);
		for (size_t i = 0; i < VALUE_BYTES; i++)
			add(key, value->bytes[i]);
	} else if (field->type == FIELD_GID) {
		add_address_kind(key, value__text(field, value));
	} else if (field->type == FIELD_SOCKADDR) {
		add_address_kind(key, sockaddr__address(value));
		add(key, port__is_privileged(sockaddr__port(value)));
		add(key, sockaddr__lacks_scope(value));
	}
}

/* A zero counts as absent, because kernels differ in which form of a verb they are sent. */
static void add_request(uint64_t *key, const struct event *call, enum sameness sameness)
{
	struct value value;

	add(key, call->verb ? (uintptr_t)call->verb : call->call.command);
	if (!call->verb)
		add_text(key,
			 call->kind == EVENT_CALL ? event__verb(call) : event__kind_name(call));
	for_each_field(field, call->verb ? call->verb->args : NULL) {
		bool repeatable;

		if ((sameness == SAME_STEP && field->type != FIELD_ENUM) ||
		    !event__arg(call, field, &value))
			continue;
		/* A handle counts only if it names no object. A step to RESET is a step. */
		if (field->type == FIELD_OBJECT ? !!event__object_in(call, field) :
						  sameness != SAME_STEP && value__is_zero(&value))
			continue;
		repeatable = field__is_repeatable(field);
		if (repeatable || sameness >= SAME_MISTAKE)
			add(key, (uintptr_t)field);
		if (repeatable)
			add(key, value.number);
		else if (sameness >= SAME_MISTAKE)
			add_varying(key, field, &value, sameness);
	}
}

/* The process that made a call, as far as that decides what it may do. */
static void add_rights(uint64_t *key, const struct event *call)
{
	add(key, call->process->euid <= 0);
	add(key, (uint64_t)call->process->capabilities);
	add(key, (uint64_t)call->process->memlock);
}

/* The same request can be wrong in different ways for different processes, memory and objects. */
static void add_context(uint64_t *key, const struct event *call)
{
	const struct event *creation = call__creation(call);
	const struct object *object = creation ? creation->object : call->object;
	struct mapping memory = mapping__read(call->notes);
	const struct verb *last = NULL;

	add_rights(key, call);
	add(key, memory.kind);
	add_text(key, mapping__protection(&memory));
	add(key, !json__at(call->notes, "port_holder"));
	add(key, event__recall(call, "qp_state", 0));
	if (creation) {
		add(key, event__arg_number(creation, "qp_type", 0));
		add_rights(key, creation);
		add(key, creation->pid == call->pid);
	}
	for_each_pointer(const struct event, earlier, call->history)
		if (earlier->object == object && earlier->verb != last &&
		    !event__is(earlier, "rdma_get_cm_event"))
			add(key, (uintptr_t)(last = earlier->verb));
}

static void add_replayed(uint64_t *key, const struct event *call)
{
	const struct process *process = call->process;

	add_text(key, call->device);
	add(key, (uint64_t)process->euid);
	add(key, (uint64_t)process->namespaces.net << 32 ^ (uint64_t)process->namespaces.pid);
	add(key, (uint64_t)process->namespaces.user << 32 ^ (uint64_t)process->namespaces.mnt);
	for_each_pointer(const struct event, earlier, call->history)
		add_request(key, earlier, SAME_REPLAY);
}

uint64_t call__key(const struct event *call, enum sameness sameness)
{
	uint64_t key = 0;

	add_request(&key, call, sameness);
	if (sameness < SAME_MISTAKE || call->kind != EVENT_CALL)
		return key;
	add(&key, (uint64_t)call->call.err);
	add_context(&key, call);
	if (sameness == SAME_REPLAY)
		add_replayed(&key, call);
	return key;
}
