/* The tracer's pages, the trees that are made of its entries, and their results. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <bpf/btf.h>
#include <cmocka.h>
#include <errno.h>

#include "recording/ftrace/ftrace.h"
#include "recording/ftrace/ftrace_page.h"
#include "reproduction/tree/build.h"
#include "util/intern.h"

static struct btf *btf;
static struct type integer, boolean, pointer, unsigned_long;
static GHashTable *functions;

/* A function is a letter. 'r' is the entry to the modules, and 'v' returns nothing. */
static int set_up(void **state G_GNUC_UNUSED)
{
	btf = btf__new_empty();
	integer = (struct type){ btf, btf__add_int(btf, "int", 4, BTF_INT_SIGNED) };
	boolean = (struct type){ btf, btf__add_int(btf, "_Bool", 1, BTF_INT_BOOL) };
	unsigned_long = (struct type){ btf, btf__add_int(btf, "unsigned long", 8, 0) };
	pointer = (struct type){ btf, btf__add_ptr(btf, 0) };
	functions = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	for (int name = 'a'; name <= 'z'; name++) {
		struct traced_function *function = g_new(struct traced_function, 1);

		*function =
			(struct traced_function){ { .function = intern((char[]){ (char)name, 0 }) },
						  name,
						  name == 'r',
						  name == 'v' ? RETURNS_NOTHING : RETURNS_TYPE,
						  integer };
		g_hash_table_insert(functions, GSIZE_TO_POINTER(name), function);
	}
	return 0;
}

static int tear_down(void **state G_GNUC_UNUSED)
{
	g_hash_table_unref(functions);
	btf__free(btf);
	return 0;
}

/* A small letter enters that function and a capital returns from it: after '!', with -EINVAL. */
static struct call_tree *build(const char *events)
{
	g_autoptr(GArray) entries = g_array_new(false, false, sizeof(struct ftrace_entry));
	struct call_tree *tree = NULL;

	for (const char *event = events; *event; event++) {
		bool fails = *event == '!' && ++event;
		struct ftrace_entry entry = { .function = g_ascii_tolower(*event),
					      .time = entries->len,
					      .result = fails ? (uint32_t)-EINVAL : 0,
					      .returns = g_ascii_isupper(*event) };

		g_array_append_val(entries, entry);
	}
	call_tree__build(&tree, entries, functions, EINVAL);
	return tree;
}

static void assert_outline(const struct call_tree *tree, const char *expected)
{
	g_autoptr(GString) text = g_string_new(NULL);

	for_each_element(const struct call_node, node, tree->nodes) {
		g_string_append_printf(text, "%s%u%s%s%s", text->len ? " " : "", node->depth,
				       node->function, node->result.error ? "!" : "",
				       node->mark ? "<" : "");
		if (node->count > 1)
			g_string_append_printf(text, "*%u", node->count);
	}
	assert_string_equal(text->str, expected);
}

static void calls_nest_and_repeats_fold(void **state G_GNUC_UNUSED)
{
	/* The neighbours are the end of the call before, and the start of the next. */
	call_tree_auto *tree = build("RraaAAbcCBbcCBbcCcCBv!Vd!DdD!Rr");

	assert_outline(tree, "0r! 1a 2a 1b*2 2c 1b 2c*2 1v 1d! 1d");
	assert_int_equal(call_tree__node(tree, 3)->duration_ns, 6);
	assert_int_equal(call_tree__node(tree, 4)->duration_ns, 2);
}

static void add_random_call(GString *events, GRand *random, char name, unsigned depth)
{
	g_string_append_c(events, name);
	while (depth < 4 && g_rand_int_range(random, 0, 3))
		add_random_call(events, random, (char)g_rand_int_range(random, 'a', 'd'),
				depth + 1);
	g_string_append_c(events, g_ascii_toupper(name));
}

static void a_lost_event_gives_no_tree(void **state G_GNUC_UNUSED)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(19);

	for (int round = 0; round < 2000; round++) {
		g_autoptr(GString) events = g_string_new(NULL);
		call_tree_auto *whole = NULL;

		add_random_call(events, random, 'r', 0);
		whole = build(events->str);
		assert_non_null(whole);
		g_string_erase(events, g_rand_int_range(random, 0, (int)events->len), 1);
		assert_null(build(events->str));
	}
}

static void a_long_call_keeps_its_failure(void **state G_GNUC_UNUSED)
{
	g_autoptr(GString) events = g_string_new("r");
	call_tree_auto *tree = NULL;
	call_tree_auto *copy = NULL;
	json_auto_t *notes = json_object();

	for (int i = 0; i < 5000; i++)
		g_string_append(events, "aAbB");
	tree = build(g_string_append(events, "cd!D!C!R")->str);
	assert_int_equal(tree->nodes->len + tree->omitted, 10003);
	call_tree__write(tree, notes);
	copy = call_tree__read(notes);
	assert_int_equal(copy->omitted, tree->omitted);
	assert_string_equal(call_tree__node(copy, copy->nodes->len - 1)->function, "d");
	assert_string_equal(call_tree__node(copy, copy->nodes->len - 1)->result.text, "-EINVAL");
}

