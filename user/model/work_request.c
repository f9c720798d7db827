/* Reads a work request from its JSON form. */
#include "model/work_request.h"

#include <infiniband/verbs.h>

#include "util/json.h"
#include "util/text.h"

static struct keyed_range read_range(const json_t *json, const char *addr, const char *key)
{
	struct keyed_range range = { .length = json__number(json, "length", 0),
				     .key = json__number(json, key, 0) };

	text__parse_number(json__text(json, addr, ""), &range.addr);
	return range;
}

static uint32_t read_mask(const json_t *names, constant_lookup *lookup)
{
	uint32_t mask = 0;

	for_each_json(name, names) {
		int bit = lookup(json_string_value(name) ?: "");

		mask |= MAX(bit, 0);
	}
	return mask;
}

void work_request__read(struct work_request *request, const json_t *json, constant_lookup *lookup)
{
	const json_t *buffers = json__at(json, "sg_list"), *window = json__at(json, "window");

	*request = (struct work_request){ .opcode = UNSET, .length = UNSET };
	if (!json)
		return;
	request->known = true;
	request->receive = !json__at(json, "opcode");
	request->opcode = lookup(json__text(json, "opcode", ""));
	request->send_flags = read_mask(json__at(json, "send_flags"), lookup);
	request->length = json__number(json, "length", UNSET);
	request->buffer_count = MIN(json_array_size(buffers), REQUEST_BUFFERS);
	for (unsigned i = 0; i < request->buffer_count; i++)
		request->buffers[i] = read_range(json_array_get(buffers, i), "addr", "lkey");
	request->has_remote = json__at(json, "rkey");
	request->remote = read_range(json, "remote_addr", "rkey");
	request->window = (struct window_binding){
		.known = window,
		.range = read_range(window, "addr", "lkey"),
		.rkey = json__number(window, "rkey", 0),
		.access = read_mask(json__at(window, "access"), lookup),
	};
	request->earlier_count = json__number(json, "earlier.count", 0);
	request->earlier_longest = json__number(json, "earlier.longest", 0);
}

uint32_t work_request__remote_right(const struct work_request *request)
{
	switch (request->opcode) {
	case IBV_WR_RDMA_WRITE:
	case IBV_WR_RDMA_WRITE_WITH_IMM:
	case IBV_WR_ATOMIC_WRITE:
		return IBV_ACCESS_REMOTE_WRITE;
	case IBV_WR_RDMA_READ:
		return IBV_ACCESS_REMOTE_READ;
	case IBV_WR_ATOMIC_CMP_AND_SWP:
	case IBV_WR_ATOMIC_FETCH_AND_ADD:
		return IBV_ACCESS_REMOTE_ATOMIC;
	default:
		return 0;
	}
}
