/* Parses the options by which `trace` and `report` choose what to show. */
#include "cli/filtering.h"

#include <errno.h>

#include "drivers/driver.h"
#include "recording/probes/library_sites.h"
#include "util/each.h"
#include "util/error.h"
#include "util/text.h"

struct filter asked_filter;

/* The verbs that a call can have and the table lacks: the vendors' and the libraries' own. */
static GPtrArray *other_verbs(void)
{
	GPtrArray *names = library_sites__verbs();

	for_each_driver(driver)
		for (const struct verb *verb = driver->methods; verb && verb->name; verb++)
			g_ptr_array_add(names, (char *)verb->name);
	g_ptr_array_add(names, "unknown");
	return names;
}

static int find_verb(const char *word, const char **name)
{
	g_autoptr(GPtrArray) others = other_verbs();
	g_autofree char *lower = g_ascii_strdown(word, -1);
	struct suggestion suggestion = { .word = lower +
						 (g_str_has_prefix(lower, "ibv_") ? 4 : 0) };
	g_autofree char *hint = NULL;
	const struct verb *verb;
	int err = verb__parse(word, &verb);

	if (!err) {
		*name = verb->name;
		return 0;
	}
	for_each_verb(known)
		suggestion__offer(&suggestion, known->name);
	for_each_pointer(const char, other, others)
		suggestion__offer(&suggestion, other);
	if (!suggestion.best || verb__named(suggestion.best))
		return err;
	*name = suggestion.best;
	hint = suggestion__hint(&suggestion);
	return suggestion.distance ? fail(err, "unknown verb '%s'%s", word, hint) : 0;
}

/* Adds the words of @list to *@set, each under the name that @find gives it if that is set. */
static int add_names(GHashTable **set, const char *list, const char *option,
		     int (*find)(const char *word, const char **name))
{
	g_auto(GStrv) words = g_strsplit(*list ? list : ",", ",", -1);

	*set = *set ?: g_hash_table_new(g_str_hash, g_str_equal);
	for (char **word = words; *word; word++) {
		const char *name = g_strstrip(*word);

		if (!*name)
			return fail(-EINVAL, "%s takes names with commas between them, not '%s'",
				    option, list);
		if (find && find(*word, &name))
			return -EINVAL;
		g_hash_table_add(*set, (char *)g_intern_string(name));
	}
	return 0;
}

static int parse_verbs(const char *text)
{
	return add_names(&asked_filter.verbs, text, "-e", find_verb);
}

static int parse_devices(const char *text)
{
	return add_names(&asked_filter.devices, text, "-d", NULL);
}

static int parse_slower(const char *text)
{
	if (!text__parse_duration(text, &asked_filter.slower_ns))
		return fail(-EINVAL, "--slower takes a time such as 10ms or 1s, not '%s'", text);
	return 0;
}

/* People have the path from /proc/PID/cgroup, or from the cgroup file system. */
static int parse_cgroup(const char *text)
{
	static const char *const mounts[] = { "/sys/fs/cgroup/unified", "/sys/fs/cgroup", "" };
	g_autofree char *whole = g_canonicalize_filename(text, "/");
	const char *const *mount = mounts;
	const char *path;

	if (!*text)
		return fail(-EINVAL, "--cgroup takes a path such as /system.slice/app.service");
	while (!filter__has_cgroup(&(struct filter){ .cgroup = *mount }, whole))
		mount++;
	path = whole + strlen(*mount);
	asked_filter.cgroup = g_intern_string(g_str_equal(path, "/") ? "" : path);
	return 0;
}

const struct cli_option filter_options[] = {
	{ 'e', "verb", "VERB[,VERB]", "only these verbs", .parse = parse_verbs },
	{ 0, "failed", NULL, "only real failures, error events, findings and losses",
	  .flag = &asked_filter.failed },
	{ 'd', "device", "DEVICE", "only this device", .parse = parse_devices },
	{ 0, "slower", "TIME", "only calls that took at least TIME, such as 10ms",
	  .parse = parse_slower },
	{ 0, "cgroup", "PATH", "only processes in this cgroup or below it", .parse = parse_cgroup },
	{ 0 },
};

void filtering__check_devices(char *const *known, const char *where)
{
	g_autofree char *list = g_strjoinv(", ", (char **)known);

	if (!asked_filter.devices)
		return;
	for_each_value(const char, name, asked_filter.devices)
		if (!g_strv_contains((const char *const *)known, name))
			cli__say("there is no device '%s' %s (there is %s)", name, where,
				 *list ? list : "none");
}
