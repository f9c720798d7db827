/* verbtrace report: prints recordings. */

#include "cli/commands.h"
#include "render/markdown.h"
#include "render/report.h"

static bool failed, summarized, json, markdown, masked, perfetto;

static const struct cli_option options[] = {
	{ 0, "failed", NULL, "only real failures, error events, findings and losses",
	  .flag = &failed },
	{ 0, "summary", NULL, "only the counts and latencies of each verb", .flag = &summarized },
	{ 0, "json", NULL, "JSON Lines", .flag = &json },
	{ 0, "markdown", NULL, "a bug report ready to paste", .flag = &markdown },
	{ 0, "mask", NULL, "with --markdown: hide addresses and host names", .flag = &masked },
	{ 0, "perfetto", NULL, "a timeline that Perfetto opens", .flag = &perfetto },
	{ 0 },
};

static int print(const struct summary *summary)
{
	enum report_scope scope = failed ? REPORT_FAILURES : summarized ? REPORT_VERBS : REPORT_ALL;

	if (json)
		return report__print_json(stdout, summary, scope);
	if (perfetto)
		return report__print_perfetto(stdout, summary, scope);
	if (!markdown)
		return report__print_text(stdout, summary, scope);
	markdown__print(stdout, summary, masked);
	return 0;
}

static int run(int argc, char **argv)
{
	char **files = cli__parse(&report_command, argc, argv);
	summary_autoptr *summary = NULL;

	if (failed && summarized)
		return cli__usage_error(&report_command, "give either --failed or --summary");
	if (json + markdown + perfetto > 1)
		return cli__usage_error(&report_command,
					"give only one of --json, --markdown and --perfetto");
	if (masked && !markdown)
		return cli__usage_error(&report_command, "--mask works only with --markdown");
	if (summarized && (markdown || perfetto))
		return cli__usage_error(&report_command, "--summary is printed as text or as JSON");
	return summary__read(&summary, cli__recordings(files)) || print(summary) ? cli__fail() : 0;
}

const struct command report_command = {
	.name = "report",
	.summary = "Print recordings; several files are merged",
	.usage = "[--failed | --summary] [--json | --markdown [--mask] | --perfetto] [FILE...]",
	.options = options,
	.example = "verbtrace report --failed job.*.data",
	.run = run,
};
