/* Holds late notes as text, sorted by seq. Calls that got the same notes share one copy. */
#include "recording/trace/notes.h"

#include <errno.h>
#include <string.h>

#include "recording/trace/record_layout.h"
#include "util/error.h"

#define MAX_NOTES 4000000
#define MAX_TEXT_MIB 32

struct note {
	uint64_t seq;
	uint32_t offset; /* in the text */
	uint32_t size;
};

struct notes {
	GArray *index;
	GByteArray *text;
	guint next; /* in the index, once it is sorted */
};

struct notes *notes__new(void)
{
	struct notes *notes = g_new0(struct notes, 1);

	notes->index = g_array_new(FALSE, FALSE, sizeof(struct note));
	notes->text = g_byte_array_new();
	return notes;
}

void notes__free(struct notes *notes)
{
	g_array_unref(notes->index);
	g_byte_array_unref(notes->text);
	g_free(notes);
}

static struct note *note_at(const struct notes *notes, size_t i)
{
	return &g_array_index(notes->index, struct note, i);
}

int notes__add(struct notes *notes, const struct entry *entry)
{
	const struct note *last = notes->index->len ? note_at(notes, notes->index->len - 1) : NULL;
	struct note note = { entry->seq, notes->text->len, (uint32_t)entry->size };

	if (last && last->size == note.size &&
	    !memcmp(notes->text->data + last->offset, entry->image, note.size))
		note.offset = last->offset;
	if (notes->index->len == MAX_NOTES || note.offset + note.size > MAX_TEXT_MIB << 20)
		return fail(-EFBIG, "its added notes are over the limit of %d notes or %d MiB",
			    MAX_NOTES, MAX_TEXT_MIB);
	if (note.offset == notes->text->len)
		g_byte_array_append(notes->text, entry->image, note.size);
	g_array_append_val(notes->index, note);
	return 0;
}

/* The sort is stable, so the notes of one seq stay in the order in which they were added. */
static int compare_notes(const void *left, const void *right)
{
	const struct note *a = left, *b = right;

	return (a->seq > b->seq) - (a->seq < b->seq);
}

void notes__sort(struct notes *notes)
{
	g_array_sort(notes->index, compare_notes);
}

size_t notes__move_into(struct notes *notes, uint64_t seq, json_t **json)
{
	size_t length = 0;

	while (notes->next < notes->index->len && note_at(notes, notes->next)->seq <= seq) {
		const struct note *note = note_at(notes, notes->next++);
		json_t *added;

		if (note->seq != seq || length > RECORD_LAYOUT_MAX_SIZE)
			continue;
		added = record_layout__read_json(notes->text->data + note->offset, note->size);
		length += note->size;
		if (*json)
			json_object_update_new(*json, added);
		else
			*json = added;
	}
	return length;
}
