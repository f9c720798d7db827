/* `verbtrace diff`: where two recordings part ways. */
#include <getopt.h>

#include "cli/commands.h"
#include "diagnosis/diff/diff.h"
#include "render/diff.h"
#include "render/report.h"
#include "util/json.h"

enum {
	OPTION_JSON = CLI_LONG_ONLY,
};

static int run(int argc, char **argv)
{
	json_auto_t *findings = NULL;
	bool json = false, parted = false;
	json_t *finding;
	size_t i;

	while (cli__next_option(&diff_command, argc, argv) == OPTION_JSON)
		json = true;
	if (argc - optind != 2)
		return cli__usage_error(&diff_command,
					"name two recordings: the good one and the bad one");
	if (diff__recordings(argv[optind], argv[optind + 1], &findings))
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
	.options = (const struct cli_option[]){ { OPTION_JSON, "json", NULL, "print JSON Lines" },
						{ 0 } },
	.example = "verbtrace diff passing-host.data failing-host.data",
	.run = run,
};
