/* verbtrace report: prints recordings. */

#include "cli/commands.h"
#include "cli/filtering.h"
#include "diagnosis/summary/selection.h"
#include "render/leaks.h"
#include "render/markdown.h"
#include "render/report.h"
#include "util/progress.h"

static bool summarized, json, markdown, masked, perfetto, leaked;
static uint64_t seq;

static const struct cli_option options[] = {
	{ 0, "summary", NULL, "only the counts and latencies of each verb", .flag = &summarized },
	{ 0, "leaks", NULL, "only the objects that were never destroyed, by call site",
	  .flag = &leaked },
	{ 0, "json", NULL, "JSON Lines", .flag = &json },
	{ 0, "markdown", NULL, "a bug report ready to paste", .flag = &markdown },
	{ 0, "call", "SEQ", "with --markdown: on this failure, not the first", .seq = &seq },
	{ 0, "mask", NULL, "with --markdown: hide addresses and host names", .flag = &masked },
	{ 0, "perfetto", NULL, "a timeline that Perfetto opens", .flag = &perfetto },
	{ 0 },
};

static int print(const struct summary *summary)
{
	enum report_scope scope = asked_filter.failed ? REPORT_FAILURES :
				  summarized	      ? REPORT_VERBS :
							REPORT_ALL;
	progress_auto *pause = markdown ? NULL : progress__pause_for(stdout);

	if (json)
		return report__print_json(stdout, summary, scope);
	if (perfetto)
		return report__print_perfetto(stdout, summary, scope);
	if (!markdown)
		return report__print_text(stdout, summary, scope);
	markdown__print(stdout, summary, NULL, masked);
	return 0;
}

static int report_call(const char *const *paths)
{
	summary_autoptr *summary = NULL;
	g_autoptr(GPtrArray) chosen = NULL;

	if (summary__read_to_explain(&summary, paths, seq, NULL) ||
	    selection__choose(&chosen, summary, seq, false))
		return cli__fail();
	markdown__print(stdout, summary, chosen->pdata[0], masked);
	return 0;
}

static int report_leaks(const char *const *paths)
{
	leaks_auto leaks = { 0 };

	if (leaks__read(&leaks, paths, &asked_filter))
		return cli__fail();
	(json ? leaks__print_json : leaks__print)(stdout, &leaks);
	return 0;
}

static void check_devices(const struct summary *summary)
{
	g_autoptr(GHashTable) names = g_hash_table_new(g_str_hash, g_str_equal);
	g_autofree char **known = NULL;

	for_each_pointer(const struct host, host, summary->hosts)
		for_each_item(device, host->network->devices)
			if (device->name)
				g_hash_table_add(names, (char *)device->name);
	known = (char **)g_hash_table_get_keys_as_array(names, NULL);
	filtering__check_devices(known, "in the recording");
}

static int run(int argc, char **argv)
{
	char **files = cli__parse(&report_command, argc, argv);
	summary_autoptr *summary = NULL;

	if (asked_filter.failed + summarized + leaked > 1)
		return cli__usage_error(&report_command,
					"give either --failed or --summary or --leaks");
	if (json + markdown + perfetto > 1)
		return cli__usage_error(&report_command,
					"give only one of --json, --markdown and --perfetto");
	if ((masked || seq) && !markdown)
		return cli__usage_error(&report_command, "%s works only with --markdown",
					seq ? "--call" : "--mask");
	if ((summarized || leaked) && (markdown || perfetto))
		return cli__usage_error(&report_command, "%s is printed as text or as JSON",
					leaked ? "--leaks" : "--summary");
	if (seq && filter__narrows(&asked_filter))
		return cli__usage_error(&report_command, "give either --call or a filter");
	if (seq || leaked)
		return (seq ? report_call : report_leaks)(cli__recordings(files));
	if (summary__read_filtered(&summary, cli__recordings(files), &asked_filter))
		return cli__fail();
	check_devices(summary);
	return print(summary) ? cli__fail() : 0;
}

const struct command report_command = {
	.name = "report",
	.summary = "Print recordings; several files are merged",
	.usage = "[FILTER]... [--summary | --leaks] [--json | --markdown | --perfetto] [FILE...]",
	.options = options,
	.filter_options = filter_options,
	.example = "verbtrace report --failed job.*.data",
	.run = run,
};
