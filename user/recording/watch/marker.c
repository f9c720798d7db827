/* The user-space half of bpf/output.bpf.c. Of the text, only the names of sections are stored. */
#include "recording/watch/marker.h"

#include <errno.h>
#include <sys/syscall.h>

#include "output_records.h"
#include "recording/capture/probe_set.h"
#include "recording/watch/sections.h"
#include "util/clock.h"
#include "util/error.h"
#include "util/json.h"

#include "output.skel.h"

struct marker {
	struct instrument instrument;
	struct capture *capture;
	struct sections *sections;
	struct output_bpf *bpf;
	struct probe_set *probes;
	uint32_t gaps[OUTPUT_STREAMS]; /* that have been reported */
};

static void store_mark(void *context, const char *name, uint64_t time)
{
	const struct marker *self = context;

	capture__add_event(self->capture, time,
			   json_pack("{ss so so}", "kind", "mark", "mark", json__string(name),
				     "text", json__string(name)));
}

static int arm(struct instrument *instrument, struct capture *capture)
{
	struct marker *self = (struct marker *)instrument;
	int err;

	self->capture = capture;
	self->bpf = output_bpf__open();
	if (!self->bpf)
		return fail_errno(-errno, "cannot open the BPF programs for --mark");
	self->bpf->rodata->write_number = SYS_write;
	self->bpf->rodata->writev_number = SYS_writev;
	err = capture__share_maps(capture, self->bpf->obj);
	if (!err && output_bpf__load(self->bpf))
		err = fail_errno(-errno, "cannot load the BPF programs for --mark");
	if (err)
		return err;
	self->probes = probe_set__new();
	return probe_set__attach(self->probes, self->bpf->progs.on_exec, NULL) ?:
		       probe_set__attach(self->probes, self->bpf->progs.on_system_call, NULL);
}

static void note_gaps(struct marker *self, unsigned stream, uint32_t gaps, uint64_t time)
{
	if ((int32_t)(gaps - self->gaps[stream]) <= 0)
		return;
	self->gaps[stream] = gaps;
	sections__skip(self->sections, stream);
	capture__add_event(
		self->capture, time,
		json_pack(
			"{ss si ss ss}", "kind", "lost", "count", 0, "reason", "output", "text",
			"some of the command's output could not be read in time, so a mark may be missing"));
}

static void on_record(struct instrument *instrument, const void *data, size_t size)
{
	struct marker *self = (struct marker *)instrument;
	const struct ring_output *record = data;

	if (record->header.type != RING_OUTPUT)
		return;
	note_gaps(self, record->stream, record->gaps, record->header.time);
	sections__feed(self->sections, record->stream, record->text,
		       size - offsetof(struct ring_output, text), record->header.time);
}

static void on_call(struct instrument *instrument, struct record *call G_GNUC_UNUSED,
		    uint32_t kernel_tid G_GNUC_UNUSED)
{
	sections__settle(((struct marker *)instrument)->sections);
}

static void on_event(struct instrument *instrument, const json_t *event)
{
	if (!json__is_text(event, "kind", "mark"))
		sections__settle(((struct marker *)instrument)->sections);
}

static void disarm(struct instrument *instrument)
{
	struct marker *self = (struct marker *)instrument;

	sections__settle(self->sections);
	for (unsigned stream = 0; stream < OUTPUT_STREAMS; stream++)
		note_gaps(self, stream, self->bpf->bss->gaps[stream], clock__now());
	probe_set__remove(g_steal_pointer(&self->probes));
	output_bpf__destroy(g_steal_pointer(&self->bpf));
}

int marker__new(struct instrument **result, const char *pattern)
{
	struct marker *self = g_new0(struct marker, 1);
	int err = sections__new(&self->sections, pattern, store_mark, self);

	if (err) {
		g_free(self);
		return fail_context(err, "--mark");
	}
	self->instrument = (struct instrument){ .arm = arm,
						.on_record = on_record,
						.on_call = on_call,
						.on_event = on_event,
						.disarm = disarm };
	*result = &self->instrument;
	return 0;
}
