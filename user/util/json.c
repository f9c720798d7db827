/* Reads and builds JSON trees by dotted path. */
#include "util/json.h"

#include <stdarg.h>
#include <string.h>

json_t *json__at(const json_t *root, const char *path)
{
	for (const char *dot; (dot = strchr(path, '.')); path = dot + 1)
		root = json_object_getn(root, path, (size_t)(dot - path));
	return json_object_get(root, path);
}

const char *json__text(const json_t *root, const char *path, const char *absent)
{
	const char *text = json_string_value(json__at(root, path));

	return text ? text : absent;
}

int64_t json__number(const json_t *root, const char *path, int64_t absent)
{
	const json_t *member = json__at(root, path);

	return json_is_integer(member) ? json_integer_value(member) : absent;
}

bool json__flag(const json_t *root, const char *path)
{
	const json_t *member = json__at(root, path);

	return json_is_true(member);
}

bool json__is_text(const json_t *root, const char *path, const char *text)
{
	return text && !g_strcmp0(json__text(root, path, NULL), text);
}

json_t *json__find_text(const json_t *array, const char *key, const char *text)
{
	json_t *element;
	size_t i;

	json_array_foreach(array, i, element)
		if (json__is_text(element, key, text))
			return element;
	return NULL;
}

json_t *json__find_number(const json_t *array, const char *key, int64_t number)
{
	json_t *element;
	size_t i;

	json_array_foreach(array, i, element)
		if (json__number(element, key, ~number) == number)
			return element;
	return NULL;
}

void json__put(json_t *root, const char *path, json_t *value)
{
	if (!value)
		return;
	for (const char *dot; (dot = strchr(path, '.')); path = dot + 1) {
		json_t *next = json_object_getn(root, path, (size_t)(dot - path));

		if (!json_is_object(next)) {
			next = json_object();
			if (json_object_setn_new(root, path, (size_t)(dot - path), next))
				next = NULL;
		}
		root = next;
	}
	json_object_set_new(root, path, value);
}

json_t *json__string(const char *text)
{
	g_autofree char *valid = text ? g_utf8_make_valid(text, -1) : NULL;

	return json_string(valid);
}

json_t *json__format(const char *format, ...)
{
	g_autofree char *text = NULL;
	va_list args;

	va_start(args, format);
	text = g_strdup_vprintf(format, args);
	va_end(args);
	return json__string(text);
}

void json__drop(gpointer json)
{
	json_decref(json);
}
