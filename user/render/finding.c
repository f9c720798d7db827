/* Writes the evidence of hangs and of programs that ended unexplained. */
#include "render/finding.h"

#include "util/json.h"

static void add_list(struct text_writer *writer, const char *label, const json_t *texts,
		     const char *between)
{
	if (!json_array_size(texts))
		return;
	text_writer__start_row(writer, label);
	for_each_json(text, texts)
		text_writer__add(writer, TONE_PLAIN, "%s %s", text_index ? between : "",
				 json_string_value(text) ?: "?");
	text_writer__end_line(writer);
}

void finding__add_rows(struct text_writer *writer, const struct event *finding)
{
	add_list(writer, "kernel", json__at(finding->notes, "stack"), " <");
	for_each_json(wait, json__at(finding->notes, "waits"))
		text_writer__row(writer, wait_index ? "" : "state", json_string_value(wait));
	add_list(writer, "watched", json__at(finding->notes, "watched"), ";");
	add_list(writer, "unseen", json__at(finding->notes, "not_watched"), ";");
}

void finding__add_remark(struct text_writer *writer, const struct event *remark)
{
	if (!remark)
		return;
	text_writer__end_line(writer);
	text_writer__line(writer, TONE_PLAIN, "%s", event__diagnosis(remark)->cause.text);
	finding__add_rows(writer, remark);
	text_writer__row(writer, "next", event__diagnosis(remark)->cause.fix.text);
}
