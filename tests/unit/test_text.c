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

static void sizes_and_times_read_as_people_write_them(UNUSED_STATE)
{
	static const struct {
		const char *text;
		uint64_t value;
	} sizes[] = { { "64KB", 65536 },    { "64 kB\r", 65536 }, { "1.5M", 1572864 },
		      { ".5gib", 1 << 29 }, { "512B", 512 },	  { "0x1B", 27 },
		      { "0x10K", 16384 },   { "0.1K", 102 } },
	  times[] = { { "0.5s", 500000000 },
		      { "50MS\r", 50000000 },
		      { "1.5 min", 90000000000 },
		      { "2\u00b5s", 2000 } };
	static const char *const neither[] = { "1.000",	 "1,5M",  "1,5s",  "1.M",   "M",
					       ".s",	 "1.5ns", "-1K",   "1 000", "1e3",
					       "0x1.8K", "64Kx",  "1.2.3s" };
	uint64_t number;

	for (size_t i = 0; i < G_N_ELEMENTS(sizes); i++) {
		assert_true(text__parse_size(sizes[i].text, &number));
		assert_int_equal(number, sizes[i].value);
	}
	for (size_t i = 0; i < G_N_ELEMENTS(times); i++) {
		assert_true(text__parse_duration(times[i].text, &number));
		assert_int_equal(number, times[i].value);
	}
	for (size_t i = 0; i < G_N_ELEMENTS(neither); i++)
		assert_false(text__parse_size(neither[i], &number) ||
			     text__parse_duration(neither[i], &number));
}

static void any_fraction_is_exact(UNUSED_STATE)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);

	for (int round = 0; round < 2000; round++) {
		uint64_t millionths = g_rand_int(random), number;
		char text[32];
		int end = sprintf(text, "%u.%06u", (unsigned)(millionths / 1000000),
				  (unsigned)(millionths % 1000000));

		g_strlcpy(text + end, "s", 2);
		assert_true(text__parse_duration(text, &number));
		assert_int_equal(number, millionths * 1000);
		g_strlcpy(text + end, "G", 2);
		assert_true(text__parse_size(text, &number));
		assert_int_equal(number, (millionths << 30) / 1000000);
	}
}

static void any_word_comes_through_a_shell_whole(UNUSED_STATE)
{
	static const char alphabet[] = "ab1 '\"\\$&;<>|*#~=:\n";
	g_autoptr(GRand) random = g_rand_new_with_seed(1);

	for (int round = 0; round < 2000; round++) {
		g_autofree char *quoted = NULL;
		g_auto(GStrv) words = NULL;
		char word[5] = "";

		for (int i = 0; i < round % 5; i++)
			word[i] = alphabet[g_rand_int_range(random, 0, sizeof(alphabet) - 1)];
		quoted = text__shell_word(word);
		assert_true(*quoted == '\'' || !strpbrk(quoted, "$&;<>|*~"));
		assert_true(g_shell_parse_argv(quoted, NULL, &words, NULL));
		assert_string_equal(words[0], word);
		assert_null(words[1]);
	}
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
		cmocka_unit_test(sizes_and_times_read_as_people_write_them),
		cmocka_unit_test(any_fraction_is_exact),
		cmocka_unit_test(any_word_comes_through_a_shell_whole),
		cmocka_unit_test(addresses_and_names_are_masked),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
