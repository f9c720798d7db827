/* What a recording holds: calls as raw bytes, and everything else as JSON. */
#pragma once

#include <jansson.h>
#include <stddef.h>
#include <stdint.h>

/* How a call reached the kernel, and what its `command` then is. The values are stored in files. */
enum route {
	ROUTE_WRITE =
		1, /* write() to a uverbs device: the header's command, EXTENDED flag included */
	ROUTE_IOCTL = 2, /* RDMA_VERBS_IOCTL, INVOKE_WRITE too: METHOD(object id, method id) */
	ROUTE_CM = 3, /* write() to rdma_cm: the header's command */
	ROUTE_OPEN = 4, /* an enum device_node */
	ROUTE_MMAP = 5, /* 0; the request is a struct raw_mmap */
	ROUTE_CLOSE = 6, /* an enum device_node: the file's last reference went */
	ROUTE_LIBRARY = 7, /* 0: it never reached the kernel; its notes hold "verb" and "args" */
	ROUTE_KERNEL = 8, /* a module made it: an enum consumer_entry; its notes hold "consumer" */
};

#define METHOD(object, method) ((uint32_t)(object) << 16 | (uint32_t)(method))

enum device_node {
	NODE_UVERBS = 0,
	NODE_RDMA_CM = 1,
};

struct raw_mmap {
	uint64_t length;
	uint64_t offset;
	uint64_t prot; /* PROT_* */
};

/*
 * A part is one ioctl attribute, under its id. The other routes use the ids of INVOKE_WRITE's
 * attributes: the command's struct without any header, its reply, and the driver's own data.
 */
enum part_id {
	PART_REQUEST = 0,
	PART_REPLY = 1,
	PART_WRITE_COMMAND = 2,
	PART_OPTION_VALUE = 3, /* what rdma_set_option() points to */
	PART_DRIVER_ID = 4, /* of a vendor's method: the enum rdma_driver_id in its header */
	PART_FIRMWARE = 5, /* of one whose command was refused: a struct firmware_refusal */
	PART_ADDRESSES = 8, /* of the id that a kernel consumer's CM event is for */
	PART_SITE = 0xfff, /* of a creation: 8 bytes that stand for its call site */
	PART_DRIVER_REQUEST = 0x1000,
	PART_DRIVER_REPLY = 0x1001,
};

enum direction {
	DIRECTION_IN = 0, /* as the program passed it */
	DIRECTION_OUT = 1, /* as the kernel left it: a valid output, a new handle or a new fd */
};

/* An attribute of length 0 (a handle or an fd) has size 0 and keeps its 8-byte data word. */
struct raw_part {
	uint16_t id;
	uint8_t direction;
	uint32_t size; /* as the program declared it */
	uint32_t kept; /* bytes at @data: fewer than @size if cut short, 0 if withheld */
	const uint8_t *data;
};

#define RAW_MAX_PARTS 64

struct raw_call {
	enum route route;
	uint32_t command;
	uint32_t pid; /* as the recorder's PID namespace sees them */
	uint32_t tid;
	uint32_t file; /* numbers an open device file, never reused in a recording; 0 if none */
	int err; /* a positive errno, or 0 */
	uint64_t duration_ns;
	size_t part_count;
	const struct raw_part *parts;
};

/* The values are stored in files. */
enum record_type {
	RECORD_HOST = 1, /* host facts; a later record replaces the top-level keys that it has */
	RECORD_PROCESS = 2, /* {"pid", ...}: replaces those keys for that process from here on */
	RECORD_FILE = 3, /* {"file", "device", ...}: before the first call on that file */
	RECORD_CALL = 4, /* @call, and its notes or NULL */
	RECORD_EVENT = 5, /* {"kind", ...}: a completion, an event, a finding or a loss */

	/* Only a running trace has these. */
	RECORD_UNFINISHED = 32, /* @call has not returned yet; its notes hold "kind" and "comm" */
	RECORD_UNSEEN = 33, /* {"file", "object_kind"}: calls on such objects are being dropped */
};

/* An image differs from its version @before only in the words from @from up to @to. */
struct image_changes {
	uint64_t before; /* 0 if there was none */
	uint64_t version;
	uint32_t from, to;
};

/* A call as record_layout__build() lays it out without notes. */
struct call_image {
	const uint8_t *bytes;
	size_t size;
	uint64_t layout; /* never 0; calls that share it have their parts at the same places */
	struct image_changes changes;
};

struct record {
	enum record_type type;
	uint64_t seq; /* of calls and events: from 1, rising, with gaps where records were shed */
	uint64_t time_ns; /* from the start of the recording; a call's is when it began */
	struct raw_call call;
	json_t *json;
	const struct call_image *image; /* of @call, if the recorder has it ready; else NULL */
};
