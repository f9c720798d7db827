/* Writes, reads and words the loss of a region's pages. */
#include "model/lost_pages.h"

#include <inttypes.h>

#include "util/json.h"

static const char *const losses[] = {
	[LOSS_UNMAPPED] = "unmapped",
	[LOSS_DISCARDED] = "discarded",
	[LOSS_IN_CHILD] = "in_child",
};

static json_t *describe(const struct lost_pages *lost)
{
	if (lost->loss == LOSS_IN_CHILD)
		return json__format("a child of pid %u got SIGSEGV at 0x%" PRIx64
				    ", in a page that its parent had registered",
				    lost->owner, lost->start);
	return json__format("%s dropped %" PRIu64 " registered bytes at 0x%" PRIx64 ", and %s",
			    lost->by ?: "the process", lost->end - lost->start, lost->start,
			    lost->loss == LOSS_UNMAPPED ? "the range was mapped again" :
							  "left the range mapped");
}

json_t *lost_pages__write(const struct lost_pages *lost)
{
	return json_pack("{ss ss so sI so so ss* sI sb sb sb so}", "kind", "lost_pages", "loss",
			 losses[lost->loss], "addr", json__format("0x%" PRIx64, lost->address),
			 "length", (json_int_t)lost->length, "start",
			 json__format("0x%" PRIx64, lost->start), "end",
			 json__format("0x%" PRIx64, lost->end), "by", lost->by, "owner",
			 (json_int_t)lost->owner, "has_cache", lost->has_cache, "then_sent",
			 lost->then_sent, "abandoned", lost->abandoned, "text", describe(lost));
}

static uint64_t read_address(const json_t *json, const char *key)
{
	return g_ascii_strtoull(json__text(json, key, ""), NULL, 0);
}

bool lost_pages__read(struct lost_pages *lost, const json_t *json)
{
	int loss = json__is_text(json, "kind", "lost_pages") ?
			   json__enum(json, "loss", losses, -1) :
			   -1;

	if (loss < 0)
		return false;
	*lost = (struct lost_pages){
		.loss = loss,
		.address = read_address(json, "addr"),
		.length = (uint64_t)json__number(json, "length", 0),
		.start = read_address(json, "start"),
		.end = read_address(json, "end"),
		.by = json__text(json, "by", NULL),
		.owner = (uint32_t)json__number(json, "owner", 0),
		.has_cache = json__flag(json, "has_cache"),
		.then_sent = json__flag(json, "then_sent"),
		.abandoned = json__flag(json, "abandoned"),
	};
	return true;
}
