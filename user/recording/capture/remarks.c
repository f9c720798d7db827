/*
 * Keeps what the kernel and the firmware have said lately. Times and threads come from BPF, since
 * the log itself names no thread and has a clock of its own.
 */
#include "recording/capture/remarks.h"

#include <string.h>

#include "recording/capture/instrument.h"
#include "util/clock.h"
#include "util/json.h"
#include "util/kernel_log.h"

#define MOST_REMARKS 512
/* How long before a failure that is no call a line of the RDMA modules may tell of it. */
#define LEAD_TIME NS_PER_S

struct remark {
	struct ring_header header;
	struct ring_firmware refusal; /* if @text is NULL */
	char *text;
	bool of_program;
	bool of_rdma;
	bool is_warning;
	bool of_call; /* a recorded call of its thread was going on */
};

struct remarks {
	GQueue list; /* of struct remark, the oldest first */
	uint64_t latest;
	uint64_t section_start;
	struct ring_header dump; /* the latest line of a stack dump */
};

static void free_remark(void *data)
{
	g_free(((struct remark *)data)->text);
	g_free(data);
}

struct remarks *remarks__new(void)
{
	return g_new0(struct remarks, 1);
}

void remarks__free(struct remarks *remarks)
{
	g_queue_clear_full(&remarks->list, free_remark);
	g_free(remarks);
}

static void keep(struct remarks *remarks, struct remark remark)
{
	remarks->latest = MAX(remarks->latest, remark.header.time);
	g_queue_push_tail(&remarks->list, g_memdup2(&remark, sizeof(remark)));
	if (remarks->list.length > MOST_REMARKS)
		free_remark(g_queue_pop_head(&remarks->list));
}

/* Of a stack dump, with its registers and its list of modules, only the headline is kept. */
static bool is_dump(struct remarks *remarks, const struct ring_header *header,
		    const struct kernel_line *line)
{
	bool inside = remarks->dump.type && remarks->dump.tid == header->tid &&
		      header->time < remarks->dump.time + NS_PER_S;

	if (strstr(line->text, "---[ end trace"))
		remarks->dump.type = 0;
	else if (inside || line->kind == KERNEL_LINE_TROUBLE ||
		 strstr(line->text, "[ cut here ]") || g_str_has_prefix(line->text, "CPU: "))
		remarks->dump = *header;
	else
		return false;
	return line->kind != KERNEL_LINE_TROUBLE;
}

/* Before Linux 5.19 a line comes as the console shows it, after "[   19.514466][  T167] ". */
static const char *without_stamps(const char *text)
{
	const char *rest = text;

	while (*rest == '[' && rest[1 + strspn(rest + 1, " .TC0123456789")] == ']')
		rest = strchr(rest, ']') + 1;
	return rest > text && *rest == ' ' ? rest + 1 : text;
}

void remarks__add(struct remarks *remarks, const struct ring_header *record)
{
	const struct ring_log_line *logged = (const void *)record;
	g_autofree char *text = NULL, *entry = NULL;
	struct kernel_line line;

	if (record->type == RING_FIRMWARE) {
		keep(remarks, (struct remark){ *record, *(const struct ring_firmware *)record });
		return;
	}
	text = g_strndup(logged->text, sizeof(logged->text));
	entry = g_strconcat("0,0,0,-;", without_stamps(text), NULL);
	if (kernel_line__parse(&line, entry) && *line.text && !is_dump(remarks, record, &line))
		keep(remarks, (struct remark){ *record, .text = g_strdup(line.text),
					       .of_program = logged->of_program,
					       .of_rdma = line.kind == KERNEL_LINE_RDMA,
					       .is_warning = line.kind == KERNEL_LINE_TROUBLE });
}

static void add_line(json_t *notes, const struct remark *remark)
{
	if (!json_object_get(notes, "kernel_log"))
		json__put(notes, "kernel_log", json_array());
	if (json_array_size(json_object_get(notes, "kernel_log")) < (size_t)REMARKS_PER_FAILURE
									    << remark->is_warning)
		json_array_append_new(json_object_get(notes, "kernel_log"),
				      json__string(remark->text));
}

/* The first refusal is the one that counts: later ones come from undoing the call's work. */
static void add_refusal(json_t *notes, const struct ring_firmware *refusal)
{
	if (!json_object_get(notes, "firmware"))
		json__put(notes, "firmware",
			  json_pack("{si si sI}", "opcode", refusal->opcode, "status",
				    refusal->status, "syndrome", (json_int_t)refusal->syndrome));
}

void remarks__note_call(struct remarks *remarks, struct record *call,
			const struct ring_header *header)
{
	if (remarks->latest < header->time)
		return;
	for (const GList *at = remarks->list.head; at; at = at->next) {
		struct remark *remark = at->data;
		bool own = remark->header.tid == header->tid;

		if (remark->header.time - header->time > call->call.duration_ns)
			continue;
		remark->of_call |= own;
		if (own && !remark->text)
			add_refusal(call__notes(call), &remark->refusal);
		/* A consumer's handler says what it makes of an event, which is no failed call. */
		else if (own && (remark->is_warning || call->call.route == ROUTE_KERNEL))
			add_line(call__notes(call), remark);
		/* A worker or an interrupt may do the part of a call that fails. */
		else if (call->call.err && (own || (remark->of_rdma && !remark->of_program)))
			add_line(call__notes(call), remark);
	}
}

void remarks__note_event(const struct remarks *remarks, json_t *event, uint64_t when)
{
	uint64_t lead = MIN(LEAD_TIME, when - remarks->section_start);

	for (const GList *at = remarks->list.head; at; at = at->next) {
		const struct remark *remark = at->data;

		if (remark->of_rdma && !remark->of_call && when - remark->header.time <= lead)
			add_line(event, remark);
	}
}

void remarks__start_section(struct remarks *remarks, uint64_t when)
{
	remarks->section_start = when;
}
