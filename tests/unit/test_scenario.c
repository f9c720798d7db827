/* The scenario parser, its printer and the edits on scenarios: all that needs no device. */
#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include "reproduction/program/program.h"
#include "reproduction/replay/action.h"
#include "reproduction/replay/memory.h"
#include "reproduction/scenario/step.h"
#include "util/error.h"

#include <cmocka.h>

#define SEED 20240611
#define ROUNDS 400
#define SAMPLE "tests/samples/version-1.scn"

#define OBJECTS "pd1 = alloc_pd\ncq1 = create_cq cqe=32\n"
#define EXAMPLE \
	OBJECTS "qp1 = create_qp pd=pd1 send_cq=cq1 recv_cq=cq1 qp_type=RC cap.max_inline_data=513 => EINVAL\n"

static struct scenario *parsed(const char *text, size_t size)
{
	struct scenario *scenario;

	if (scenario__parse(&scenario, "x.scn", text, size))
		fail_msg("%s", error__text());
	return scenario;
}

static void assert_prints(const struct scenario *scenario, const char *expected)
{
	g_autoptr(GString) text = g_string_new(NULL);

	scenario__print(text, scenario);
	assert_string_equal(text->str, expected);
}

static void assert_reads_as(const char *text, size_t size, const char *expected)
{
	scenario_autofree struct scenario *scenario = parsed(text, size);

	assert_prints(scenario, expected);
}

static char *read_sample(void)
{
	char *text = NULL;

	assert_true(g_file_get_contents(SAMPLE, &text, NULL, NULL));
	return text;
}

static void version_1_keeps_opening(void **state G_GNUC_UNUSED)
{
	g_autofree char *text = read_sample();

	assert_reads_as(text, strlen(text), text);
}

static void saved_and_pasted_forms_read_alike(void **state G_GNUC_UNUSED)
{
	static const char *const forms[] = {
		EXAMPLE,
		"\xef\xbb\xbfpd1=alloc_pd\r\n\r\ncq1\t=\tcreate_cq\xc2\xa0"
		"cqe = 0x20\r"
		"  QP1 = IBV_CREATE_QP PD=PD1 Send_CQ=cq1 cap.max_inline_data=0X201 recv_cq=cq1\xe2\x80\x8b "
		"qp_type=IBV_QPT_RC=>einval",
		"\033[1;32mVERSION 1\033[m\n" OBJECTS
		"qp1 = ibv_create_qp_ex pd=pd1 send_cq=cq1 recv_cq=cq1 qp_type=2 cap.max_inline_data=513 => -22",
	};

	for (size_t i = 0; i < G_N_ELEMENTS(forms); i++) {
		assert_reads_as(forms[i], strlen(forms[i]), "version 1\n" EXAMPLE);
		for (int big = 0; big < 2; big++) {
			g_autofree char *marked = g_strconcat("\xef\xbb\xbf", forms[i], NULL);
			size_t size;
			g_autofree char *wide = g_convert(marked, -1, big ? "UTF-16BE" : "UTF-16LE",
							  "UTF-8", NULL, &size, NULL);

			assert_reads_as(wide, size, "version 1\n" EXAMPLE);
		}
	}
}

