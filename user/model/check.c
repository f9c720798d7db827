/* Builds a check, and is the only code that knows its keys in JSON. */
#include "model/check.h"

#include <string.h>

#include "model/list.h"
#include "util/intern.h"
#include "util/json.h"

static const char *const relations[] = {
	[RELATION_EQUAL] = "==",	[RELATION_NOT_EQUAL] = "!=",
	[RELATION_LESS] = "<",		[RELATION_LESS_OR_EQUAL] = "<=",
	[RELATION_GREATER] = ">",	[RELATION_GREATER_OR_EQUAL] = ">=",
	[RELATION_WITHIN] = "within",	[RELATION_OUTSIDE] = "outside",
	[RELATION_HAS] = "has",		[RELATION_LACKS] = "lacks",
	[RELATION_LEAVES] = "leaves",	[RELATION_DOES_NOT_LEAVE] = "does not leave",
	[RELATION_SELECTS] = "selects", [RELATION_RETURNED] = "returned",
	[RELATION_SETS] = "sets",
};

const char *relation__name(enum relation relation)
{
	return relations[relation];
}

#define new_array(type) g_array_new(false, false, sizeof(type))

struct check *check__new(void)
{
	struct check *check = g_new(struct check, 1);

	*check = (struct check){
		.text = "?",
		.values = new_array(struct check_value),
		.other_names = g_ptr_array_new(),
		.set = new_array(int64_t),
		.bit_names = g_ptr_array_new(),
		.callee_arguments = new_array(struct check_value),
		.conditions = g_ptr_array_new_with_free_func((GDestroyNotify)check__free),
		.callers = g_ptr_array_new_with_free_func((GDestroyNotify)check__free),
		.arguments = new_array(struct check_value),
		.inlined = new_array(struct source_position),
		.source = new_array(struct source_line),
	};
	return check;
}

void check__free(struct check *check)
{
	if (!check)
		return;
	g_array_unref(check->values);
	g_ptr_array_unref(check->other_names);
	g_array_unref(check->set);
	g_ptr_array_unref(check->bit_names);
	g_array_unref(check->callee_arguments);
	g_ptr_array_unref(check->conditions);
	g_ptr_array_unref(check->callers);
	g_array_unref(check->arguments);
	g_array_unref(check->inlined);
	g_array_unref(check->source);
	json_decref(check->saved);
	g_free(check);
}

void check__clear(struct check **check)
{
	g_clear_pointer(check, check__free);
}

const struct check_value *check__value(const struct check *check, size_t index)
{
	if (!check || index >= check->values->len)
		return NULL;
	return &g_array_index(check->values, struct check_value, index);
}

static gboolean contains(gconstpointer name, gconstpointer word)
{
	return name && strstr(name, word);
}

bool check__mentions(const struct check *check, const char *word)
{
	if (!check)
		return false;
	for_each_element(const struct check_value, value, check->values)
		if (contains(value->name, word) || contains(value->symbol, word))
			return true;
	for (guint i = 0; i < check->conditions->len; i++)
		if (check__mentions(check->conditions->pdata[i], word))
			return true;
	return contains(check->callee, word) ||
	       g_ptr_array_find_with_equal_func(check->other_names, word, contains, NULL) ||
	       g_ptr_array_find_with_equal_func(check->bit_names, word, contains, NULL);
}

static json_t *write_values(const GArray *values)
{
	json_t *array = json_array();

	for_each_element(const struct check_value, value, values) {
		json_t *json = json_pack("{s:o,s:I}", "name", json__string(value->name), "value",
					 (json_int_t)value->value);

		json__put(json, "field", json__string(value->field));
		json__put(json, "symbol", json__string(value->symbol));
		json__put(json, "constant", value->constant ? json_true() : NULL);
		json__put(json, "unnamed", value->unnamed ? json_true() : NULL);
		json__put(json, "derived", value->derived ? json_true() : NULL);
		json_array_append_new(array, json);
	}
	return array;
}

static json_t *write_names(const GPtrArray *names)
{
	json_t *array = json_array();

	for (guint i = 0; i < names->len; i++)
		json_array_append_new(array, json__string(names->pdata[i]));
	return array;
}

static void write_line(json_t *json, const char *file, int line)
{
	if (!file)
		return;
	json__put(json, "file", json__string(file));
	json__put(json, "line", json_integer(line));
}

static void write_source(const struct check *check, json_t *json)
{
	write_line(json, check->file, check->line);
	for_each_element(const struct source_position, position, check->inlined) {
		json_t *item = json_object();

		json__put(item, "function", json__string(position->function));
		write_line(item, position->file, position->line);
		json__append(json, "inlined", item);
	}
	for_each_element(const struct source_line, line, check->source)

		json__append(json, "source",
			     json_pack("{s:i,s:o}", "line", line->line, "text",
				       json__string(line->text)));
}

