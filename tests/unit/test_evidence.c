/* Origins and checks come back from JSON as they were saved, and damaged ones do no harm. */
#include "model/check.h"
#include "model/origin.h"
#include "scratch.h"
#include "util/json.h"

/* Every key that a released version wrote, and one that a later version may. */
static json_t *saved_notes(void)
{
	g_autofree char *text = g_strdup(
		"{'origin': {'function': 'f', 'symbol': 'f.part.0', 'module': 'm', 'offset': 0,"
		"  'how': 'replay', 'build_id': 'ab'}, 'stack': ['f'],"
		" 'frames': [{'function': 'f', 'symbol': 'f.part.0', 'module': 'm', 'offset': 0},"
		"  {'function': 'f', 'symbol': 'f', 'module': 'm', 'offset': 9, 'namesakes_before': 1}],"
		" 'check': {'text': 't', 'relation': 'lacks', 'function': 'g', 'module': 'm',"
		"  'build_id': 'ab', 'symbol': 'f', 'symbol_size': 40, 'offset': 8, 'branchless': true,"
		"  'values': [{'name': 'a->b', 'value': -1, 'field': 'b', 'symbol': 'B'},"
		"   {'name': '4', 'value': 4, 'constant': true}],"
		"  'range': {'low': 1, 'high': 2}, 'set': [1, 4], 'bits': 4, 'bit_names': ['FOUR'],"
		"  'arguments': [{'name': 'n', 'value': 3}], 'later': {'key': 1},"
		"  'conditions': [{'text': 'c', 'relation': 'returned', 'values': [], 'callee': 'capable',"
		"   'callee_arguments': [{'name': 'cap', 'value': 13}]}],"
		"  'callers': [{'text': 'u', 'relation': '==', 'values': []}], 'file': 'a.c', 'line': 7,"
		"  'inlined': [{'function': 'g', 'file': 'a.c', 'line': 7}, {'function': 'f'}],"
		"  'source': [{'line': 7, 'text': 'if (x)'}]}}");

	return json_loads(g_strdelimit(text, "'", '"'), 0, NULL);
}

static json_t *rewritten(const json_t *notes)
{
	origin_auto *origin = origin__read(notes);
	check_auto *check = check__read(notes);
	json_t *again = json_object();

	origin__write(origin, again);
	check__write(check, again);
	return again;
}

static void every_key_is_read_and_written(UNUSED_STATE)
{
	json_auto_t *notes = saved_notes(), *again = rewritten(notes), *known = json_object();
	check_auto *check = check__read(notes);

	assert_true(json_equal(notes, again));
	g_clear_pointer(&check->saved, json_decref);
	check__write(check, known);
	json_object_del(json__at(notes, "check"), "later");
	assert_true(json_equal(json__at(notes, "check"), json__at(known, "check")));

	assert_int_equal(check->relation, RELATION_LACKS);
	assert_string_equal(check__value(check, 0)->field, "b");
	assert_null(check__value(check, 2));
	assert_true(check__mentions(check, "a->b") && check__mentions(check, "capable"));
	assert_false(check__mentions(check, "if (x)"));
}

static void only_a_branch_has_conditions(UNUSED_STATE)
{
	json_auto_t *notes = json_object();
	check_auto *check = check__new();

	check->frame.symbol = "f";
	check__write(check, notes);
	assert_null(json__at(notes, "check.conditions"));
	check->tested = true;
	check__write(check, notes);
	assert_true(json_is_array(json__at(notes, "check.conditions")));
}

static void damage(GRand *random, json_t *json)
{
	json_auto_t *junk = json_pack("[n i s b [] {} f]", -1, "", true, 0.5);
	const char *key;
	json_t *member;
	size_t i;

	json_array_foreach(json, i, member)
		damage(random, member);
	json_object_foreach(json, key, member) {
		if (g_rand_int_range(random, 0, 12))
			damage(random, member);
		else
			json_object_set(json, key,
					json_array_get(junk, g_rand_int_range(random, 0, 7)));
	}
}

static void what_was_read_once_stays_the_same(UNUSED_STATE)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);

	for (int round = 0; round < 1000; round++) {
		json_auto_t *notes = saved_notes(), *once = NULL, *twice = NULL;

		damage(random, notes);
		once = rewritten(notes);
		twice = rewritten(once);
		assert_true(json_equal(once, twice));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_key_is_read_and_written),
		cmocka_unit_test(only_a_branch_has_conditions),
		cmocka_unit_test(what_was_read_once_stays_the_same),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
