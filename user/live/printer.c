/* Prints the events of a running trace, a line each, as text or as JSON. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "live/display.h"
#include "live/spooler.h"
#include "render/line.h"
#include "render/report.h"
#include "util/clock.h"
#include "util/error.h"
#include "util/json.h"

/* For a reader that lags. The last quarter is kept for failures, as it is in the kernel's ring. */
#define MOST_BACKLOG (16 << 20)
#define CROWDED (MOST_BACKLOG / 4 * 3)
#define BATCH_BYTES (32 << 10)

struct printer {
	struct display display;
	FILE *out;
	bool json;
	struct text_writer writer;
	struct spooler *spooler;
	int64_t wall_clock_lead; /* over CLOCK_MONOTONIC, in nanoseconds */
	time_t second; /* of the last line, and that as a local time */
	struct tm local;
	struct event *first_dropped;
	uint64_t dropped;
};

static void add_time(struct printer *self, int64_t wall_ns)
{
	struct text_writer *writer = &self->writer;
	time_t second = wall_ns / (int64_t)NS_PER_S;
	int day = self->local.tm_yday, microseconds = (int)(wall_ns % (int64_t)NS_PER_S / 1000);

	if (second != self->second)
		localtime_r(&second, &self->local);
	if (self->second && day != self->local.tm_yday)
		text_writer__line(writer, TONE_FAINT, "# %d-%02d-%02d", self->local.tm_year + 1900,
				  self->local.tm_mon + 1, self->local.tm_mday);
	self->second = second;
	/* A terminal has no columns to spare for microseconds. */
	text_writer__add(writer, TONE_FAINT, "%02d:%02d:%02d.%0*d ", self->local.tm_hour,
			 self->local.tm_min, self->local.tm_sec, writer->width ? 3 : 6,
			 writer->width ? microseconds / 1000 : microseconds);
}

static void add_process(struct text_writer *writer, const struct event *event)
{
	const char *comm = event->consumer		?:
				   event->process->comm ?:
							  json__text(event->notes, "comm", "");

	if (event->consumer)
		text_writer__add(writer, TONE_FAINT, "%s in ", event->consumer);
	if (!event->pid)
		text_writer__add(writer, TONE_FAINT, "%s ", *comm ? comm : "-");
	else if (event->tid && event->tid != event->pid)
		text_writer__add(writer, TONE_FAINT, "%s[%u/%u] ", comm, event->pid, event->tid);
	else
		text_writer__add(writer, TONE_FAINT, "%s[%u] ", comm, event->pid);
}

/* Takes @object. */
static void add_json(struct printer *self, json_t *object)
{
	char *text = json_dumps(object, JSON_LINE_FLAGS);

	if (text)
		g_string_append_c(g_string_append(self->writer.text, text), '\n');
	free(text);
	json_decref(object);
}

static void add_line(struct printer *self, const struct event *event)
{
	int64_t wall_ns = (int64_t)(self->display.start + event->time_ns) + self->wall_clock_lead;
	json_t *object;

	if (self->json) {
		object = event__json(event);
		json__put(object, "realtime_ns", json_integer(wall_ns));
		add_json(self, object);
		return;
	}
	add_time(self, wall_ns);
	add_process(&self->writer, event);
	text_writer__add(&self->writer, TONE_FAINT, "%s ", event->device ?: "-");
	line__add_timed(&self->writer, event);
	if (event->mark && event__is_failure(event))
		text_writer__add(&self->writer, TONE_FAINT, "  # in %s", event->mark);
	text_writer__end_line(&self->writer);
}

static void add_loss(struct printer *self)
{
	event_autoptr *first = g_steal_pointer(&self->first_dropped);
	event_autoptr *loss = NULL;

	if (!first)
		return;
	loss = event__derive(
		&(struct event){
			.host = first->host, .seq = first->seq, .time_ns = first->time_ns },
		EVENT_LOST,
		json_pack(
			"{sI ss so}", "count", (json_int_t)self->dropped, "reason", "unread",
			"text",
			json__format("%" PRIu64
				     " lines were dropped because the output was not read in time",
				     self->dropped)));
	loss->failed = true;
	add_line(self, loss);
	self->dropped = 0;
}

static void send_lines(struct printer *self)
{
	spooler__add(self->spooler, self->writer.text);
	g_string_truncate(self->writer.text, 0);
}

static void show(struct display *display, const struct event *event)
{
	struct printer *self = (struct printer *)display;
	size_t backlog = spooler__backlog(self->spooler);

	if (backlog > (event__is_failure(event) ? MOST_BACKLOG : CROWDED)) {
		self->first_dropped = self->first_dropped ?: event__ref((struct event *)event);
		self->dropped++;
		return;
	}
	add_loss(self);
	add_line(self, event);
	if (self->writer.text->len >= BATCH_BYTES || event__is_failure(event))
		send_lines(self);
}

static void show_host(struct display *display, const struct host *host)
{
	add_json((struct printer *)display, report__host_json(host));
}

/* The clock may be set, and the window resized, while a trace runs. */
static void look_around(struct printer *self)
{
	self->wall_clock_lead = g_get_real_time() * 1000 - (int64_t)clock__now();
	if (self->writer.width) {
		text_writer_auto fresh = text_writer__for(self->out);

		self->writer.width = fresh.width ?: self->writer.width;
	}
}

static bool flush(struct display *display)
{
	struct printer *self = (struct printer *)display;

	if (spooler__backlog(self->spooler) <= CROWDED)
		add_loss(self);
	send_lines(self);
	look_around(self);
	return !spooler__error(self->spooler);
}

static int close_printer(struct display *display, bool interrupted)
{
	g_autofree struct printer *self = (struct printer *)display;
	int err;

	add_loss(self);
	send_lines(self);
	text_writer__clear(&self->writer);
	err = spooler__close(self->spooler, interrupted);
	if (err == -ETIMEDOUT)
		notice("the last lines were not printed, because the output was not being read");
	else if (err && err != -EPIPE)
		return fail_errno(err, "cannot write the output");
	return 0;
}

struct display *printer__new(FILE *out, bool json)
{
	struct printer *self = g_new(struct printer, 1);

	*self = (struct printer){
		.display = { show, flush, close_printer, json ? show_host : NULL },
		.out = out,
		.json = json,
		.writer = text_writer__for(out),
		.spooler = spooler__new(fileno(out)),
	};
	tzset();
	look_around(self);
	return &self->display;
}