static void write_operands(const struct check *check, json_t *json)
{
	json__put(json, "values", write_values(check->values));
	if (check->other_names->len)
		json__put(json, "other_names", write_names(check->other_names));
	if (check->has_range) {
		json__put(json, "range.low", json_integer(check->low));
		json__put(json, "range.high", json_integer(check->high));
	}
	for (guint i = 0; i < check->set->len; i++)
		json__append(json, "set", json_integer(g_array_index(check->set, int64_t, i)));
	if (check->has_bits) {
		json__put(json, "bits", json_integer(check->bits));
		json__put(json, "bit_names", write_names(check->bit_names));
	}
	json__put(json, "callee", json__string(check->callee));
	if (check->relation == RELATION_RETURNED)
		json__put(json, "callee_arguments", write_values(check->callee_arguments));
}

static json_t *write_check(const struct check *check)
{
	json_t *json = json_object();

	json__put(json, "text", json__string(check->text));
	json__put(json, "relation", json__string(relations[check->relation]));
	write_operands(check, json);
	frame__write(&check->frame, json);
	json__put(json, "branchless", check->branchless ? json_true() : NULL);
	if (check->frame.symbol)
		json__put(json, "arguments", write_values(check->arguments));
	if (check->tested)
		json__put(json, "conditions", json_array());
	for (guint i = 0; i < check->conditions->len; i++)
		json__append(json, "conditions", write_check(check->conditions->pdata[i]));
	for (guint i = 0; i < check->callers->len; i++)
		json__append(json, "callers", write_check(check->callers->pdata[i]));
	write_source(check, json);
	json_object_update_missing(json, check->saved);
	return json;
}

void check__write(const struct check *check, json_t *notes)
{
	if (check)
		json__put(notes, "check", write_check(check));
}

static const char *read_text(const json_t *json, const char *key, const char *absent)
{
	return intern(json__text(json, key, absent));
}

static void read_values(GArray *values, const json_t *array)
{
	for_each_json(json, array) {
		struct check_value value = {
			read_text(json, "name", "?"),	 read_text(json, "field", NULL),
			read_text(json, "symbol", NULL), json__number(json, "value", 0),
			json__flag(json, "constant"),	 json__flag(json, "derived"),
			json__flag(json, "unnamed")
		};

		if (json_is_integer(json__at(json, "value")))
			g_array_append_val(values, value);
	}
}

static void read_names(GPtrArray *names, const json_t *array)
{
	for_each_json(json, array)
		if (json_is_string(json))
			g_ptr_array_add(names, (gpointer)intern(json_string_value(json)));
}

static void read_source(struct check *check, const json_t *json)
{
	check->file = read_text(json, "file", NULL);
	check->line = json__number(json, "line", 0);
	for_each_json(item, json__at(json, "inlined")) {
		struct source_position position = { read_text(item, "function", "?"),
						    read_text(item, "file", NULL),
						    json__number(item, "line", 0) };

		g_array_append_val(check->inlined, position);
	}
	for_each_json(item, json__at(json, "source")) {
		struct source_line line = { json__number(item, "line", 0),
					    read_text(item, "text", "") };

		g_array_append_val(check->source, line);
	}
}

static void read_operands(struct check *check, const json_t *json)
{
	read_values(check->values, json__at(json, "values"));
	read_names(check->other_names, json__at(json, "other_names"));
	check->has_range = json_is_object(json__at(json, "range"));
	check->low = json__number(json, "range.low", 0);
	check->high = json__number(json, "range.high", 0);
	for_each_json(item, json__at(json, "set"))
		g_array_append_vals(check->set, &(int64_t){ json_integer_value(item) }, 1);
	check->has_bits = json_is_integer(json__at(json, "bits"));
	check->bits = json__number(json, "bits", 0);
	read_names(check->bit_names, json__at(json, "bit_names"));
	check->callee = read_text(json, "callee", NULL);
	read_values(check->callee_arguments, json__at(json, "callee_arguments"));
}

/* A caller has conditions, and they have none. A stranger's file may nest them without end. */
static struct check *read_check(json_t *json, unsigned depth)
{
	struct check *check = check__new();

	check->saved = json_incref(json);
	check->text = read_text(json, "text", "?");
	check->relation = json__enum(json, "relation", relations, RELATION_UNKNOWN);
	read_operands(check, json);
	check->frame = frame__read(json);
	check->tested = json__at(json, "conditions") != NULL;
	check->branchless = json__flag(json, "branchless");
	read_values(check->arguments, json__at(json, "arguments"));
	read_source(check, json);
	if (!depth)
		return check;
	for_each_json(item, json__at(json, "conditions"))
		g_ptr_array_add(check->conditions, read_check(item, 0));
	for_each_json(item, json__at(json, "callers"))
		g_ptr_array_add(check->callers, read_check(item, depth - 1));
	return check;
}

struct check *check__read(const json_t *notes)
{
	json_t *json = json__at(notes, "check");

	return json_is_object(json) ? read_check(json, 2) : NULL;
}