static void mistakes_get_a_line_and_a_way_out(void **state G_GNUC_UNUSED)
{
	static const char *const cases[][2] = {
		{ "create_qp pd=pd1 max_inlin_data=1",
		  "unknown field 'max_inlin_data' for create_qp (did you mean 'cap.max_inline_data'?)" },
		{ "crate_qp pd=pd1", "did you mean 'create_qp'" },
		{ "memlok 1", "did you mean 'memlock'" },
		{ "dealloc_pd pd=pd2", "no earlier line makes 'pd2' (did you mean 'pd1'?)" },
		{ "dealloc_pd pd=cq1", "'cq1' comes from create_cq on line 2" },
		{ "dealloc_pd pd=7", "'7' is not a name" },
		{ "dealloc_pd", "add 'pd=pd1'" },
		{ "create_qp pd=pd1 qp_type=RC", "add 'send_cq=cq1'" },
		{ "create_qp pd=pd1 send_cq=cq1 recv_cq=none qp_type=UD => EINVAL",
		  "add 'recv_cq=cq1'" },
		{ "create_qp pd=pd1 qp_type=XRC_SEND", "add 'send_cq=cq1'" },
		{ "rereg_mr mr=mr1 flags=CHANGE_PD", "add 'pd=pd1'" },
		{ "pd1 = alloc_pd", "already made on line 1" },
		{ "x = dealloc_pd pd=pd1", "makes no object" },
		{ "create_cq cqe=1 cqe=2", "given twice" },
		{ "create_cq cqe=1,000", "not a number" },
		{ "create_cq cqe=5000000000", "does not fit" },
		{ "create_cq cqe=1 EINVAL", "an outcome comes after '=>'" },
		{ "create_cq => EINVL", "EINVAL" },
		{ "create_cq =>", "nothing follows" },
		{ "create_cq => EINVAL cqe=1", "has no reply" },
		{ "qp_type=RC => EINVAL", "join it to the line above" },
		{ "=> EINVAL", "join it to the line above" },
		{ "create_ah pd=pd1 grh.dgid=gid(ipv5)", "names no GID" },
		{ "reg_mr pd=pd1 addr=pd1.lky", "did you mean 'lkey'" },
		{ "create_flow", "cannot be replayed" },
		{ "version 2", "use a newer verbtrace" },
		{ "m = memory size=1025G", "the limit" },
		{ "system rm", "unknown verb 'system'" },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		g_autofree char *text = g_strconcat(OBJECTS, cases[i][0], NULL);
		struct scenario *scenario;

		assert_true(scenario__parse(&scenario, "x.scn", text, strlen(text)) < 0);
		if (!g_str_has_prefix(error__text(), "x.scn:3: ") ||
		    !strstr(error__text(), cases[i][1]))
			fail_msg("'%s' gave '%s'", cases[i][0], error__text());
	}
}

static const char *pick(GRand *random, const char *const *choices, size_t count)
{
	return choices[g_rand_int_range(random, 0, count)];
}

#define PICK(random, ...)                             \
	pick(random, (const char *[]){ __VA_ARGS__ }, \
	     G_N_ELEMENTS(((const char *[]){ __VA_ARGS__ })))

static void add_prose(GString *text, GRand *random)
{
	for (int lines = g_rand_int_range(random, 0, 4); lines; lines--)
		g_string_append(text, PICK(random, "\n", "Hi,\n", "Thanks\n", "-- \n",
					   "here is the repro:\n",
					   "create_qp fails for me since the update\n",
					   "On Monday, Ann <ann@example.org> wrote:\n",
					   "It works with cap.max_inline_data=512, though.\n",
					   "[10:32] ann\n", "device rxe0 is the only one here\n"));
}

static char *pasted(GRand *random, const char *scenario)
{
	const char *quote = PICK(random, "", "> ", ">", "> > ", "  >> ");
	const char *open = PICK(random, "", "```\n", "```text\n", "~~~\n", "try this: ```");
	g_autoptr(GString) inner = g_string_new(NULL);
	GString *text = g_string_new(NULL);
	g_auto(GStrv) lines = NULL;

	add_prose(inner, random);
	g_string_append_printf(inner, "%s%s", open, scenario);
	if (*open)
		g_string_append(g_string_truncate(inner, inner->len - g_rand_boolean(random)),
				*open == '~' ? "~~~\n" : "```\n");
	add_prose(inner, random);
	add_prose(text, random);
	lines = g_strsplit(inner->str, "\n", -1);
	for (char **line = lines; *line; line++)
		g_string_append_printf(text, "%s%s%s", quote, *line, PICK(random, "\n", "\r\n"));
	add_prose(text, random);
	return g_string_free(text, FALSE);
}

