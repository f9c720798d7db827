/* Tells whether two calls were made from the same place. */
#include "recording/decode/call_site.h"

#include <inttypes.h>

#include "util/json.h"

uint64_t call__site(const struct event *call)
{
	const struct raw_part *part = wire__part(&call->call, PART_SITE, DIRECTION_IN);
	uint64_t site = 0;

	if (part && part->kept == sizeof(site))
		memcpy(&site, part->data, sizeof(site));
	return site;
}

char *call_site__key(const json_t *frames)
{
	GString *key = g_string_new(NULL);

	for_each_json(frame, frames)
		g_string_append_printf(key, "%s+%" PRId64 " ", json__text(frame, "file", ""),
				       json__number(frame, "offset", 0));
	return g_string_free(key, FALSE);
}
