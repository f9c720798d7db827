/* verbtrace inject: records a command while rules make chosen calls fail. */

#include "cli/commands.h"
#include "cli/recording.h"
#include "reproduction/inject/injector.h"

static const char *rules[INJECT_MAX_RULES + 1];
static size_t rule_count;
static enum backend backend;

static int add_rule(const char *text)
{
	rules[MIN(rule_count, INJECT_MAX_RULES)] = text;
	rule_count++;
	return 0;
}

static int parse_backend(const char *text)
{
	return backend__parse(text, &backend);
}

static const struct cli_option options[] = {
	{ 'e', "rule", "RULE", "VERB:ACTION[:SELECTOR]...; may be given many times",
	  .parse = add_rule },
	{ 0, "backend", "NAME", "who acts: auto (the default), module or lsm",
	  .parse = parse_backend },
	MAY_CRASH_OPTION,
	{ 0 },
};

static int run(int argc, char **argv)
{
	injector_autoptr *injector = NULL;
	int status;

	asked_recording.workload.argv = cli__parse(&inject_command, argc, argv);
	if (!rule_count || rule_count > INJECT_MAX_RULES)
		return cli__usage_error(&inject_command, "give 1 to %d rules with -e",
					INJECT_MAX_RULES);
	if (!*asked_recording.workload.argv)
		return cli__usage_error(&inject_command, "no command to run");
	if (injector__new(&injector, rules, backend))
		return cli__fail();
	asked_recording.faults = injector__instrument(injector);
	asked_recording.kernel_users_if_possible = injector__names_consumer(injector);
	status = recording__run(&asked_recording);
	injector__report(injector);
	return status;
}

const struct command inject_command = {
	.name = "inject",
	.summary = "Record a command while making chosen calls fail",
	.usage =
		"[OPTION]... -e RULE... -- CMD [ARG]...\n\n"
		"Actions:    error=ENOMEM  delay=50ms  set=FIELD=VALUE  event=ROUTE_ERROR  qp=error\n"
		"            alloc=3  firmware=2\n"
		"Selectors:  device=rxe0  consumer=nvme_rdma  if=FIELD==VALUE  when=2+  prob=0.1  seed=7",
	.options = options,
	.shared_options = recording_options,
	.example = "sudo verbtrace inject -e modify_qp:error=ENETUNREACH:if=qp_state==RTR -- ./app",
	.runs_command = true,
	.run = run,
};
