/* Builds a cause, and is the only code that knows its keys in JSON. */
#include "model/cause.h"

#include "util/intern.h"
#include "util/json.h"
#include "util/text.h"

static const char *const certainties[] = {
	[CERTAINTY_INFERRED] = "inferred",
	[CERTAINTY_OBSERVED] = "observed",
	[CERTAINTY_TESTED] = "tested",
	[CERTAINTY_UNKNOWN] = "unknown",
};

/* Takes @end. An argument may be the old text, so that is freed last. */
static bool replace(char **text, const char *start, char *end)
{
	char *old = *text;

	*text = g_strconcat(start ?: "", end, NULL);
	g_free(old);
	g_free(end);
	return true;
}

bool cause__set(struct cause *cause, const char *id, const char *format, ...)
{
	cause->id = intern(id);
	return replace(&cause->text, NULL, FORMAT_ARGUMENTS(format));
}

bool cause__append(struct cause *cause, const char *format, ...)
{
	return replace(&cause->text, cause->text, FORMAT_ARGUMENTS(format));
}

bool cause__advise(struct cause *cause, const char *format, ...)
{
	cause->fix.verified = false;
	return replace(&cause->fix.text, NULL, FORMAT_ARGUMENTS(format));
}

void cause__copy(struct cause *to, const struct cause *from)
{
	cause__clear(to);
	*to = *from;
	to->text = g_strdup(from->text);
	to->fix.text = g_strdup(from->fix.text);
}

bool cause__is(const struct cause *cause, const char *id)
{
	return !g_strcmp0(cause->id, id);
}

void cause__clear(struct cause *cause)
{
	g_free(cause->text);
	g_free(cause->fix.text);
	*cause = (struct cause){ 0 };
}

void cause__write(const struct cause *cause, json_t *json)
{
	if (!cause->text)
		return;
	json__put(json, "cause", json__string(cause->text));
	/* An answer that was saved without an id says nothing of its certainty either. */
	if (cause->id) {
		json__put(json, "cause_id", json__string(cause->id));
		json__put(json, "certainty", json_string(certainties[cause->certainty]));
	}
	if (!cause->fix.text) {
		json_object_del(json, "fix");
		return;
	}
	json__put(json, "fix.text", json__string(cause->fix.text));
	json__put(json, "fix.verified", json_boolean(cause->fix.verified));
}

void cause__read(struct cause *cause, const json_t *json)
{
	cause__clear(cause);
	cause->text = g_strdup(json__text(json, "cause", NULL));
	cause->id = intern(json__text(json, "cause_id", NULL));
	cause->fix.text = g_strdup(json__text(json, "fix.text", NULL));
	cause->fix.verified = json__flag(json, "fix.verified");
	cause->certainty = json__enum(json, "certainty", certainties, CERTAINTY_INFERRED);
}
