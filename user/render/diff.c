/* Prints the findings of a diff under a heading for each topic. */
#include "render/diff.h"

#include "render/text_writer.h"
#include "util/json.h"

static void add_side(struct text_writer *writer, const char *side, const json_t *event,
		     const char *outcome)
{
	const char *device = json__text(event, "device", NULL);
	bool failed = json__flag(event, "failed") ||
		      (json__text(event, "errno", NULL) && !json__flag(event, "harmless"));

	text_writer__start_row(writer, side);
	text_writer__add(writer, failed ? TONE_BAD : TONE_PLAIN, " %s",
			 outcome ? outcome : "nothing like it");
	if (json__flag(event, "injected") || json__flag(event, "recovered"))
		text_writer__add(writer, TONE_PLAIN,
				 json__flag(event, "injected") ? ", injected" : ", recovered");
	if (device)
		text_writer__add(writer, TONE_PLAIN, " on %s", device);
	if (outcome)
		text_writer__add(writer, TONE_FAINT, " (seq %lld, %s, pid %lld, host %s)",
				 (long long)json__number(event, "seq", 0),
				 json__text(event, "comm", "unknown process"),
				 (long long)json__number(event, "pid", 0),
				 json__text(event, "host", "?"));
	text_writer__end_line(writer);
	text_writer__row(writer, "", json__text(event, "text", NULL));
	text_writer__row(writer, "origin", json__text(event, "origin.function", NULL));
	text_writer__row(writer, "check", json__text(event, "check.text", NULL));
}

static void add_outcome(struct text_writer *writer, const json_t *finding, bool parted)
{
	if (finding)
		text_writer__add(writer, TONE_STRONG, "First difference in outcome: %s",
				 json__text(finding, "name", ""));
	else if (parted)
		text_writer__add(
			writer, TONE_STRONG,
			"No call ended differently, but one run took steps that the other did not.");
	else
		text_writer__add(writer, TONE_GOOD, "No difference in outcome.");
	text_writer__end_line(writer);
	if (finding) {
		add_side(writer, "good", json__at(finding, "good_event"),
			 json__text(finding, "good", NULL));
		add_side(writer, "bad", json__at(finding, "bad_event"),
			 json__text(finding, "bad", NULL));
	}
}

static void add_topic(struct text_writer *writer, const json_t *findings, const char *topic,
		      const char *heading)
{
	if (!json__find_text(findings, "topic", topic))
		return;
	text_writer__end_line(writer);
	text_writer__line(writer, TONE_STRONG, "%s", heading);
	for_each_json(finding, findings)
		if (json__is_text(finding, "topic", topic))
			text_writer__line(writer, TONE_PLAIN, "  %s",
					  json__text(finding, "text", ""));
}

void diff__print(FILE *out, const json_t *findings, bool parted)
{
	text_writer_auto writer = text_writer__for(out);

	add_outcome(&writer, json__find_text(findings, "topic", "outcome"), parted);
	add_topic(&writer, findings, "argument", "Arguments (good -> bad)");
	add_topic(&writer, findings, "calls", "Calls");
	add_topic(&writer, findings, "limit", "Limits (good -> bad)");
	add_topic(&writer, findings, "host", "Hosts (good -> bad)");
	text_writer__flush(&writer, out);
}
