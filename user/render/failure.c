/* Writes one failure as a title and labelled rows. */
#include "render/failure.h"

#include <inttypes.h>

#include "model/kernel_function.h"
#include "recording/decode/finding.h"
#include "recording/decode/remarks.h"
#include "render/finding.h"
#include "render/line.h"
#include "util/json.h"

#define MOST_CALLERS 5

/* "create_qp on rxe0 failed with EINVAL". */
static void add_title(struct text_writer *writer, const struct event *event)
{
	const char *outcome = finding__type(event) ?: line__outcome(event);
	bool is_call = event->kind == EVENT_CALL;

	text_writer__add(writer, TONE_STRONG, "%s",
			 is_call ? event__verb(event) : event__kind_name(event));
	if (!is_call && event->object)
		text_writer__add(writer, TONE_PLAIN, " of %s", event->object->name);
	if (event->device)
		text_writer__add(writer, TONE_PLAIN, " on %s", event->device);
	if (is_call && event->call.err) {
		text_writer__add(writer, TONE_PLAIN, " failed with ");
		text_writer__add(writer, TONE_BAD, "%s", errno__name(event->call.err));
	} else if (outcome) {
		text_writer__add(writer, TONE_PLAIN, ": ");
		text_writer__add(writer, TONE_BAD, "%s", outcome);
	}
}

void failure__add_place(struct text_writer *writer, const struct event *event, bool name_host)
{
	if (event->mark) {
		text_writer__add(writer, TONE_PLAIN, " in ");
		text_writer__add(writer, TONE_STRONG, "%s", event->mark);
	}
	text_writer__add(writer, TONE_PLAIN, " (");
	if (name_host)
		text_writer__add(writer, TONE_PLAIN, "%s, ", event->host->name);
	if (event->consumer)
		text_writer__add(writer, TONE_STRONG, "%s in ", event->consumer);
	if (event->process->comm)
		text_writer__add(writer, TONE_PLAIN, "%s, ", event->process->comm);
	if (event->pid)
		text_writer__add(writer, TONE_PLAIN, "pid %u, ", event->pid);
	text_writer__add(writer, TONE_PLAIN, "call %" PRIu64 ")", event->seq);
}

static void add_heading(struct text_writer *writer, const struct failure_group *group,
			bool name_host)
{
	add_title(writer, group->first);
	if (group->first->kind != EVENT_LOST)
		failure__add_place(writer, group->first, name_host);
	if (group->count > 1)
		text_writer__add(writer, TONE_STRONG, ", %" PRIu64 " times", group->count);
	if (group->count > 1 && group->lost)
		text_writer__add(writer, TONE_PLAIN, " (%" PRIu64 " events in all)", group->lost);
	else if (group->count > 1 && group->mixed)
		text_writer__add(writer, TONE_PLAIN, " (perhaps for different causes)");
	if (group->recordings > 1)
		text_writer__add(writer, TONE_STRONG, " in %u recordings", group->recordings);
	text_writer__end_line(writer);
}

static void add_request(struct text_writer *writer, const struct event *event)
{
	int64_t flushed = json__number(event->notes, "flushed", 0);

	if (event->kind == EVENT_CALL && (!event->verb || event->verb->args)) {
		text_writer__start_row(writer, "asked");
		line__add_arguments(writer, event);
		text_writer__end_line(writer);
	}
	if (!g_str_has_prefix(event__diagnosis(event)->cause.text ?: "", event__text(event) ?: ""))
		text_writer__row(writer, "what", json__text(event->notes, "text", NULL));
	text_writer__members_row(writer, "request", json__at(event->notes, "work_request"));
	text_writer__members_row(writer, "local", json__at(event->notes, "local"));
	text_writer__members_row(writer, "peer", json__at(event->notes, "peer"));
	text_writer__members_row(writer, "settings", json__at(event->notes, "settings"));
	text_writer__members_row(writer, "memory", json__at(event->notes, "memory"));
	if (flushed) {
		text_writer__start_row(writer, "flushed");
		text_writer__line(writer, TONE_PLAIN, " %" PRId64 " later requests", flushed);
	}
}

static void add_remarks(struct text_writer *writer, const struct event *event)
{
	struct firmware_answer answer;

	if (event__firmware(event, &answer)) {
		g_autofree char *text = firmware_answer__text(&answer);

		text_writer__start_row(writer, "firmware");
		text_writer__line(writer, TONE_PLAIN, " %s, firmware %s", text,
				  answer.version ?: "of an unknown version");
	}
	for (size_t i = 0; event__log_line(event, i); i++)
		text_writer__row(writer, i ? "" : "log", event__log_line(event, i));
}

/* How many of the frames say something: the outermost are the same for every verb. */
static guint count_telling_frames(const GPtrArray *stack)
{
	guint count = stack->len;

	while (count && kernel_function__dispatches(stack->pdata[count - 1]))
		count--;
	return count;
}

void failure__add_origin(struct text_writer *writer, const struct origin *origin)
{
	if (!origin)
		return;
	text_writer__start_row(writer, "origin");
	text_writer__add(writer, TONE_STRONG, " %s", origin->frame.function);
	text_writer__add(writer, TONE_PLAIN, " [%s]", origin->frame.module);
	for (guint i = 1, count = count_telling_frames(origin->stack); i < count; i++)
		text_writer__add(writer, TONE_PLAIN, " < %s", (char *)origin->stack->pdata[i]);
	if (origin->file)
		text_writer__add(writer, TONE_PLAIN, " set the status %s %s:%d",
				 origin->line_of_test ? "after the test at" : "at", origin->file,
				 origin->line);
	if (origin->inferred_through)
		text_writer__add(writer, TONE_FAINT,
				 " (inferred: %s passed the error on as a status)",
				 origin->inferred_through);
	if (origin->how == ORIGIN_SEEN_IN_REPLAY)
		text_writer__add(writer, TONE_FAINT, " (seen in a replay)");
	text_writer__end_line(writer);
}

