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
	uint32_t offset; /* in the text; it also gives the order in which they were added */
	uint32_t size;
};

struct notes {
	GArray *index;
	GByteArray *text;
};

struct notes *notes__new(void)
{
	struct notes *notes = g_new(struct notes, 1);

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

static int compare_notes(const void *left, const void *right)
{
	const struct note *a = left, *b = right;

	if (a->seq != b->seq)
		return a->seq < b->seq ? -1 : 1;
	return (a->offset > b->offset) - (a->offset < b->offset);
}

void notes__sort(struct notes *notes)
{
	g_array_sort(notes->index, compare_notes);
}

static size_t first_note_from(const struct notes *notes, uint64_t seq)
{
	size_t low = 0, high = notes->index->len;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (note_at(notes, middle)->seq < seq)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

size_t notes__move_into(struct notes *notes, uint64_t seq, json_t **json)
{
	size_t length = 0;

	for (size_t i = first_note_from(notes, seq); i < notes->index->len; i++) {
		struct note *note = note_at(notes, i);
		json_t *added;

		/* A forged file could repeat one seq to have its notes parsed again and again. */
		if (note->seq != seq || !note->size || length > RECORD_LAYOUT_MAX_SIZE)
			break;
		added = record_layout__read_json(notes->text->data + note->offset, note->size);
		length += note->size;
		note->size = 0;
		if (*json)
			json_object_update_new(*json, added);
		else
			*json = added;
	}
	return length;
}
