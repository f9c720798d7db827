/* Reads and builds JSON trees by dotted path. */
#include "util/json.h"

#include <string.h>

#include "util/text.h"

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

int json__index(const json_t *root, const char *path, const char *const *names, int count,
		int absent)
{
	const char *text = json__text(root, path, NULL);

	for (int i = 0; text && i < count; i++)
		if (!g_strcmp0(names[i], text))
			return i;
	return absent;
}

json_t *json__find_text(const json_t *array, const char *key, const char *text)
{
	for_each_json(element, array)
		if (json__is_text(element, key, text))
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

void json__append(json_t *root, const char *path, json_t *item)
{
	if (!json__at(root, path))
		json__put(root, path, json_array());
	json_array_append_new(json__at(root, path), item);
}

json_t *json__string(const char *text)
{
	g_autofree char *valid = text ? g_utf8_make_valid(text, -1) : NULL;

	return json_string(valid);
}

json_t *json__format(const char *format, ...)
{
	g_autofree char *text = FORMAT_ARGUMENTS(format);

	return json__string(text);
}

void json__drop(gpointer json)
{
	json_decref(json);
}
