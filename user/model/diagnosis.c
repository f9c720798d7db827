/* Reads and writes the parts of a diagnosis together. */
#include "model/diagnosis.h"

#include "util/json.h"

void diagnosis__clear(struct diagnosis *diagnosis)
{
	origin__clear(&diagnosis->origin);
	check__clear(&diagnosis->check);
	g_clear_pointer(&diagnosis->why_unknown, g_free);
	cause__clear(&diagnosis->cause);
	call_tree__clear(&diagnosis->tree);
}

void diagnosis__read(struct diagnosis *diagnosis, const json_t *notes)
{
	diagnosis__clear(diagnosis);
	diagnosis->origin = origin__read(notes);
	diagnosis->check = check__read(notes);
	if (!diagnosis->check)
		diagnosis->why_unknown = g_strdup(json__text(notes, "check_unknown", NULL));
	cause__read(&diagnosis->cause, notes);
	diagnosis->tree = call_tree__read(notes);
}

void diagnosis__write(const struct diagnosis *diagnosis, json_t *notes)
{
	origin__write(diagnosis->origin, notes);
	check__write(diagnosis->check, notes);
	if (diagnosis->check)
		json_object_del(notes, "check_unknown");
	else
		json__put(notes, "check_unknown", json__string(diagnosis->why_unknown));
	cause__write(&diagnosis->cause, notes);
	call_tree__write(diagnosis->tree, notes);
}
