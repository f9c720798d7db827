/* Sections are found in output however it is cut into writes. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "recording/watch/sections.h"

static void add_name(void *names, const char *name, uint64_t time G_GNUC_UNUSED)
{
	g_string_append_printf(names, "%s;", name);
}

/* Each of @writes starts with its stream's digit. An empty one is a call, and "!" a gap. */
static void expect(const char *pattern, const char *const *writes, const char *names)
{
	g_autoptr(GString) found = g_string_new(NULL);
	struct sections *sections;

	assert_int_equal(sections__new(&sections, pattern, add_name, found), 0);
	for (uint64_t i = 0; writes[i]; i++) {
		if (writes[i][0] == '!') {
			sections__skip(sections, 0);
		} else if (writes[i][0]) {
			sections__feed(sections, writes[i][0] - '0', writes[i] + 1,
				       strlen(writes[i] + 1), i);
		} else {
			sections__settle(sections);
			g_string_append(found, "call;");
		}
	}
	assert_string_equal(found->str, names);
	sections__free(sections);
}

#define WRITES(...) ((const char *[]){ __VA_ARGS__, NULL })
#define TEST "^(test_\\w+)"

static void test_lines(void **state G_GNUC_UNUSED)
{
	expect(TEST, WRITES("0test_a", "", "0ok\nFAIL: test_a\n", ""), "test_a;call;call;");
	expect(TEST, WRITES("1test_a ... ", "0test_b\n", "1ok\n"), "test_a;test_b;");
	expect(TEST, WRITES("1test_a", "0test_b", ""), "test_a;test_b;call;");
	expect(TEST, WRITES("0test_a", "1test_b", ""), "test_a;test_b;call;");
	expect(TEST, WRITES("0\033[0;3", "02mtest_a\033[m\r\n"), "test_a;");
	expect(TEST, WRITES("0\n", "!", "0test_cut\ntest_b\n"), "test_b;");
	expect("^\\w+$", WRITES("0one", "", "0 two\nthree", "", "0\n"), "call;call;three;");
	expect("a(.)|b(.)|x*", WRITES("0b1\n\n-\n"), "1;");
}

static void test_any_cuts(void **state G_GNUC_UNUSED)
{
	static const char text[] = "test_one (a.b) ... ok\n\xff\0test_no\n\033[1mtest_two\rtest_3";
	g_autoptr(GRand) random = g_rand_new_with_seed(1);

	for (int round = 0; round < 200; round++) {
		g_autoptr(GString) found = g_string_new(NULL);
		struct sections *sections;

		assert_int_equal(sections__new(&sections, TEST, add_name, found), 0);
		for (size_t at = 0, size; at < sizeof(text) - 1; at += size) {
			size = g_rand_int_range(random, 0, 9);
			size = MIN(size, sizeof(text) - 1 - at);
			sections__feed(sections, 1, text + at, size, at);
		}
		sections__settle(sections);
		assert_string_equal(found->str, "test_one;test_two;test_3;");
		sections__free(sections);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_lines),
		cmocka_unit_test(test_any_cuts),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
