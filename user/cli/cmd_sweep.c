/* verbtrace sweep: fails each of a command's calls in turn, and reports what goes wrong. */
#include <errno.h>

#include "cli/commands.h"
#include "render/sweep.h"
#include "util/error.h"
#include "util/text.h"

static struct sweep_options settings = { .err = ENOMEM, .depth = 1 };
static bool json, verbose;
static size_t trials, findings;

static void report(const struct trial *trial)
{
	cli__say("[%zu/%zu] %s: %s", trial->number, trial->count, trial->rule,
		 outcome__name(trial->outcome));
	trials++;
	findings += trial->outcome < OUTCOME_FIRST_HARMLESS;
	if (json)
		trial__print_json(stdout, trial, &settings);
	else if (trial->outcome < OUTCOME_FIRST_HARMLESS)
		trial__print(stdout, trial, &settings);
	fflush(stdout);
}

static int parse_error(const char *text)
{
	return rule__parse_errno(text, &settings.err);
}

/* A plain number is seconds. */
static int parse_timeout(const char *text)
{
	g_autofree char *seconds = g_strconcat(text, "s", NULL);
	uint64_t *ns = &settings.workload.timeout_ns;

	if ((!text__parse_duration(text, ns) && !text__parse_duration(seconds, ns)) || !*ns)
		return fail(-EINVAL, "'%s' is no timeout, such as 30s", text);
	return 0;
}

static int parse_depth(const char *text)
{
	if (!text__parse_number(text, &settings.depth) || !settings.depth ||
	    settings.depth > INT_MAX)
		return fail(-EINVAL, "'%s' is no depth, such as 3", text);
	return 0;
}

static int parse_backend(const char *text)
{
	return backend__parse(text, &settings.backend);
}

static const struct cli_option options[] = {
	{ 0, "json", NULL, "print every trial as a line of JSON", .flag = &json },
	{ 0, "error", "ERRNO", "what the calls fail with, not ENOMEM", .parse = parse_error },
	{ 0, "timeout", "TIME", "when a run is a hang (5 times the first, at least 10s)",
	  .parse = parse_timeout },
	{ 0, "depth", "N", "fail the first N calls from each call site, not 1",
	  .parse = parse_depth },
	{ 0, "all-verbs", NULL, "also fail destructions and the libraries' own calls",
	  .flag = &settings.all_verbs },
	{ 0, "backend", "NAME", "who acts: auto (the default), module or lsm",
	  .parse = parse_backend },
	{ 'u', "user", "USER", "run CMD as USER, with that user's groups and limits",
	  .text = &settings.workload.user },
	{ 'v', "verbose", NULL, "show CMD's output in every trial, as --json does",
	  .flag = &verbose },
	{ 0 },
};

static int run(int argc, char **argv)
{
	settings.workload.argv = cli__parse(&sweep_command, argc, argv);
	settings.workload.stdout_to_stderr = json;
	settings.quiet_trials = !json && !verbose;
	if (!*settings.workload.argv)
		return cli__usage_error(&sweep_command, "no command to run");
	if (sweep__run(&settings, report))
		return cli__fail();
	cli__say("%zu fault point%s, %zu finding%s", trials, trials == 1 ? "" : "s", findings,
		 findings == 1 ? "" : "s");
	return findings ? 1 : 0;
}

const struct command sweep_command = {
	.name = "sweep",
	.summary = "Fail each call in turn; report crashes, hangs, leaks and kernel warnings",
	.usage = "[OPTION]... -- CMD [ARG]...",
	.options = options,
	.example = "sudo verbtrace sweep --timeout 30s -- ./app",
	.runs_command = true,
	.run = run,
};
