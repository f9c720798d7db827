/* Turns constants and errnos into their names and back. */
#include "verbs/constants.h"

#include <errno.h>
#include <string.h>

#include "util/error.h"
#include "util/text.h"

/* From the kernel's <linux/errno.h>: a hook sees these before the system call's exit does. */
static const struct constant_set kernel_errnos = {
	"",
	(const struct constant[]){
		{ "ERESTARTSYS", 512 },
		{ "ERESTARTNOINTR", 513 },
		{ "ERESTARTNOHAND", 514 },
		{ "ENOIOCTLCMD", 515 },
		{ "ERESTART_RESTARTBLOCK", 516 },
		{ "EPROBE_DEFER", 517 },
		{ "ENOTSUPP", 524 },
		{ NULL, 0 },
	},
};

static const struct constant errno_aliases[] = { CONSTANT(ENOTSUP), CONSTANT(EWOULDBLOCK) };

const char *constant_set__name(const struct constant_set *set, int64_t value)
{
	for (const struct constant *constant = set->constants; constant->name; constant++)
		if (constant->value == value)
			return constant->name;
	return NULL;
}

const char *constant_set__shorten(const struct constant_set *set, const char *name)
{
	return g_str_has_prefix(name, set->prefix) ? name + strlen(set->prefix) : name;
}

int constant_set__parse(const struct constant_set *set, const char *name, int64_t *value)
{
	bool in_full = !g_ascii_strncasecmp(name, set->prefix, strlen(set->prefix));
	struct suggestion suggestion = { .word = name + (in_full ? strlen(set->prefix) : 0) };
	g_autofree char *hint = NULL;

	for (const struct constant *constant = set->constants; constant->name; constant++) {
		const char *brief = constant_set__shorten(set, constant->name);

		if (!g_ascii_strcasecmp(suggestion.word, brief)) {
			*value = constant->value;
			return 0;
		}
		suggestion__offer(&suggestion, brief);
	}
	hint = suggestion__hint(&suggestion);
	return fail(-EINVAL, "'%s' is none of the %s* constants%s", name, set->prefix, hint);
}

static const char *known_errno_name(int err)
{
	const char *name = strerrorname_np(err);

	return name ? name : constant_set__name(&kernel_errnos, err);
}

const char *errno__name(int err)
{
	const char *name = known_errno_name(err);
	char number[24];

	if (name)
		return name;
	g_snprintf(number, sizeof(number), "errno %d", CLAMP(err, -1, MAX_ERRNO + 1));
	return g_intern_string(number);
}

int errno__parse(const char *name, int *err)
{
	struct suggestion suggestion = { .word = name };
	g_autofree char *hint = NULL;
	uint64_t number;

	if (text__parse_number(name, &number) && number && number <= MAX_ERRNO) {
		*err = (int)number;
		return 0;
	}
	for (size_t i = 0; i < G_N_ELEMENTS(errno_aliases); i++) {
		*err = (int)errno_aliases[i].value;
		if (!g_ascii_strcasecmp(name, errno_aliases[i].name))
			return 0;
	}
	for (*err = 1; *err <= MAX_ERRNO; ++*err) {
		const char *known = known_errno_name(*err);

		if (!known)
			continue;
		if (!g_ascii_strcasecmp(name, known))
			return 0;
		suggestion__offer(&suggestion, known);
	}
	hint = suggestion__hint(&suggestion);
	return fail(-EINVAL, "unknown errno '%s'%s", name, hint);
}
