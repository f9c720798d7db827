/* The only code that knows a mapping's keys in JSON. */
#include "model/mapping.h"

#include <inttypes.h>
#include <string.h>

#include "util/json.h"
#include "util/text.h"

static const char *const backings[] = {
	[MAPPING_UNKNOWN] = "unknown",	   [MAPPING_HOLE] = "unmapped",
	[MAPPING_ANONYMOUS] = "anonymous", [MAPPING_FILE] = "file",
	[MAPPING_HUGETLB] = "hugetlb",	   [MAPPING_DEVICE] = "device",
};

const char *mapping__backing(const struct mapping *mapping)
{
	return backings[mapping->kind];
}

const char *mapping__protection(const struct mapping *mapping)
{
	static const char *const names[] = {
		"---", "r--", "-w-", "rw-", "--x", "r-x", "-wx", "rwx"
	};

	return names[mapping->readable | mapping->writable << 1 | mapping->executable << 2];
}

struct mapping mapping__read(const json_t *notes)
{
	const json_t *json = json__at(notes, "memory");
	const char *protection = json__text(json, "prot", "rw-");
	struct mapping mapping = {
		.kind = json__flag(json, "hole") ?
				MAPPING_HOLE :
				json__enum(json, "backing", backings, MAPPING_UNKNOWN),
		.readable = strchr(protection, 'r'),
		.writable = strchr(protection, 'w'),
		.executable = strchr(protection, 'x'),
		.shared = json__flag(json, "shared"),
		.path = json__text(json, "path", NULL),
		.pinned_bytes = (uint64_t)json__number(json, "pinned_bytes", 0),
	};

	text__parse_number(json__text(json, "start", ""), &mapping.start);
	text__parse_number(json__text(json, "end", ""), &mapping.end);
	return mapping;
}

json_t *mapping__write(const struct mapping *mapping)
{
	json_t *json = json_pack("{so ss sb sI}", "start",
				 json__format("0x%" PRIx64, mapping->start), "backing",
				 mapping__backing(mapping), "hole", mapping->kind == MAPPING_HOLE,
				 "pinned_bytes", (json_int_t)mapping->pinned_bytes);

	if (mapping->kind == MAPPING_HOLE)
		return json;
	json__put(json, "end", json__format("0x%" PRIx64, mapping->end));
	json__put(json, "prot", json_string(mapping__protection(mapping)));
	json__put(json, "shared", json_boolean(mapping->shared));
	json__put(json, "path", json__string(mapping->path));
	return json;
}
