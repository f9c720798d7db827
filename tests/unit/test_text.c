/* Recorded text stays text, and masking hides every address but keeps a scenario readable. */
#include "render/mask.h"
#include "scratch.h"
#include "util/text.h"

static void assert_printed(const char *text, const char *expected)
{
	g_autofree char *printed = text__printable(text);

	assert_string_equal(printed, expected);
}

static void control_characters_are_escaped(UNUSED_STATE)
{
	assert_printed("caf\xc3\xa9 x", "caf\xc3\xa9 x");
	assert_printed("\033[2J\n\x7f", "\\x1b[2J\\x0a\\x7f");
	assert_printed("\xc2\x9b\xff\xe2\x80", "\\xc2\\x9b\\xff\\xe2\\x80");
	assert_printed("\xe2\x80\xa8", "\\xe2\\x80\\xa8");
}

static void numbers_with_units_do_not_wrap(UNUSED_STATE)
{
	uint64_t number;

	assert_true(text__parse_size("64KiB", &number));
	assert_int_equal(number, 65536);
	assert_true(text__parse_duration("50ms", &number));
	assert_int_equal(number, 50000000);
	assert_false(text__parse_size("99999999999G", &number));
	assert_false(text__parse_duration("50", &number));
	assert_false(text__parse_number("", &number));
	assert_false(text__parse_number("-1", &number));
}

static void assert_masked(const char *text, const char *expected)
{
	g_autofree char *masked = mask__apply(text, (const char *[]){ "node7.example.org", NULL });

	assert_string_equal(masked, expected);
}

static void addresses_and_names_are_masked(UNUSED_STATE)
{
	assert_masked("dgid=::ffff:192.0.2.77 192.0.2.77:4420 192.0.2.0/24",
		      "dgid=::ffff:198.18.1.3 198.18.1.3:4420 198.18.1.0/24");
	assert_masked("fe80::5054:ff:fe12:3456 [2001:db8:7::9]:1 2001:db8:7::/48 fe80::/64",
		      "fe80::1 [2001:db8::2]:1 2001:db8::3/48 fe80::/64");
	assert_masked("lladdr=52:54:00:12:34:56 guid=5054:00ff:fe12:3456",
		      "lladdr=hardware-1 guid=hardware-2");
	assert_masked("node7.example.org, node7, job.node7.data, node77",
		      "host-1, host-1, job.host-1.data, node77");
	assert_masked("239.1.1.1 0.0.0.0 ff0e::1 6.1.0-59 12:30:45 a.c:47",
		      "239.1.1.1 0.0.0.0 ff0e::1 6.1.0-59 12:30:45 a.c:47");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(control_characters_are_escaped),
		cmocka_unit_test(numbers_with_units_do_not_wrap),
		cmocka_unit_test(addresses_and_names_are_masked),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