static void add_place(struct text_writer *writer, const char *function, const char *file, int line)
{
	if (file)
		text_writer__add(writer, TONE_PLAIN, " %s:%d", file, line);
	text_writer__add(writer, TONE_PLAIN, " in %s", function ?: "?");
}

/* The frames around the check's own. A function that the compiler split is inlined in itself. */
static void add_inliners(struct text_writer *writer, const struct check *check)
{
	const char *inner = NULL;

	for_each_element(const struct source_position, place, check->inlined) {
		if (inner && place->function != inner) {
			text_writer__start_row(writer, "");
			text_writer__add(writer, TONE_FAINT, " inlined at");
			add_place(writer, place->function, place->file, place->line);
			text_writer__end_line(writer);
		}
		if (inner || place->function == check->frame.function)
			inner = place->function;
	}
}

static void add_check(struct text_writer *writer, const struct check *check)
{
	text_writer__start_row(writer, "check");
	text_writer__line(writer, TONE_STRONG, " %s", check->text);
	text_writer__start_row(writer, "");
	add_place(writer, check->frame.function, check->file, check->line);
	if (check->frame.symbol)
		text_writer__add(writer, TONE_FAINT, " (%s+0x%" PRIx64 " [%s])",
				 check->frame.symbol, check->frame.offset,
				 check->frame.module ?: "?");
	text_writer__end_line(writer);
	add_inliners(writer, check);
	for_each_element(const struct source_line, source, check->source) {
		g_autoptr(GString) text = g_string_new(source->text);

		g_string_replace(text, "\t", "    ", 0);
		text_writer__start_row(writer, "");
		text_writer__line(writer, source->line == check->line ? TONE_PLAIN : TONE_FAINT,
				  " %5d | %s", source->line, text->str);
	}
}

static void add_location(struct text_writer *writer, const struct diagnosis *diagnosis)
{
	g_autofree char *why = g_strconcat("unknown: ", diagnosis->why_unknown, NULL);

	failure__add_origin(writer, diagnosis->origin);
	if (diagnosis->check)
		add_check(writer, diagnosis->check);
	else if (diagnosis->why_unknown)
		text_writer__row(writer, "check", why);
}

static void add_cause(struct text_writer *writer, const struct cause *cause)
{
	const struct fix *fix = &cause->fix;

	text_writer__row(writer, "cause", cause->text);
	if (!fix->text)
		return;
	text_writer__start_row(writer, "fix");
	text_writer__add(writer, TONE_PLAIN, " %s", fix->text);
	text_writer__line(writer, fix->verified ? TONE_GOOD : TONE_FAINT, " (%s)",
			  fix->verified ? "verified: the replay succeeds with it" :
					  "advice, not verified");
}

/* With @exact, the innermost frame also says where in its function the call is. */
static void add_frames(struct text_writer *writer, const json_t *frames, bool exact)
{
	size_t count = 0;

	for (; count < MIN(json_array_size(frames), MOST_CALLERS); count++) {
		const json_t *frame = json_array_get(frames, count);
		const char *function = json__text(frame, "function", NULL);
		g_autofree char *file = g_path_get_basename(json__text(frame, "file", "?"));

		/* The C library's start-up code is under every call, and our own under a
		 * scenario's. */
		if ((count && g_str_has_prefix(file, "libc.so")) || !strcmp(file, "verbtrace") ||
		    !strcmp(file, "rdmatest"))
			break;
		if (count)
			g_string_append(writer->text, " <");
		else
			text_writer__start_row(writer, "caller");
		if (function)
			text_writer__add(writer, TONE_PLAIN, " %s", function);
		if (!function || (exact && !count))
			text_writer__add(writer, TONE_PLAIN,
					 function ? " (%s+0x%" PRIx64 ")" : " %s+0x%" PRIx64, file,
					 json__number(frame, "offset", 0));
	}
	if (count)
		text_writer__end_line(writer);
}

void failure__add_callers(struct text_writer *writer, const json_t *frames)
{
	add_frames(writer, frames, false);
}

void failure__add_call_site(struct text_writer *writer, const json_t *frames)
{
	add_frames(writer, frames, true);
}

static void add_history(struct text_writer *writer, const GPtrArray *history)
{
	for (guint i = 0; history && i < history->len; i++) {
		text_writer__start_row(writer, i ? "" : "history");
		g_string_append_c(writer->text, ' ');
		line__add_briefly(writer, history->pdata[i]);
		text_writer__end_line(writer);
	}
}

void failure__add(struct text_writer *writer, const struct failure_group *group, bool name_host)
{
	const struct event *event = group->first;
	const struct diagnosis *diagnosis = event__diagnosis(event);
	g_autofree char *injection = line__injection(event);
	/* These have many rows of evidence, which few readers need once they know the cause. */
	bool cause_first = event->kind != EVENT_CALL && event->kind != EVENT_FINDING;

	add_heading(writer, group, name_host);
	if (cause_first)
		add_cause(writer, &diagnosis->cause);
	add_request(writer, event);
	if (event->kind == EVENT_FINDING)
		finding__add_rows(writer, event);
	if (event->background)
		text_writer__row(
			writer, "whose",
			"the kernel did this in the background, so it may have nothing to do with the recorded processes");
	text_writer__row(writer, "fault", injection);
	add_remarks(writer, event);
	add_location(writer, diagnosis);
	if (!cause_first)
		add_cause(writer, &diagnosis->cause);
	failure__add_callers(writer, json__at(event->notes, "call_site"));
	add_history(writer, event->history);
}
