/* `verbtrace diff`: where two recordings part ways. */

#include "cli/commands.h"
#include "diagnosis/diff/diff.h"
#include "render/diff.h"
#include "render/diff_tree.h"

static bool json;

static int run(int argc, char **argv)
{
	char **files = cli__parse(&diff_command, argc, argv);
	g_autoptr(GPtrArray) differences = NULL;
	tree_diff_auto *trees = NULL;
	bool parted = false;

	if (g_strv_length(files) != 2)
		return cli__usage_error(&diff_command,
					"name two recordings: the good one and the bad one");
	if (diff__recordings(files[0], files[1], &differences, &trees))
		return cli__fail();

	for_each_pointer(const struct difference, difference, differences)
		parted |= difference->decisive;
	if (json) {
		diff__print_json(stdout, differences);
		tree_diff__print_json(stdout, trees);
	} else {
		diff__print(stdout, differences, parted);
		tree_diff__print(stdout, trees);
	}
	return parted || trees->parted;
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
