/* Lays a record's contents out as words, and reads them back without trusting them. */
#include "recording/trace/record_layout.h"

#include <string.h>

#define MAX_ERRNO 4095

struct stored_call {
	uint16_t route;
	uint16_t part_count;
	uint32_t command;
	uint32_t pid;
	uint32_t tid;
	uint32_t file;
	uint32_t err;
};

struct stored_part {
	uint16_t id;
	uint16_t direction;
	uint32_t size;
	uint64_t kept;
};

static size_t padded(size_t size)
{
	return (size + 7) & ~(size_t)7;
}

size_t record_layout__build_header(uint8_t *image, const struct raw_call *call)
{
	*(struct stored_call *)image = (struct stored_call){
		.route = (uint16_t)call->route,
		.part_count = (uint16_t)call->part_count,
		.command = call->command,
		.pid = call->pid,
		.tid = call->tid,
		.file = call->file,
		.err = (uint32_t)call->err,
	};
	return sizeof(struct stored_call);
}

static size_t build_call(uint8_t *image, const struct raw_call *call)
{
	size_t at = record_layout__build_header(image, call);

	if (call->part_count > RAW_MAX_PARTS || call->err < 0 || call->err > MAX_ERRNO)
		return 0;
	for (size_t i = 0; i < call->part_count; i++) {
		const struct raw_part *part = &call->parts[i];
		size_t data = at + sizeof(struct stored_part);
		size_t end = data + padded(part->kept);

		if (end > RECORD_LAYOUT_MAX_SIZE)
			return 0;
		*(struct stored_part *)(image + at) =
			(struct stored_part){ part->id, part->direction, part->size, part->kept };
		/* Most parts of an ioctl are one word, which is not worth a call. */
		if (part->kept == 8) {
			memcpy(image + data, part->data, 8);
		} else if (part->kept) {
			memset(image + end - 8, 0, 8);
			memcpy(image + data, part->data, part->kept);
		}
		at = end;
	}
	return at;
}

size_t record_layout__build(uint8_t *image, const struct raw_call *call, const json_t *json)
{
	size_t at = call ? build_call(image, call) : 0;
	size_t length;

	if (!json || (call && !at))
		return at;
	length = json_dumpb(json, (char *)image + at, RECORD_LAYOUT_MAX_SIZE - at, JSON_COMPACT);
	if (!json_is_object(json) || !length || length > RECORD_LAYOUT_MAX_SIZE - at)
		return 0;
	memset(image + at + length, 0, padded(length) - length);
	return at + padded(length);
}

size_t record_layout__read_call(const uint8_t *image, size_t size, struct raw_call *call,
				struct raw_part parts[RAW_MAX_PARTS])
{
	const struct stored_call *stored = (const struct stored_call *)image;
	size_t at = sizeof(*stored);

	if (size < at || stored->part_count > RAW_MAX_PARTS || stored->err > MAX_ERRNO)
		return 0;
	*call = (struct raw_call){
		.route = stored->route,
		.command = stored->command,
		.pid = stored->pid,
		.tid = stored->tid,
		.file = stored->file,
		.err = (int)stored->err,
		.part_count = stored->part_count,
		.parts = parts,
	};
	for (size_t i = 0; i < call->part_count; i++) {
		const struct stored_part *part = (const struct stored_part *)(image + at);

		at += sizeof(*part);
		if (at > size || part->kept > size - at || part->direction > DIRECTION_OUT)
			return 0;
		parts[i] = (struct raw_part){ part->id, (uint8_t)part->direction, part->size,
					      (uint32_t)part->kept, image + at };
		at += padded(part->kept);
	}
	return at;
}

json_t *record_layout__read_json(const uint8_t *image, size_t size)
{
	const char *text = (const char *)image;
	json_t *json = json_loadb(text, strnlen(text, size), 0, NULL);

	if (json_is_object(json))
		return json;
	json_decref(json);
	return NULL;
}
