/* The notation in which the table of verbs is written, one file for each family of objects. */
#pragma once

#include <stddef.h>

#include "verbs/abi.h"
#include "verbs/verb.h"

/* Each family ends with a NULL name. */
extern const struct verb device_verbs[], memory_verbs[], cq_verbs[], qp_verbs[], srq_verbs[],
	address_verbs[], work_verbs[], steering_verbs[], cm_verbs[];

#define FIELDS(...)            \
	(const struct field[]) \
	{                      \
		__VA_ARGS__,   \
		{              \
			0      \
		}              \
	}

/* What a field is. */
#define NUMBER(text) .name = (text), .type = FIELD_UINT
#define SIGNED(text) .name = (text), .type = FIELD_INT
#define HEX(text) .name = (text), .type = FIELD_HEX
#define ENUM(text, set) .name = (text), .type = FIELD_ENUM, .constants = &(set)
#define MASK(text, set) .name = (text), .type = FIELD_MASK, .constants = &(set)
#define OBJECT(text, kind) .name = (text), .type = FIELD_OBJECT, .object = OBJECT_##kind
#define GID(text) .name = (text), .type = FIELD_GID
#define GUID(text) .name = (text), .type = FIELD_GUID
#define SOCKADDR(text) .name = (text), .type = FIELD_SOCKADDR
#define ADDRESS(text) HEX(text), .role = ROLE_ADDRESS
#define QP_NUM(text) NUMBER(text), .role = ROLE_QP_NUM
#define GID_INDEX(text) NUMBER(text), .role = ROLE_GID_INDEX
#define KEY(text) NUMBER(text), .role = ROLE_KEY
#define FD(text) SIGNED(text), .role = ROLE_FD

/* Where it lies: in a part's struct, in a whole attribute, or in the library's struct. */
#define WITHIN(id, type, path)                                       \
	{                                                            \
		.part = (id), .offset = offsetof(struct type, path), \
		.size = sizeof(__typeof__(((struct type *)0)->path)) \
	}
#define REQUEST(type, path) WITHIN(PART_REQUEST, type, path)
#define REPLY(type, path) WITHIN(PART_REPLY, type, path)
#define ATTR(id, bytes)                                   \
	{                                                 \
		.part = UVERBS_ATTR_##id, .size = (bytes) \
	}
#define MEMBER(type, path) .member = WITHIN(0, type, path)
#define NOWHERE   \
	{         \
		0 \
	}

/* Its places in the plain, the extended and the method form. */
#define AT(...) .at = { __VA_ARGS__ }
#define AT_EXTENDED(place) \
	.at = { [FORM_EXTENDED] = place } /* NOLINT(bugprone-macro-parentheses) */
#define AT_METHOD(place) .at = { [FORM_METHOD] = place } /* NOLINT(bugprone-macro-parentheses) */

/* An argument that only the method has, and that no scenario can give. */
#define UNSCRIPTABLE(...) .at = { [FORM_METHOD] = __VA_ARGS__ }, .unscriptable = true

/* Linux 7's struct ib_uverbs_buffer_desc: where a queue lies. In a dma-buf, @addr is an offset. */
struct buffer_description {
	uint32_t type;
	int32_t fd;
	uint32_t flags, optional_flags;
	uint64_t addr, length;
};

#define BUFFER_MEMBER(what, id, member)                                                  \
	{                                                                                \
		what, UNSCRIPTABLE(WITHIN(UVERBS_ATTR_##id, buffer_description, member)) \
	}
#define BUFFER_FIELDS(prefix, id)                                    \
	BUFFER_MEMBER(ENUM(prefix ".type", buffer_types), id, type), \
		BUFFER_MEMBER(FD(prefix ".fd"), id, fd),             \
		BUFFER_MEMBER(ADDRESS(prefix ".addr"), id, addr),    \
		BUFFER_MEMBER(NUMBER(prefix ".length"), id, length)

/* A verb's forms. */
#define PLAIN(command) [FORM_PLAIN] = { ROUTE_WRITE, IB_USER_VERBS_CMD_##command }
#define EXTENDED(command)                \
	[FORM_EXTENDED] = { ROUTE_WRITE, \
			    IB_USER_VERBS_CMD_FLAG_EXTENDED | IB_USER_VERBS_EX_CMD_##command }
#define NATIVE(object, method) \
	[FORM_METHOD] = { ROUTE_IOCTL, METHOD(UVERBS_OBJECT_##object, UVERBS_METHOD_##method) }

/*
 * The members of struct ibv_ah_attr. @FIELD is a macro that takes what a field is, its member
 * there, and its member in the flat struct ib_uverbs_qp_dest, then the remaining arguments.
 */
#define AH_FIELDS(FIELD, prefix, ...)                                                              \
	FIELD((NUMBER(prefix "is_global")), is_global, is_global, __VA_ARGS__),                    \
		FIELD((NUMBER(prefix "port_num")), port_num, port_num, __VA_ARGS__),               \
		FIELD((GID(prefix "grh.dgid")), grh.dgid, dgid, __VA_ARGS__),                      \
		FIELD((GID_INDEX(prefix "grh.sgid_index")), grh.sgid_index, sgid_index,            \
		      __VA_ARGS__),                                                                \
		FIELD((NUMBER(prefix "grh.hop_limit")), grh.hop_limit, hop_limit, __VA_ARGS__),    \
		FIELD((NUMBER(prefix "grh.traffic_class")), grh.traffic_class, traffic_class,      \
		      __VA_ARGS__),                                                                \
		FIELD((NUMBER(prefix "grh.flow_label")), grh.flow_label, flow_label, __VA_ARGS__), \
		FIELD((NUMBER(prefix "dlid")), dlid, dlid, __VA_ARGS__),                           \
		FIELD((NUMBER(prefix "sl")), sl, sl, __VA_ARGS__),                                 \
		FIELD((NUMBER(prefix "src_path_bits")), src_path_bits, src_path_bits,              \
		      __VA_ARGS__),                                                                \
		FIELD((NUMBER(prefix "static_rate")), static_rate, static_rate, __VA_ARGS__)
#define UNWRAP(...) __VA_ARGS__
