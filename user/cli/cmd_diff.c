/* `verbtrace diff`: where two recordings part ways. */

#include "cli/commands.h"
#include "diagnosis/diff/diff.h"
#include "render/diff.h"
#include "render/report.h"
#include "util/json.h"

static bool json;

static int run(int argc, char **argv)
{
	char **files = cli__parse(&diff_command, argc, argv);
	json_auto_t *findings = NULL;
	bool parted = false;
	json_t *finding;
	size_t i;

	if (g_strv_length(files) != 2)
		return cli__usage_error(&diff_command,
					"name two recordings: the good one and the bad one");
	if (diff__recordings(files[0], files[1], &findings))
		return cli__fail();

	json_array_foreach(findings, i, finding) {
		parted |= json__flag(finding, "decisive");
		if (json)
			report__print_json_line(stdout, json_incref(finding));
	}
	if (!json)
		diff__print(stdout, findings, parted);
	return parted;
}

const struct command diff_command = {
	.name = "diff",
	.summary = "Show where two recordings part ways",
	.usage = "[--json] GOOD BAD",
	.options =
		(const struct cli_option[]){ { 0, "json", NULL, "print JSON Lines", .flag = &json },
					     { 0 } },
	.example = "verbtrace diff passing-host.data failing-host.data",
	.run = run,
};