static void any_paste_reads_as_its_scenario(void **state G_GNUC_UNUSED)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(SEED);
	g_autofree char *sample = read_sample();

	for (int round = 0; round < ROUNDS; round++) {
		const char *clean = round % 20 ? "memlock 65536\n" EXAMPLE "user 0\n" : sample;
		g_autofree char *expected =
			g_strconcat(round % 20 ? "version 1\n" : "", clean, NULL);
		g_autofree char *text = pasted(random, clean);

		assert_reads_as(text, strlen(text), expected);
	}
}

static void a_doubtful_paste_is_refused_at_its_line(void **state G_GNUC_UNUSED)
{
	static const char *const cases[][2] = {
		{ "Hi,\n> memlok 64K\n> alloc_pd\n", "x.scn:2: unknown word 'memlok'" },
		{ "Hi,\nalloc_pd\nsleep 5\n", "x.scn:3: unknown verb 'sleep'" },
		{ "Hi,\nalloc_pd\nand then I call this one:\ncreate_cq cqe=1\n", "x.scn:3: " },
		{ "```\npd1 = aloc_pd\n```\n", "x.scn:2: unknown verb 'aloc_pd'" },
		{ "> create_cq cqe=0\n> => EINVAL\n", "x.scn:2: no call comes before" },
		{ "> create_cq cqe=0\n\nTry this:\ncreate_cq cqe=1\n",
		  "x.scn:4: a second scenario" },
		{ "```\nalloc_pd\n```\n```\nalloc_pd\n```\n", "x.scn:5: a second scenario" },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		struct scenario *scenario;

		assert_true(scenario__parse(&scenario, "x.scn", cases[i][0], strlen(cases[i][0])) <
			    0);
		if (!g_str_has_prefix(error__text(), cases[i][1]))
			fail_msg("'%s' gave '%s'", cases[i][0], error__text());
	}
}

static void only_numbers_outlive_their_object(void **state G_GNUC_UNUSED)
{
	static const char text[] = OBJECTS
		"a = create_qp pd=pd1 send_cq=cq1 recv_cq=cq1\nb = create_qp pd=pd1 send_cq=cq1 recv_cq=cq1\n"
		"destroy_qp qp=a\nmodify_qp qp=b dest_qp_num=a\n";
	scenario_autofree struct scenario *scenario = parsed(text, strlen(text));

	assert_int_equal(scenario__insert(scenario, 6, "query_qp qp=a"), -EINVAL);
	assert_non_null(strstr(error__text(), "destroyed on line 5"));
	assert_int_equal(scenario->steps->len, 6);
}

static void removal_takes_the_users_along(void **state G_GNUC_UNUSED)
{
	scenario_autofree struct scenario *scenario = parsed(EXAMPLE, strlen(EXAMPLE));

	assert_int_equal(scenario__failure(scenario), 2);
	scenario__remove(scenario, 0);
	assert_prints(scenario, "version 1\ncq1 = create_cq cqe=32\n");
	assert_int_equal(scenario__failure(scenario), -1);
}

static void conditions_change_before_the_step(void **state G_GNUC_UNUSED)
{
	static const char text[] =
		"p = alloc_pd\ncapabilities NET_RAW\nm = memory size=1 prot=r--\nreg_mr pd=p addr=m\n";
	scenario_autofree struct scenario *scenario = parsed(text, strlen(text));
	unsigned index = 3;

	assert_int_equal(scenario__set_memlock(scenario, &index, "2M"), 0);
	assert_int_equal(scenario__keep_capability(scenario, &index, "CAP_IPC_LOCK"), 0);
	assert_int_equal(scenario__set_protection(scenario, index, "rw-"), 0);
	assert_prints(
		scenario,
		"version 1\np = alloc_pd\ncapabilities NET_RAW\ncapabilities NET_RAW|IPC_LOCK\n"
		"m = memory size=1 prot=rw-\nmemlock 2097152\nreg_mr pd=p addr=m\n");
}

