/* verbtrace inject: records a command while rules make chosen calls fail. */
#include <getopt.h>

#include "cli/commands.h"
#include "cli/recording.h"
#include "reproduction/inject/injector.h"
#include "util/error.h"

enum {
	KEY_BACKEND = RECORDING_KEY_END
};

static const struct cli_option options[] = {
	{ 'e', "rule", "RULE", "VERB:ACTION[:SELECTOR]...; may be given many times" },
	{ KEY_BACKEND, "backend", "NAME", "who acts: auto (the default), module or lsm" },
	RECORDING_OPTIONS,
	{ 0 },
};

static int inject(const char *const *rules, enum backend backend,
		  const struct recording_options *recording, char **command)
{
	struct workload workload = { .argv = command };
	struct instrument *instruments[2] = { 0 };
	struct injector *injector;
	int status;

	if (injector__new(&injector, rules, backend))
		return cli__fail();
	instruments[0] = injector__instrument(injector);
	status = recording__run(recording, &workload, instruments);
	injector__report(injector);
	injector__free(injector);
	return status;
}

static int run(int argc, char **argv)
{
	g_autoptr(GPtrArray) rules = g_ptr_array_new();
	struct recording_options recording = { 0 };
	enum backend backend = BACKEND_AUTO;
	int key;

	while ((key = cli__next_option(&inject_command, argc, argv)) != -1) {
		if (key == 'e')
			g_ptr_array_add(rules, optarg);
		else if (key != KEY_BACKEND)
			recording__take_option(&recording, &inject_command, key, optarg);
		else if (backend__parse(optarg, &backend))
			return cli__usage_error(&inject_command, "%s", error__text());
	}
	if (!rules->len || rules->len > INJECT_MAX_RULES)
		return cli__usage_error(&inject_command, "give 1 to %d rules with -e",
					INJECT_MAX_RULES);
	if (optind == argc)
		return cli__usage_error(&inject_command, "no command to run");
	g_ptr_array_add(rules, NULL);
	return inject((const char *const *)rules->pdata, backend, &recording, argv + optind);
}

const struct command inject_command = {
	.name = "inject",
	.summary = "Record a command while making chosen calls fail",
	.usage =
		"[OPTION]... -e RULE... -- CMD [ARG]...\n\n"
		"Actions:    error=ENOMEM  delay=50ms  set=FIELD=VALUE  event=ROUTE_ERROR  qp=error\n"
		"Selectors:  device=rxe0  if=FIELD==VALUE  when=2+  prob=0.1  seed=7",
	.options = options,
	.example = "sudo verbtrace inject -e modify_qp:error=ENETUNREACH:if=qp_state==RTR -- ./app",
	.runs_command = true,
	.run = run,
};
