/* verbtrace sweep: fails each of a command's calls in turn, and reports what goes wrong. */
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "cli/commands.h"
#include "render/sweep.h"
#include "reproduction/sweep/inside.h"
#include "util/error.h"
#include "util/output.h"
#include "util/text.h"

#define DEFAULT_JOURNAL "verbtrace.sweep"

static struct sweep_options settings = { .err = ENOMEM, .depth = 1, .first_trial = 1 };
static bool json, verbose, has_error;
static size_t trials, findings;

static const char *journal_path;
static int journal = -1;
static off_t finished_bytes;

/* A pipe cannot be cut, and keeps the line. */
static void drop_unfinished(void)
{
	if (journal >= 0 && !ftruncate(journal, finished_bytes))
		lseek(journal, finished_bytes, SEEK_SET);
}

/* A trial is on disk before it runs, and its outcome then takes the place of that line. */
static int keep(const struct trial *trial, const char *line)
{
	size_t size = strlen(line);
	int err;

	if (journal < 0)
		journal = output__create_private(journal_path);
	if (journal < 0)
		return journal;
	drop_unfinished();
	err = output__write(journal, line, size);
	if (trial->outcome == OUTCOME_UNFINISHED || trial->findings)
		fsync(journal);
	if (trial->outcome != OUTCOME_UNFINISHED)
		finished_bytes += (off_t)size;
	return err ? fail_errno(err, "cannot write %s", journal_path) : 0;
}

static int report(const struct trial *trial)
{
	g_autofree char *line = trial__json_line(trial, &settings);
	int err = settings.inside ? keep(trial, line) : 0;

	if (trial->outcome == OUTCOME_UNFINISHED) {
		g_autofree char *step = trial->site ? site__describe(trial->site) : NULL;

		if (step && !err)
			cli__say("[%zu/%zu] %s: %s", trial->number, trial->count, trial->rule,
				 step);
		return err;
	}
	if (!settings.inside)
		cli__say("[%zu/%zu] %s: %s", trial->number, trial->count, trial->rule,
			 outcome__name(trial->outcome));
	trials += trial->number != 0;
	findings += trial->findings != 0;
	if (json)
		fputs(line, stdout);
	else if (trial->findings)
		trial__print(stdout, trial, &settings);
	fflush(stdout);
	return err;
}

static int parse_error(const char *text)
{
	has_error = true;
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

static int parse_from(const char *text)
{
	if (!text__parse_number(text, &settings.first_trial) || !settings.first_trial)
		return fail(-EINVAL, "'%s' is no trial's number, such as 12", text);
	return 0;
}

static int parse_backend(const char *text)
{
	return backend__parse(text, &settings.backend);
}

static const struct cli_option options[] = {
	{ 0, "json", NULL, "print every trial as a line of JSON", .flag = &json },
	{ 0, "inside", NULL, "fail the kernel's allocations and firmware commands in each call",
	  .flag = &settings.inside },
	MAY_CRASH_OPTION,
	{ 'o', "output", "FILE", "where --inside keeps its trials (" DEFAULT_JOURNAL ")",
	  .text = &journal_path },
	{ 0, "in", "NAME", "keep --inside to this kernel module or function and what it calls",
	  .text = &settings.within },
	{ 0, "from", "N", "start --inside at trial N", .parse = parse_from },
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
	if (settings.inside && (has_error || settings.backend == BACKEND_LSM))
		return cli__usage_error(&sweep_command,
					"--inside takes neither --error nor --backend=lsm");
	if (!settings.inside && (journal_path || settings.within || settings.first_trial > 1))
		return cli__usage_error(&sweep_command, "--output, --in and --from need --inside");
	journal_path = journal_path ?: DEFAULT_JOURNAL;
	if ((settings.inside ? sweep__run_inside : sweep__run)(&settings, report))
		return cli__fail();
	drop_unfinished();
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
