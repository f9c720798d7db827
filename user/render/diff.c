/* Prints the findings of a diff under a heading for each topic. */
#include "render/diff.h"

#include "render/pen.h"
#include "util/json.h"

static void add_side(struct pen *pen, const char *side, const json_t *event, const char *outcome)
{
	const char *device = json__text(event, "device", NULL);
	bool failed = json__flag(event, "failed") ||
		      (json__text(event, "errno", NULL) && !json__flag(event, "harmless"));

	pen__start_row(pen, side);
	pen__add(pen, failed ? TONE_BAD : TONE_PLAIN, " %s", outcome ? outcome : "nothing like it");
	if (json__flag(event, "injected") || json__flag(event, "recovered"))
		pen__add(pen, TONE_PLAIN,
			 json__flag(event, "injected") ? ", injected" : ", recovered");
	if (device)
		pen__add(pen, TONE_PLAIN, " on %s", device);
	if (outcome)
		pen__add(pen, TONE_FAINT, " (seq %lld, %s, pid %lld, host %s)",
			 (long long)json__number(event, "seq", 0),
			 json__text(event, "comm", "unknown process"),
			 (long long)json__number(event, "pid", 0), json__text(event, "host", "?"));
	pen__end_line(pen);
	pen__row(pen, "", json__text(event, "text", NULL));
	pen__row(pen, "origin", json__text(event, "origin.function", NULL));
	pen__row(pen, "check", json__text(event, "check.text", NULL));
}

static void add_outcome(struct pen *pen, const json_t *finding, bool parted)
{
	if (finding)
		pen__add(pen, TONE_STRONG, "First difference in outcome: %s",
			 json__text(finding, "name", ""));
	else if (parted)
		pen__add(
			pen, TONE_STRONG,
			"No call ended differently, but one run took steps that the other did not.");
	else
		pen__add(pen, TONE_GOOD, "No difference in outcome.");
	pen__end_line(pen);
	if (finding) {
		add_side(pen, "good", json__at(finding, "good_event"),
			 json__text(finding, "good", NULL));
		add_side(pen, "bad", json__at(finding, "bad_event"),
			 json__text(finding, "bad", NULL));
	}
}

static void add_topic(struct pen *pen, const json_t *findings, const char *topic,
		      const char *heading)
{
	json_t *finding;
	size_t i;

	if (!json__find_text(findings, "topic", topic))
		return;
	pen__end_line(pen);
	pen__add(pen, TONE_STRONG, "%s", heading);
	pen__end_line(pen);
	json_array_foreach(findings, i, finding) {
		if (json__is_text(finding, "topic", topic)) {
			pen__add(pen, TONE_PLAIN, "  %s", json__text(finding, "text", ""));
			pen__end_line(pen);
		}
	}
}

void diff__print(FILE *out, const json_t *findings, bool parted)
{
	pen_auto pen = pen__for(out);

	add_outcome(&pen, json__find_text(findings, "topic", "outcome"), parted);
	add_topic(&pen, findings, "argument", "Arguments (good -> bad)");
	add_topic(&pen, findings, "calls", "Calls");
	add_topic(&pen, findings, "limit", "Limits (good -> bad)");
	add_topic(&pen, findings, "host", "Hosts (good -> bad)");
	pen__flush(&pen, out);
}