static void memory_is_fenced(void **state G_GNUC_UNUSED)
{
	static const char text[] = "m = memory size=8192 prot=--- from=4096";
	scenario_autofree struct scenario *scenario = parsed(text, strlen(text));
	g_autoptr(GArray) regions = memory__new_regions();
	uint64_t address;

	assert_int_equal(memory__map(regions, scenario__step(scenario, 0), &address), 0);
	assert_true(memory__holds(regions, address, 8192, false));
	assert_false(memory__holds(regions, address, 8193, false));
	assert_false(memory__holds(regions, address - 1, 2, false));
	assert_false(memory__holds(regions, address + 1, UINT64_MAX, false));
	assert_false(memory__holds(regions, address, 4097, true));
	assert_true(memory__is_fenced(regions, 0));
	assert_false(memory__is_fenced(regions, (uintptr_t)&address));
}

static struct operand random_literal(GRand *random, const struct field *field)
{
	struct operand operand = { .field = field };

	if (field->type == FIELD_GID)
		for (size_t i = 0; i < 16; i++)
			operand.value.bytes[i] = g_rand_boolean(random) ? g_rand_int(random) : 0;
	else if (field->type != FIELD_SOCKADDR && field->type != FIELD_OBJECT)
		operand.value.number = g_rand_int_range(random, 0, 128);
	return operand;
}

static void any_step_reads_back_as_printed(void **state G_GNUC_UNUSED)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(SEED);

	for_each_verb(known) {
		const struct verb *verb = scenario_call__named(known->name);

		assert_int_equal(!verb, !action__of(known));
		for (int round = 0; verb && round < 20; round++) {
			struct step *step = step__new(verb), *again;
			g_autoptr(GString) line = g_string_new(NULL);

			for_each_field(field, step->verb->args) {
				struct operand operand = random_literal(random, field);

				if (field->type == FIELD_OBJECT)
					assert_int_equal(step__set(step, field->name, "x"), 0);
				else if (g_rand_boolean(random))
					operands__put(step->args, &operand);
			}
			step->err = g_rand_int_range(random, 0, 35);
			step__print(line, step);
			if (step__parse(&again, line->str))
				fail_msg("%s: %s", line->str, error__text());
			assert_int_equal(again->err, step->err);
			assert_int_equal(again->args->len, step->args->len);
			for_each_operand(operand, step->args)
				assert_memory_equal(&step__arg(again, operand->field->name)->value,
						    &operand->value, sizeof(operand->value));
			step__free(again);
			step__free(step);
		}
	}
}

static void damage_is_refused_or_still_prints(void **state G_GNUC_UNUSED)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(SEED);
	g_autofree char *sample = read_sample();
	size_t size = strlen(sample);

	for (int round = 0; round < ROUNDS; round++) {
		scenario_autofree struct scenario *scenario = NULL;
		g_autoptr(GString) out = g_string_new(NULL);
		g_autofree char *text = g_strdup(sample);

		text[g_rand_int_range(random, 0, size)] =
			g_rand_boolean(random) ? (char)g_rand_int(random) :
						 sample[g_rand_int_range(random, 0, size)];
		if (scenario__parse(&scenario, "x.scn", text, size)) {
			assert_true(g_regex_match_simple("^x.scn:[1-9][0-9]*: ", error__text(),
							 G_REGEX_RAW, 0));
			continue;
		}
		scenario__print(out, scenario);
		scenario__free(parsed(out->str, out->len));
		scenario__print_program(out, scenario);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(version_1_keeps_opening),
		cmocka_unit_test(saved_and_pasted_forms_read_alike),
		cmocka_unit_test(mistakes_get_a_line_and_a_way_out),
		cmocka_unit_test(any_paste_reads_as_its_scenario),
		cmocka_unit_test(a_doubtful_paste_is_refused_at_its_line),
		cmocka_unit_test(only_numbers_outlive_their_object),
		cmocka_unit_test(removal_takes_the_users_along),
		cmocka_unit_test(conditions_change_before_the_step),
		cmocka_unit_test(memory_is_fenced),
		cmocka_unit_test(any_step_reads_back_as_printed),
		cmocka_unit_test(damage_is_refused_or_still_prints),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
