/* Output files are private, keep what was there, and are never written through a planted link. */
#include <errno.h>
#include <sys/stat.h>

#include "scratch.h"
#include "util/output.h"

#define STRANGER 4242

static void assert_holds(const char *path, const char *text)
{
	g_autofree char *contents = NULL;

	assert_true(g_file_get_contents(path, &contents, NULL, NULL));
	assert_string_equal(contents, text);
}

static void create(const char *path, const char *text)
{
	int fd = output__create_private(path);

	assert_true(fd >= 0);
	assert_int_equal(output__write(fd, text, strlen(text)), 0);
	close(fd);
}

static void the_last_file_is_kept(UNUSED_STATE)
{
	struct stat status;

	create("out", "first");
	create("out", "");
	create("./out", "second");
	assert_holds("out", "second");
	assert_holds("out.old", "first");
	assert_int_equal(stat("out", &status), 0);
	assert_int_equal(status.st_mode & 0777, 0600);
}

static void links_are_not_written_through(UNUSED_STATE)
{
	create("victim", "precious");
	assert_false(symlink("victim", "soft") || symlink("absent", "dangling") ||
		     link("victim", "hard") || symlink("victim", "hard.old"));
	assert_int_equal(output__create_private("soft"), -ELOOP);
	assert_int_equal(output__create_private("dangling"), -ELOOP);
	assert_int_equal(output__save("soft", "x", 1, NULL), -ELOOP);
	assert_int_equal(output__reopen("soft"), -EINVAL);
	assert_int_equal(output__reopen("hard"), -EINVAL);
	create("hard", "new");
	assert_holds("victim", "precious");
	assert_int_not_equal(access("absent", F_OK), 0);
}

static void only_trusted_directory_links_are_followed(UNUSED_STATE)
{
	assert_false(mkdir("real", 0700) || symlink("real", "linked"));
	create("linked/out", "mine");
	assert_holds("real/out", "mine");
	if (lchown("linked", STRANGER, STRANGER))
		skip();
	assert_int_equal(output__create_private("linked/out"), -ELOOP);
	assert_holds("real/out", "mine");
}

static void the_sudo_user_owns_it(UNUSED_STATE)
{
	struct stat status;

	if (geteuid())
		skip();
	g_setenv("SUDO_UID", G_STRINGIFY(STRANGER), TRUE);
	g_setenv("SUDO_GID", "77", TRUE);
	create("out", "x");
	assert_int_equal(stat("out", &status), 0);
	assert_true(status.st_uid == STRANGER && status.st_gid == 77);
}

static void saving_spares_the_input(UNUSED_STATE)
{
	assert_int_equal(output__save("out", "one", 3, NULL), 0);
	assert_int_equal(output__save("out", "two", 3, "other"), 0);
	assert_int_equal(output__save("./out", "three", 5, "out"), -EINVAL);
	assert_holds("out", "two");
	assert_int_equal(output__save("nowhere/out", "x", 1, NULL), -ENOENT);
	assert_int_equal(output__save("./", "x", 1, NULL), -EISDIR);
}

static void streams_are_written_as_they_are(UNUSED_STATE)
{
	g_autofree char *path = NULL;
	char got[8] = "";
	int ends[2];

	assert_int_equal(pipe(ends), 0);
	path = g_strdup_printf("/dev/fd/%d", ends[1]);
	assert_true(output__is_stream(path) && output__is_stream("/dev/null"));
	assert_int_equal(output__save(path, "piped", 5, NULL), 0);
	assert_int_equal(read(ends[0], got, sizeof(got) - 1), 5);
	assert_string_equal(got, "piped");
	close(ends[0]);
	assert_int_equal(output__save(path, "x", 1, NULL), -EPIPE);
	close(ends[1]);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		SCRATCH_TEST(the_last_file_is_kept),
		SCRATCH_TEST(links_are_not_written_through),
		SCRATCH_TEST(only_trusted_directory_links_are_followed),
		SCRATCH_TEST(the_sudo_user_owns_it),
		SCRATCH_TEST(saving_spares_the_input),
		SCRATCH_TEST(streams_are_written_as_they_are),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
