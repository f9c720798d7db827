/* verbtrace report: prints recordings. */
#include <getopt.h>

#include "cli/commands.h"
#include "render/markdown.h"
#include "render/report.h"

enum {
	OPTION_JSON = CLI_LONG_ONLY,
	OPTION_MARKDOWN,
	OPTION_PERFETTO,
	OPTION_FAILED,
	OPTION_SUMMARY,
	OPTION_MASK,
};

static const struct cli_option options[] = {
	{ OPTION_FAILED, "failed", NULL, "only real failures, error events, findings and losses" },
	{ OPTION_SUMMARY, "summary", NULL, "only the counts and latencies of each verb" },
	{ OPTION_JSON, "json", NULL, "JSON Lines" },
	{ OPTION_MARKDOWN, "markdown", NULL, "a bug report ready to paste" },
	{ OPTION_MASK, "mask", NULL, "with --markdown: hide addresses and host names" },
	{ OPTION_PERFETTO, "perfetto", NULL, "a timeline that Perfetto opens" },
	{ 0 },
};

struct request {
	int format; /* one of the first three options, or 0 for text */
	enum report_scope scope;
	bool masked;
};

static int parse(struct request *request, int argc, char **argv)
{
	for (int key; (key = cli__next_option(&report_command, argc, argv)) != -1;) {
		enum report_scope scope = key == OPTION_FAILED ? REPORT_FAILURES : REPORT_VERBS;

		if (key == OPTION_MASK) {
			request->masked = true;
		} else if (key == OPTION_FAILED || key == OPTION_SUMMARY) {
			if (request->scope != REPORT_ALL && request->scope != scope)
				return cli__usage_error(&report_command,
							"give either --failed or --summary");
			request->scope = scope;
		} else if (request->format && request->format != key) {
			return cli__usage_error(
				&report_command,
				"give only one of --json, --markdown and --perfetto");
		} else {
			request->format = key;
		}
	}
	if (request->masked && request->format != OPTION_MARKDOWN)
		return cli__usage_error(&report_command, "--mask works only with --markdown");
	if (request->scope == REPORT_VERBS && request->format && request->format != OPTION_JSON)
		return cli__usage_error(&report_command, "--summary is printed as text or as JSON");
	return 0;
}

static int print(const struct request *request, const struct summary *summary)
{
	switch (request->format) {
	case OPTION_JSON:
		return report__print_json(stdout, summary, request->scope);
	case OPTION_MARKDOWN:
		markdown__print(stdout, summary, request->masked);
		return 0;
	case OPTION_PERFETTO:
		return report__print_perfetto(stdout, summary, request->scope);
	default:
		return report__print_text(stdout, summary, request->scope);
	}
}

static int run(int argc, char **argv)
{
	summary_autoptr *summary = NULL;
	struct request request = { 0 };
	int status = parse(&request, argc, argv);

	if (status)
		return status;
	if (summary__read(&summary, cli__recordings(argv)) || print(&request, summary))
		return cli__fail();
	return 0;
}

const struct command report_command = {
	.name = "report",
	.summary = "Print recordings; several files are merged",
	.usage = "[--failed | --summary] [--json | --markdown [--mask] | --perfetto] [FILE...]",
	.options = options,
	.example = "verbtrace report --failed job.*.data",
	.run = run,
};
