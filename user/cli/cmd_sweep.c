/* verbtrace sweep: fails each of a command's calls in turn, and reports what goes wrong. */
#include <errno.h>
#include <getopt.h>

#include "cli/commands.h"
#include "render/sweep.h"
#include "util/error.h"
#include "util/text.h"

enum {
	KEY_JSON = CLI_LONG_ONLY,
	KEY_ERROR,
	KEY_TIMEOUT,
	KEY_DEPTH,
	KEY_ALL,
	KEY_BACKEND
};

static const struct cli_option options[] = {
	{ KEY_JSON, "json", NULL, "print every trial as a line of JSON" },
	{ KEY_ERROR, "error", "ERRNO", "what the calls fail with, not ENOMEM" },
	{ KEY_TIMEOUT, "timeout", "TIME",
	  "when a run is a hang (5 times the first, at least 10s)" },
	{ KEY_DEPTH, "depth", "N", "fail the first N calls from each call site, not 1" },
	{ KEY_ALL, "all-verbs", NULL, "also fail destructions and the libraries' own calls" },
	{ KEY_BACKEND, "backend", "NAME", "who acts: auto (the default), module or lsm" },
	{ 'u', "user", "USER", "run CMD as USER, with that user's groups and limits" },
	{ 'v', "verbose", NULL, "show CMD's output in every trial, as --json does" },
	{ 0 },
};

static int run_trials(struct sweep *sweep, const struct sweep_options *settings, bool json)
{
	size_t count = sweep__count(sweep), findings = 0;

	for (size_t i = 0; i < count; i++) {
		struct trial trial;

		if (sweep__try(sweep, i, &trial))
			return cli__fail();
		cli__say("[%zu/%zu] %s: %s", i + 1, count, trial.rule,
			 outcome__name(trial.outcome));
		findings += trial.outcome < OUTCOME_FIRST_HARMLESS;
		if (json)
			trial__print_json(stdout, &trial, settings);
		else if (trial.outcome < OUTCOME_FIRST_HARMLESS)
			trial__print(stdout, &trial, settings);
		fflush(stdout);
		g_free(trial.detail);
	}
	cli__say("%zu fault point%s, %zu finding%s", count, count == 1 ? "" : "s", findings,
		 findings == 1 ? "" : "s");
	return findings ? 1 : 0;
}

/* A plain number is seconds. */
static int parse_timeout(const char *text, uint64_t *ns)
{
	g_autofree char *seconds = g_strconcat(text, "s", NULL);

	if ((!text__parse_duration(text, ns) && !text__parse_duration(seconds, ns)) || !*ns)
		return fail(-EINVAL, "'%s' is no timeout, such as 30s", text);
	return 0;
}

static int parse_depth(const char *text, unsigned *depth)
{
	uint64_t number;

	if (!text__parse_number(text, &number) || !number || number > INT_MAX)
		return fail(-EINVAL, "'%s' is no depth, such as 3", text);
	*depth = number;
	return 0;
}

static int take_option(struct sweep_options *settings, int key, const char *value)
{
	switch (key) {
	case KEY_JSON:
		settings->workload.stdout_to_stderr = true;
		settings->quiet_trials = false;
		return 0;
	case KEY_ERROR:
		return rule__parse_errno(value, &settings->err);
	case KEY_TIMEOUT:
		return parse_timeout(value, &settings->workload.timeout_ns);
	case KEY_DEPTH:
		return parse_depth(value, &settings->depth);
	case KEY_ALL:
		settings->all_verbs = true;
		return 0;
	case KEY_BACKEND:
		return backend__parse(value, &settings->backend);
	case 'u':
		settings->workload.user = value;
		return 0;
	default:
		settings->quiet_trials = false;
		return 0;
	}
}

static int run(int argc, char **argv)
{
	struct sweep_options settings = { .quiet_trials = true, .err = ENOMEM, .depth = 1 };
	struct sweep *sweep;
	bool json = false;
	int key, status;

	while ((key = cli__next_option(&sweep_command, argc, argv)) != -1) {
		json |= key == KEY_JSON;
		if (take_option(&settings, key, optarg))
			return cli__usage_error(&sweep_command, "%s", error__text());
	}
	if (optind == argc)
		return cli__usage_error(&sweep_command, "no command to run");
	settings.workload.argv = argv + optind;
	if (sweep__open(&sweep, &settings))
		return cli__fail();
	status = run_trials(sweep, &settings, json);
	sweep__close(sweep);
	return status;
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
