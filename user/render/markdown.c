/* Writes a bug report in Markdown. All recorded text stands inside code fences. */
#include "render/markdown.h"

#include <inttypes.h>
#include <string.h>

#include "recording/decode/finding.h"
#include "recording/decode/remarks.h"
#include "render/failure.h"
#include "render/mask.h"
#include "render/overview.h"
#include "reproduction/extract/extract.h"
#include "util/error.h"
#include "util/json.h"

#define MOST_GROUPS 10
#define MOST_HOSTS 4
#define MOST_ROWS 24

/* Takes the writer's text. The fence is longer than any run of backticks in it. */
static void add_fenced(GString *out, struct text_writer *writer)
{
	g_autofree char *fence = NULL;
	size_t length = 3;

	for (const char *run = writer->text->str; (run = strchr(run, '`')); run += strspn(run, "`"))
		length = MAX(length, strspn(run, "`") + 1);
	fence = g_strnfill(length, '`');
	g_string_append_printf(out, "%stext\n%s%s\n", fence, writer->text->str, fence);
	g_string_truncate(writer->text, 0);
}

/* A row of the members of @object, without the list @nested in it. */
static void add_facts(struct text_writer *writer, const char *label, json_t *object,
		      const char *nested)
{
	json_auto_t *own = json_copy(object);

	if (nested)
		json_object_del(own, nested);
	text_writer__members_row(writer, label, own);
}

static void add_table(struct text_writer *writer, const char *label, const json_t *rows)
{
	for (size_t i = 0; i < MIN(json_array_size(rows), MOST_ROWS); i++)
		add_facts(writer, label, json_array_get(rows, i), NULL);
	if (json_array_size(rows) > MOST_ROWS) {
		text_writer__start_row(writer, label);
		text_writer__line(writer, TONE_PLAIN, " and %zu more",
				  json_array_size(rows) - MOST_ROWS);
	}
}

static void add_host(struct text_writer *writer, const struct host *host)
{
	text_writer__line(writer, TONE_PLAIN, "%s, recorded by verbtrace %s", host->name,
			  json__text(host->facts, "verbtrace", "?"));
	add_facts(writer, "kernel", json__at(host->facts, "kernel"), "boot_id");
	add_facts(writer, "library", json__at(host->facts, "libraries"), NULL);
	for_each_json(device, json__at(host->facts, "devices")) {
		add_facts(writer, "device", device, "ports");
		for_each_json(port, json__at(device, "ports")) {
			add_facts(writer, "port", port, "gids");
			add_table(writer, "gid", json__at(port, "gids"));
		}
	}
	add_table(writer, "netdev", json__at(host->facts, "netdevs"));
	add_table(writer, "route", json__at(host->facts, "routes"));
	add_table(writer, "neigh", json__at(host->facts, "neighbours"));
}

static void add_hosts(GString *out, struct text_writer *writer, const struct summary *summary,
		      const struct event *lead)
{
	unsigned shown = 0;

	g_string_append(out, "\n## Host\n\n");
	if (lead) {
		add_host(writer, lead->host);
		add_facts(writer, "process", lead->process->json, NULL);
	}
	for_each_pointer(const struct host, host, summary->hosts)
		if ((!lead || host->name != lead->host->name) && shown++ < MOST_HOSTS)
			add_host(writer, host);
	add_fenced(out, writer);
}

static void add_scenario(GString *out, struct text_writer *writer, const struct event *lead)
{
	scenario_autofree struct scenario *scenario = NULL;
	int err = scenario__extract(&scenario, lead->host->path,
				    &(struct extract_options){ .seq = lead->seq });

	/* Most findings are about no call. */
	if (err && lead->kind == EVENT_FINDING && !lead->shortfalls)
		return;
	g_string_append(out, "\n## To reproduce\n\n");
	if (err) {
		g_string_append(out, "No scenario could be made:\n\n");
		text_writer__line(writer, TONE_PLAIN, "%s", error__text());
	} else {
		g_string_append(
			out,
			"Save this as `failure.scn`, and run `verbtrace replay failure.scn` or `rdmatest failure.scn`.\n\n");
		scenario__print(writer->text, scenario);
	}
	add_fenced(out, writer);
}

/* Only names from our own tables stand outside a fence. */
static void add_heading(GString *out, const struct event *lead)
{
	if (lead && lead->verb && lead->call.err)
		g_string_append_printf(out, "# RDMA: %s fails with %s\n", lead->verb->name,
				       errno__name(lead->call.err));
	else
		g_string_append_printf(out, "# RDMA %s\n", lead ? "failure" : "recording");
}

static char *mask_hosts(const char *text, const GPtrArray *hosts)
{
	g_autofree const char **names = g_new0(const char *, hosts->len + 1);

	for (guint i = 0; i < hosts->len; i++)
		names[i] = ((const struct host *)hosts->pdata[i])->name;
	return mask__apply(text, names);
}

void markdown__print(FILE *out, const struct summary *summary, const struct failure_group *chosen,
		     bool masked)
{
	const struct event *lead = chosen ? chosen->first : summary__lead(summary);
	g_autoptr(GString) text = g_string_new(NULL);
	g_autofree char *result = NULL;
	text_writer_auto writer = text_writer__for(NULL);

	add_heading(text, lead);
	g_string_append(text, "\n## What happened\n\n");
	overview__add_counts(&writer, summary);
	text_writer__end_line(&writer);
	if (chosen) {
		text_writer__end_line(&writer);
		failure__add(&writer, chosen, summary->hosts->len > 1);
	} else {
		overview__add_failures(&writer, summary, MOST_GROUPS);
	}
	add_fenced(text, &writer);
	if (lead && lead->kind == EVENT_CALL && !event__diagnosis(lead)->check &&
	    !event__is_injected(lead) && !event__refused_by_firmware(lead))
		g_string_append_printf(
			text,
			"\nThe exact check is not in this recording: `verbtrace explain --call %" PRIu64
			" -o OUT` adds it.\n",
			lead->seq);
	/* No scenario waits as the program did. */
	if (lead && g_strcmp0(finding__type(lead), "hang"))
		add_scenario(text, &writer, lead);
	add_hosts(text, &writer, summary, lead);
	result = masked ? mask_hosts(text->str, summary->hosts) : g_strdup(text->str);
	fputs(result, out);
}
