/* Where a loaded module's file is looked for. */
#include "locate/binary/image_modules.h"
#include "scratch.h"

static void assert_files(const char *directory, const char *name, const char *listed)
{
	g_auto(GStrv) files = module__files_under(directory, name);
	g_autofree char *found = g_strjoinv(" ", files);
	g_autofree char *expected =
		g_strdup_printf("%s/updates/%s.ko %s/extra/%s.ko%s%s%s", directory, name, directory,
				name, *listed ? " " : "", *listed ? directory : "", listed);

	assert_string_equal(found, expected);
}

static void a_module_is_found_by_its_whole_name(void **state)
{
	assert_files(*state, "ib_core", "");
	g_file_set_contents("modules.dep",
			    "kernel/ib_uverbs.ko.xz: kernel/ib_core.ko.xz\n"
			    "kernel/ib_core_extra.ko:\n\n"
			    "kernel/mlx5_ib_core.ko:\n"
			    "kernel/ib_core.ko.xz:\n"
			    "updates/dkms/nvme-rdma.ko.zst: kernel/ib_core.ko.xz",
			    -1, NULL);
	assert_files(*state, "ib_core", "/kernel/ib_core.ko.xz");
	assert_files(*state, "nvme_rdma", "/updates/dkms/nvme-rdma.ko.zst");
	assert_files(*state, "ib", "");
}

int main(void)
{
	const struct CMUnitTest tests[] = { SCRATCH_TEST(a_module_is_found_by_its_whole_name) };

	return cmocka_run_group_tests(tests, NULL, NULL);
}
