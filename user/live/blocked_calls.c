/* Looks for calls that have not returned, and shows each to the viewer once. */
#include <bpf/bpf.h>
#include <errno.h>
#include <unistd.h>

#include "live/instruments.h"
#include "live_records.h"
#include "recording/capture/parts.h"
#include "recording/watch/pace.h"
#include "util/error.h"
#include "util/json.h"

#include "blocked.skel.h"

struct blocked_calls {
	struct instrument instrument;
	struct viewer *viewer;
	uint64_t patience_ns;
	struct capture *capture;
	struct blocked_bpf *bpf;
	struct pace pace;
};

static void disarm(struct instrument *instrument)
{
	g_clear_pointer(&((struct blocked_calls *)instrument)->bpf, blocked_bpf__destroy);
}

static int load(struct blocked_calls *self)
{
	int err;

	self->bpf = blocked_bpf__open();
	if (!self->bpf)
		return fail_errno(-errno, "cannot open the BPF program");
	err = capture__share_maps(self->capture, self->bpf->obj);
	if (!err && (err = blocked_bpf__load(self->bpf) ?: blocked_bpf__attach(self->bpf)))
		return fail_errno(err, "cannot load the BPF program");
	return err;
}

static int arm(struct instrument *instrument, struct capture *capture)
{
	struct blocked_calls *self = (struct blocked_calls *)instrument;

	self->capture = capture;
	if (load(self)) {
		notice("a call that blocks is not shown until it returns: %s", error__text());
		disarm(instrument);
	}
	return 0;
}

static void on_idle(struct instrument *instrument)
{
	struct blocked_calls *self = (struct blocked_calls *)instrument;
	uint64_t now = clock__now();
	char nothing;
	int tasks;

	if (!self->bpf || now < self->pace.next_look || now < self->patience_ns)
		return;
	tasks = bpf_iter_create(bpf_link__fd(self->bpf->links.send_blocked));
	if (tasks < 0)
		return;
	self->bpf->bss->began_after = self->bpf->bss->began_by;
	self->bpf->bss->began_by = now - self->patience_ns;
	/* The program prints nothing, so one read runs it on up to a million tasks. */
	while (read(tasks, &nothing, 1) < 0 && errno == EAGAIN)
		continue;
	close(tasks);
	pace__note_look(&self->pace, now, clock__now() - now);
}

static void on_record(struct instrument *instrument, const void *data, size_t size)
{
	struct blocked_calls *self = (struct blocked_calls *)instrument;
	const struct ring_blocked *blocked = data;
	struct record record = { .type = RECORD_UNFINISHED };
	struct raw_part parts[RAW_MAX_PARTS];
	g_autofree char *comm = NULL;
	enum form form;

	if (size < sizeof(*blocked) || blocked->header.type != RING_BLOCKED)
		return;
	comm = g_strndup(blocked->comm, sizeof(blocked->comm));
	parts__unpack(
		&blocked->call,
		MIN(blocked->call.header.size, sizeof(blocked->call) + sizeof(blocked->parts)),
		&record.call, parts, &form);
	record.time_ns = capture__time(self->capture, blocked->call.header.time);
	record.call.err = 0;
	record.call.pid = blocked->pid;
	record.call.tid = blocked->tid;
	record.json = json_pack("{ss so}", "kind", "unfinished_call", "comm", json__string(comm));
	self->viewer->take(self->viewer, &record);
	json_decref(record.json);
}

struct instrument *blocked_calls__new(struct viewer *viewer, uint64_t patience_ns)
{
	struct blocked_calls self = {
		{ .arm = arm, .on_record = on_record, .on_idle = on_idle, .disarm = disarm },
		viewer,
		patience_ns,
	};

	return g_memdup2(&self, sizeof(self));
}
