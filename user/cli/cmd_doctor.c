/* `verbtrace doctor`: what works on this host, and how to get the rest. */
#include <stdio.h>

#include "cli/commands.h"
#include "recording/host/features.h"
#include "recording/host/host.h"
#include "render/report.h"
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

static int run(int argc, char **argv)
{
	char **operands = cli__parse(&doctor_command, argc, argv);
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
	can_record &= feature__present(FEATURE_KPROBES) ||
		      (feature__present(FEATURE_FENTRY) && feature__present(FEATURE_MODULE_BTF));
	if (!json)
		puts(can_record ?
			     "\nverbtrace can record here." :
			     "\nverbtrace cannot record here. report, diff, extract and verbtrace-vm need none of this.");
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
