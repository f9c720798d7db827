/* Prints a block for each call site that leaked, and the totals. */
#include "render/leaks.h"

#include <inttypes.h>

#include "render/failure.h"
#include "render/report.h"
#include "util/error.h"
#include "util/json.h"

#define GAPS "calls are missing from the recording, so this may be wrong either way"

static void add_leak(struct text_writer *writer, const struct leak *leak)
{
	const struct event *finding = leak->finding;
	const json_t *frames = json__at(finding->notes, "call_site");

	text_writer__add(writer, TONE_STRONG, "%s", event__text(finding));
	failure__add_place(writer, finding, false);
	text_writer__end_line(writer);
	if (frames)
		failure__add_call_site(writer, frames);
	else
		text_writer__row(writer, "caller", "not recorded");
	text_writer__start_row(writer, "objects");
	for_each_pointer(const struct object, object, leak->examples)
		text_writer__add(writer, TONE_PLAIN, " %s", object->name);
	text_writer__line(writer, TONE_PLAIN, "%s",
			  leak->count > leak->examples->len ? " ..." : "");
	if (leak->refusal || leak->still_open)
		text_writer__row(writer, "cause", event__diagnosis(finding)->cause.text);
	text_writer__end_line(writer);
}

void leaks__print(FILE *out, const struct leaks *leaks)
{
	text_writer_auto writer = text_writer__for(out);
	uint64_t count = 0, bytes = 0;

	for_each_pointer(const struct leak, leak, leaks->list) {
		add_leak(&writer, leak);
		count += leak->count;
		bytes += leak->pinned_bytes;
	}
	text_writer__add(&writer, count ? TONE_BAD : TONE_GOOD,
			 "%" PRIu64 " of %" PRIu64 " objects never destroyed", count,
			 leaks->created);
	if (bytes)
		text_writer__add(&writer, TONE_BAD, ", %" PRIu64 " bytes pinned", bytes);
	text_writer__line(&writer, TONE_PLAIN, "%s", leaks->has_gaps ? "; " GAPS : "");
	text_writer__flush(&writer, out);
}

void leaks__print_json(FILE *out, const struct leaks *leaks)
{
	for_each_pointer(const struct leak, leak, leaks->list)
		report__print_json_line(out, event__json(leak->finding));
	if (leaks->has_gaps)
		notice("warning: " GAPS);
}
