/* `verbtrace doctor`: what works on this host, and how to get the rest. */
#include <fcntl.h>
#include <stdio.h>

#include "cli/commands.h"
#include "recording/host/features.h"
#include "recording/host/host.h"
#include "recording/watch/async_failures.h"
#include "render/report.h"
#include "reproduction/experiment/recorder.h"
#include "util/error.h"
#include "util/intern.h"
#include "util/json.h"
#include "util/text.h"

static bool json;

static const char *const state_names[] = {
	[FEATURE_PRESENT] = "ok",
	[FEATURE_ABSENT] = "missing",
	[FEATURE_UNTESTED] = "untested",
};

static void print_host(void)
{
	json_t *host = json_pack("{ss}", "kind", "host");

	json_object_update_new(host, host__snapshot());
	json_object_set(host, "host", json__at(host, "hostname"));
	report__print_json_line(stdout, host);
}

static void print_json(const struct feature_status *status)
{
	report__print_json_line(
		stdout, json_pack("{ss ss sb ss sb ss so ss?}", "kind", "finding", "feature",
				  status->name, "ok", status->state == FEATURE_PRESENT, "state",
				  state_names[status->state], "required", status->required,
				  "needed_for", status->purpose, "text",
				  json__string(status->detail), "remedy", status->remedy));
}

static void print_text(const struct feature_status *status)
{
	g_autofree char *detail = text__printable(status->detail);

	printf("%-8s %-15s %s\n", state_names[status->state], status->name, detail);
	if (status->state == FEATURE_ABSENT)
		printf("%-24s for %s: %s\n", "", status->purpose, status->remedy);
}

/* A trial recording, and the hooks that it had to do without. */
struct trial {
	struct instrument instrument;
	struct capture *capture;
	json_t *facts;
};

static int begin_trial(struct instrument *trial, struct capture *capture)
{
	((struct trial *)trial)->capture = capture;
	return 0;
}

static void end_trial(struct instrument *instrument)
{
	struct trial *trial = (struct trial *)instrument;

	trial->facts = hooks__facts(capture__hooks(trial->capture));
}

/* The recorder sees this as a call, and no device does. */
static int open_no_device(void *context G_GNUC_UNUSED)
{
	return open("/dev/infiniband/uverbs-none", O_RDONLY | O_CLOEXEC) >= 0;
}

static void try_recording(struct feature_status *recording, struct feature_status *hooks)
{
	g_autofree struct instrument *failures =
		async_failures__new(&(struct async_failure_options){ .hands_off = true });
	struct trial trial = { { .arm = begin_trial, .disarm = end_trial } };
	g_autoptr(GString) missing = g_string_new(NULL);
	struct recorder *recorder = NULL;
	struct run_result result = { 0 };
	const char *name;
	json_t *shows;
	int err =
		recorder__open(&recorder, HOOKS_AUTO) ?:
			recorder__run(recorder, &(struct workload){ .function = open_no_device },
				      (struct instrument *[]){ &trial.instrument, failures, NULL },
				      NULL, &result);

	recording->state = err ? FEATURE_ABSENT : FEATURE_PRESENT;
	recording->detail = intern(err ? error__text() : "a trial process was recorded");
	recorder__close(recorder);
	json_object_foreach(json__at(trial.facts, "unhooked"), name, shows)
		g_string_append_printf(missing, "%s%s (%s)", missing->len ? ", " : "not recorded: ",
				       json_string_value(shows), name);
	json_decref(trial.facts);
	if (err)
		return;
	if (!missing->len && !result.calls)
		g_string_assign(missing, "the trial's call was not seen");
	hooks->state = missing->len ? FEATURE_ABSENT : FEATURE_PRESENT;
	hooks->detail = intern(missing->len ? missing->str :
					      "each attached, and the trial's call was seen");
}

static int run(int argc, char **argv)
{
	char **operands = cli__parse(&doctor_command, argc, argv);
	struct feature_status tried[] = {
		{ "recording", "recording", true, FEATURE_UNTESTED,
		  "not tried, as a required feature is missing",
		  "use Linux 5.10 or later; VERBTRACE_DEBUG=1 shows the kernel's reasons" },
		{ "hooks", "a whole recording", false, FEATURE_UNTESTED,
		  "not tried without recording",
		  "use a kernel that has these functions and their BTF, or a newer verbtrace" },
	};
	bool can_record = true;

	if (*operands)
		return cli__usage_error(&doctor_command, "unexpected operand '%s'", *operands);

	if (json)
		print_host();
	for (enum feature feature = 0; feature < FEATURE_COUNT; feature++) {
		const struct feature_status *status = feature__status(feature);

		(json ? print_json : print_text)(status);
		can_record &= !status->required || status->state == FEATURE_PRESENT;
	}
	fflush(stdout);
	if (can_record)
		try_recording(&tried[0], &tried[1]);
	for (struct feature_status *status = tried; status < tried + G_N_ELEMENTS(tried);
	     status++) {
		if (status->state == FEATURE_PRESENT)
			status->remedy = NULL;
		(json ? print_json : print_text)(status);
	}
	can_record = tried[0].state == FEATURE_PRESENT;
	if (json)
		return !can_record;
	printf("\nRDMA programs %s open a device here.\n",
	       feature__present(FEATURE_LIBIBVERBS) ? "can" : "cannot");
	puts(can_record ?
		     "verbtrace can record here." :
		     "verbtrace cannot record here. report, diff, extract and verbtrace-vm need none of this.");
	return !can_record;
}

const struct command doctor_command = {
	.name = "doctor",
	.summary = "Show what works on this host, and how to get the rest",
	.usage = "[--json]",
	.options =
		(const struct cli_option[]){ { 0, "json", NULL, "print JSON Lines", .flag = &json },
					     { 0 } },
	.example = "sudo verbtrace doctor",
	.run = run,
};
