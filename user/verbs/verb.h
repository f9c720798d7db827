/*
 * The one description of each verb: its fields, their types, and where each lies on the wire and
 * in the library's struct. It drives decoding, JSON, scenario syntax, rules and emitted C.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "recording/trace/record.h"
#include "verbs/constants.h"

enum object_kind {
	OBJECT_NONE,
	OBJECT_PD,
	OBJECT_MR,
	OBJECT_MW,
	OBJECT_CQ,
	OBJECT_COMP_CHANNEL,
	OBJECT_QP,
	OBJECT_SRQ,
	OBJECT_XRCD,
	OBJECT_AH,
	OBJECT_WQ,
	OBJECT_IND_TABLE,
	OBJECT_FLOW,
	OBJECT_FLOW_ACTION,
	OBJECT_DM,
	OBJECT_COUNTERS,
	OBJECT_COMP_CNTR,
	OBJECT_DMAH,
	OBJECT_CM_ID,
	OBJECT_CM_GROUP, /* a multicast join through the CM */
	OBJECT_VENDOR, /* made by a vendor's method; as an argument, a handle of any kind */
	OBJECT_KIND_COUNT,
};

/* What names of this kind start with: "pd" for pd1. */
const char *object_kind__prefix(enum object_kind kind);

enum field_type {
	FIELD_UINT,
	FIELD_INT,
	FIELD_HEX,
	FIELD_ENUM,
	FIELD_MASK,
	FIELD_OBJECT, /* a handle or an fd on the wire, a pointer in the library */
	FIELD_GID,
	FIELD_GUID, /* big-endian on the wire and in the library */
	FIELD_SOCKADDR,
};

/* What a number means where it would differ on another host or in another run. */
enum field_role {
	ROLE_PLAIN,
	ROLE_ADDRESS,
	ROLE_QP_NUM,
	ROLE_GID_INDEX,
	ROLE_KEY,
	ROLE_FD,
};

/* A verb has up to three encodings. Either write command may also come inside INVOKE_WRITE. */
enum form {
	FORM_PLAIN, /* the original command */
	FORM_EXTENDED, /* the extended uverbs command, or the CM's later command */
	FORM_METHOD, /* a native ioctl method */
	FORM_COUNT,
};

struct place {
	uint16_t part; /* enum part_id, or an attribute id */
	uint16_t offset;
	uint16_t size; /* 0: the field is not there */
	uint32_t bits; /* if not 0, the field is only these bits; one bit alone reads as 0 or 1 */
};

struct field {
	const char *name; /* the library's, dotted: "cap.max_send_wr" */
	enum field_type type;
	enum field_role role;
	enum object_kind object;
	const struct constant_set *constants;
	uint32_t needs; /* it counts only with one of these bits in the verb's mask_field */
	bool unscriptable; /* it names something that a scenario cannot make, such as a dma-buf */
	/* If set, says whether the bytes at its place mean this field in this call. */
	bool (*applies)(const struct raw_call *call, enum form form);
	struct place at[FORM_COUNT];
	struct place member; /* in the verb's attr_type; size 0 for a parameter of the function */
};

enum verb_flag {
	VERB_DESTROYS = 1 << 0, /* ends the object in its first argument */
	VERB_QUERY = 1 << 1, /* changes nothing */
	VERB_CM = 1 << 2, /* librdmacm's */
	VERB_INTERNAL = 1 << 3, /* the library issues it by itself, and no function maps to it */
	VERB_DATA_PATH = 1 << 4, /* posts, polls or arms: no part of an object's history */
	VERB_VENDOR = 1 << 5, /* a driver's private method: not in the table, and in no scenario */
};

struct encoding {
	enum route route; /* 0 if the verb has no such form */
	uint32_t command;
};

/*
 * A verb that acts on an object has it first in @args. One that makes an object has it first in
 * @reply.
 */
struct verb {
	const char *name;
	unsigned flags;
	struct encoding forms[FORM_COUNT];
	const struct field *args; /* each list ends with a NULL name, and may itself be NULL */
	const struct field *reply;
	const char *attr_type; /* "struct ibv_qp_attr": where fields with a member go */
	const char *mask_field; /* "attr_mask" */
};

#define for_each_field(it, list) for (const struct field *it = (list); (it) && (it)->name; (it)++)
#define for_each_verb(it) \
	for (const struct verb *it = verb__next(NULL); (it); (it) = verb__next(it))

/* The verb after @verb in the table, or the first for NULL. */
const struct verb *verb__next(const struct verb *verb);

/* The verb with exactly this name, or NULL. */
const struct verb *verb__named(const char *name);

/*
 * Finds @name as people type it: any letter case, with or without "ibv_". Fails with a suggestion.
 */
int verb__parse(const char *name, const struct verb **verb);

/* The kind of object that @verb makes, or OBJECT_NONE. */
enum object_kind verb__creates(const struct verb *verb);

/* "max_send_wr" for "cap.max_send_wr". */
const char *field__last_name(const struct field *field);

/* The field of @list with exactly this name, or NULL. */
const struct field *fields__named(const struct field *list, const char *name);

/* Finds @name in one of @verb's lists in any letter case. Fails with a suggestion. */
int fields__parse(const struct verb *verb, const struct field *list, const char *name,
		  const struct field **field);
