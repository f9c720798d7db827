/* Prints the differences of two recordings under a heading for each topic, or as JSON Lines. */
#include "render/diff.h"

#include <inttypes.h>

#include "diagnosis/diff/diff.h"
#include "render/line.h"
#include "render/report.h"
#include "render/text_writer.h"
#include "util/json.h"

static const struct {
	const char *name, *heading;
} topics[] = {
	[TOPIC_OUTCOME] = { "outcome" },
	[TOPIC_ARGUMENT] = { "argument", "Arguments (good -> bad)" },
	[TOPIC_CALLS] = { "calls", "Calls" },
	[TOPIC_SECTION] = { "section", "Sections" },
	[TOPIC_LIMIT] = { "limit", "Limits (good -> bad)" },
	[TOPIC_HOST] = { "host", "Hosts (good -> bad)" },
};

static void add_side(struct text_writer *writer, const char *side, const struct event *event)
{
	const struct diagnosis *diagnosis;

	text_writer__start_row(writer, side);
	if (!event) {
		text_writer__line(writer, TONE_PLAIN, " nothing like it");
		return;
	}
	text_writer__add(writer, event__is_failure(event) ? TONE_BAD : TONE_PLAIN, " %s",
			 event__outcome(event));
	if (event__is_injected(event) || event->recovered)
		text_writer__add(writer, TONE_PLAIN,
				 event__is_injected(event) ? ", injected" : ", recovered");
	if (event->device)
		text_writer__add(writer, TONE_PLAIN, " on %s", event->device);
	text_writer__line(writer, TONE_FAINT, " (seq %" PRIu64 ", %s, pid %u, host %s)", event->seq,
			  event->process->comm ?: "unknown process", event->pid, event->host->name);
	diagnosis = event__diagnosis(event);
	if (event->kind == EVENT_CALL && event__is_failure(event)) {
		text_writer__start_row(writer, "");
		g_string_append_c(writer->text, ' ');
		line__add_briefly(writer, event);
		text_writer__end_line(writer);
	}
	text_writer__row(writer, "", event__text(event));
	text_writer__row(writer, "origin",
			 diagnosis->origin ? diagnosis->origin->frame.function : NULL);
	text_writer__row(writer, "check", diagnosis->check ? diagnosis->check->text : NULL);
}

static void end_with_count(struct text_writer *writer, const struct difference *difference,
			   enum tone tone)
{
	if (difference->count > 1)
		text_writer__add(writer, tone, ", %" PRIu64 " times", difference->count);
	text_writer__end_line(writer);
}

static void add_outcome(struct text_writer *writer, const struct difference *difference, bool first)
{
	if (!first)
		text_writer__end_line(writer);
	text_writer__add(writer, TONE_STRONG, "%s difference in outcome: %s",
			 first ? "First" : "Next", difference->name);
	if (difference->mark)
		text_writer__add(writer, TONE_STRONG, " in %s", difference->mark);
	end_with_count(writer, difference, TONE_STRONG);
	add_side(writer, "good", difference->events[GOOD]);
	add_side(writer, "bad", difference->events[BAD]);
}

static void add_topic(struct text_writer *writer, const GPtrArray *differences, enum topic topic)
{
	unsigned count = 0;

	for_each_pointer(const struct difference, difference, differences) {
		if (difference->topic != topic)
			continue;
		if (!count++) {
			text_writer__end_line(writer);
			text_writer__line(writer, TONE_STRONG, "%s", topics[topic].heading);
		}
		text_writer__add(writer, TONE_PLAIN, "  %s%s%s", difference->mark ?: "",
				 difference->mark ? ": " : "", difference->text);
		end_with_count(writer, difference, TONE_PLAIN);
	}
}

void diff__print(FILE *out, const GPtrArray *differences, bool parted)
{
	const struct difference *first = differences->len ? differences->pdata[0] : NULL;
	text_writer_auto writer = text_writer__for(out);

	if (first && first->topic == TOPIC_OUTCOME) {
		for_each_pointer(const struct difference, difference, differences)
			if (difference->topic == TOPIC_OUTCOME)
				add_outcome(&writer, difference, difference == first);
	} else if (parted) {
		text_writer__line(
			&writer, TONE_STRONG,
			"No call ended differently, but one run took steps that the other did not.");
	} else {
		text_writer__line(&writer, TONE_GOOD, "No difference in outcome.");
	}
	for (enum topic topic = TOPIC_ARGUMENT; topic < G_N_ELEMENTS(topics); topic++)
		add_topic(&writer, differences, topic);
	text_writer__flush(&writer, out);
}

void diff__print_json(FILE *out, const GPtrArray *differences)
{
	for_each_pointer(const struct difference, it, differences) {
		const struct event *good = it->events[GOOD], *bad = it->events[BAD];
		json_t *json = json_pack("{ss ss so sO? sO? sb so}", "kind", "finding", "topic",
					 topics[it->topic].name, "name", json__string(it->name),
					 "good", it->values[GOOD], "bad", it->values[BAD],
					 "decisive", it->decisive, "text", json__string(it->text));

		json__put(json, "mark",
			  json__string(it->topic == TOPIC_SECTION ? it->name : it->mark));
		json__put(json, "count", json_integer((json_int_t)it->count));
		if (it->topic == TOPIC_OUTCOME) {
			json__put(json, "good_event", good ? event__json(good) : json_null());
			json__put(json, "bad_event", bad ? event__json(bad) : json_null());
		} else if (it->topic == TOPIC_ARGUMENT) {
			json__put(json, "verb", json__string(event__verb(good)));
			json__put(json, "good_seq", json_integer((json_int_t)good->seq));
			json__put(json, "bad_seq", json_integer((json_int_t)bad->seq));
		}
		report__print_json_line(out, json);
	}
}
