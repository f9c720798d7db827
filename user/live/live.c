/* Feeds a run's records to the decoder, and its events to a display. */
#include "live/live.h"

#include <errno.h>

#include "live/instruments.h"
#include "live/verdict.h"
#include "recording/decode/decoder.h"
#include "util/clock.h"

/* How long a failed call is held back, for the calls that would show it to be harmless. */
#define PATIENCE (200 * NS_PER_MS)

/* How long a call may take before it is shown as unfinished, and how much longer than --slower. */
#define BLOCKED_AFTER (200 * NS_PER_MS)
#define BLOCKED_AFTER_SLOW (2 * NS_PER_S)

/* It holds one record: the decoder's own window is the only queue. */
struct mailbox {
	struct record_source source;
	const struct record *record;
};

struct live {
	struct viewer viewer;
	struct mailbox mailbox;
	struct decoder *decoder;
	struct display *display;
	const struct filter *filter;
	uint64_t read_until; /* the time_ns up to which every call has come */
	bool introduced;
	bool unseen; /* nobody reads the display any more */
	struct verdicts verdicts;
};

static int next_record(struct record_source *source, struct record *record)
{
	const struct record *waiting = g_steal_pointer(&((struct mailbox *)source)->record);

	if (!waiting)
		return -EAGAIN;
	*record = *waiting;
	return 1;
}

static void close_mailbox(struct record_source *source G_GNUC_UNUSED)
{
}

/* By the first event, the instruments have added their facts. */
static void introduce_host(struct live *self)
{
	if (!self->introduced && self->display->show_host && !self->filter->failed)
		self->display->show_host(self->display, decoder__host(self->decoder));
	self->introduced = true;
}

static void show(struct live *self, struct event *event)
{
	introduce_host(self);
	if (event->kind != EVENT_CALL)
		verdicts__judge(&self->verdicts, event);
	if ((!self->filter->failed || event__is_failure(event)) &&
	    filter__matches(self->filter, event))
		self->display->show(self->display, event);
}

static void decode(struct live *self, uint64_t read_until)
{
	struct event *event;

	self->read_until = MAX(self->read_until, read_until);
	decoder__hold_failures(self->decoder, MAX(self->read_until, PATIENCE) - PATIENCE);
	while (decoder__next(self->decoder, &event) > 0) {
		show(self, event);
		event__unref(event);
	}
}

static void take(struct viewer *viewer, const struct record *record)
{
	struct live *self = (struct live *)viewer;

	if (self->unseen)
		return;
	self->mailbox.record = record;
	/* Calls come in the order of their ends. */
	decode(self, record->type == RECORD_CALL ? record->time_ns + record->call.duration_ns : 0);
}

static void start(struct viewer *viewer, uint64_t when)
{
	((struct live *)viewer)->display->start = when;
}

static bool catch_up(struct viewer *viewer, uint64_t read_until)
{
	struct live *self = (struct live *)viewer;

	if (self->unseen)
		return false;
	decode(self, read_until);
	if (self->read_until)
		introduce_host(self);
	self->unseen = !self->display->flush(self->display);
	return !self->unseen;
}

static int close_live(struct viewer *viewer, bool interrupted)
{
	g_autofree struct live *self = (struct live *)viewer;

	/* A run that could not start has nothing to show, not even that nothing failed. */
	if (self->read_until)
		catch_up(viewer, UINT64_MAX);
	event__unref(self->verdicts.last_error);
	decoder__close(self->decoder);
	for (size_t i = 0; i < G_N_ELEMENTS(viewer->instruments); i++)
		g_free(viewer->instruments[i]);
	return self->display->close(self->display, interrupted);
}

struct viewer *live__new(struct display *display, const struct filter *filter,
			 struct live_options options)
{
	struct live *self = g_new(struct live, 1);

	*self = (struct live){
		.viewer = { start, take, catch_up, close_live },
		.mailbox.source = { "", next_record, close_mailbox },
		.display = display,
		.filter = filter,
	};
	self->verdicts.decoder = self->decoder = decoder__new(&self->mailbox.source);
	if (options.shows_blocked && !filter->failed)
		self->viewer.instruments[0] = blocked_calls__new(
			&self->viewer,
			filter->slower_ns ? MIN(filter->slower_ns, INT64_MAX) + BLOCKED_AFTER_SLOW :
					    BLOCKED_AFTER);
	if (options.may_drop && (filter->failed || filter__narrows(filter)))
		self->viewer.instruments[1] =
			sieve__new(&self->viewer, filter, options.driver_hooks);
	return &self->viewer;
}