static void assert_marks(const char *events, const char *origin, const char *check,
			 const char *expected)
{
	call_tree_auto *tree = build(events);

	call_tree__mark(tree,
			&(struct diagnosis){
				.origin = &(struct origin){ .frame.symbol = origin },
				.check = check ? &(struct check){ .frame.symbol = check } : NULL });
	assert_outline(tree, expected);
}

static void the_run_that_decided_is_marked(void **state G_GNUC_UNUSED)
{
	assert_marks("raAa!A!R", "a", "a.cold", "0r! 1a 1a!<");
	assert_marks("rba!ABca!A!C!R", "a", NULL, "0r! 1b 2a! 1c! 2a!<");
	assert_marks("rpPapP!ApP!R", "a", "p", "0r! 1p 1a! 2p< 1p");
	assert_marks("rba!A!Bca!A!C!R", "a", "a", "0r! 1b! 2a! 1c! 2a!");
}

static void assert_result(enum result_type returns, struct type type, uint64_t value,
			  const char *expected)
{
	struct function_result result = traced_function__result(
		&(struct traced_function){ .returns = returns, .type = type }, value, EINVAL);

	assert_string_equal(result.text ?: "nothing", expected);
	assert_int_equal(result.guessed,
			 returns == RETURNS_UNKNOWN || returns == RETURNS_TYPE_OR_NOTHING);
}

static void results_follow_their_types(void **state G_GNUC_UNUSED)
{
	/* A valid pointer that ends like an errno. */
	const uint64_t address = 0xffff8880ffffffea;

	assert_result(RETURNS_NOTHING, integer, -EINVAL, "nothing");
	assert_result(RETURNS_TYPE, integer, address, "-EINVAL");
	assert_result(RETURNS_TYPE, integer, -1, "-1");
	assert_result(RETURNS_TYPE, boolean, 0x1200, "false");
	assert_result(RETURNS_TYPE, pointer, address, "pointer");
	assert_result(RETURNS_TYPE, pointer, 0, "NULL");
	assert_result(RETURNS_TYPE, pointer, -ENOMEM, "ERR_PTR(-ENOMEM)");
	assert_result(RETURNS_TYPE, unsigned_long, address, "address");
	assert_result(RETURNS_TYPE_OR_NOTHING, boolean, 1, "true");
	assert_result(RETURNS_UNKNOWN, (struct type){}, address, "pointer");
	assert_result(RETURNS_UNKNOWN, (struct type){}, (uint32_t)-ENOMEM, "-ENOMEM");
	assert_result(RETURNS_UNKNOWN, (struct type){}, 0xc0a81234, "nothing");
}

static void pages_give_records_and_times(void **state G_GNUC_UNUSED)
{
	/* A short event, more time, a discarded event, a long one, a new time, and the end. */
	const uint32_t words[] = { 1000,	0, 1u << 31 | 64, ~0u, 5 << 5 | 1, 0xaa,
				   1 << 5 | 30, 2, 1 << 5 | 29,	  4,   0,	   12,
				   0xbb,	0, 7 << 5 | 31,	  0,   1,	   0xcc,
				   29,		0 };
	const uint64_t expected[][3] = { { 0xaa, 4, 1005 },
					 { 0xbb, 8, 1007 + (2 << 27) },
					 { 0xcc, 4, 7 } };
	struct ftrace_page page;
	size_t size;

	assert_false(ftrace_page__open(&page, words, sizeof(words) - 1));
	assert_true(ftrace_page__open(&page, words, sizeof(words)) && page.follows_loss);
	for (size_t i = 0; i < G_N_ELEMENTS(expected); i++) {
		assert_int_equal(*ftrace_page__next(&page, &size), expected[i][0]);
		assert_int_equal(size, expected[i][1]);
		assert_int_equal(page.time, expected[i][2]);
	}
	assert_null(ftrace_page__next(&page, &size));
}

static void no_page_is_read_past_its_end(void **state G_GNUC_UNUSED)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(7);

	for (int round = 0; round < 5000; round++) {
		uint32_t words[36] = { [2] = 128 };
		struct ftrace_page page;
		const uint8_t *record;
		size_t size;

		for (size_t i = 4; i < G_N_ELEMENTS(words); i++)
			words[i] = g_rand_int(random) >> g_rand_int_range(random, 0, 32);
		assert_true(ftrace_page__open(&page, words, sizeof(words)));
		while ((record = ftrace_page__next(&page, &size)))
			assert_true(size <=
				    (size_t)((const uint8_t *)words + sizeof(words) - record));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(calls_nest_and_repeats_fold),
		cmocka_unit_test(a_lost_event_gives_no_tree),
		cmocka_unit_test(a_long_call_keeps_its_failure),
		cmocka_unit_test(the_run_that_decided_is_marked),
		cmocka_unit_test(results_follow_their_types),
		cmocka_unit_test(pages_give_records_and_times),
		cmocka_unit_test(no_page_is_read_past_its_end),
	};

	return cmocka_run_group_tests(tests, set_up, tear_down);
}
