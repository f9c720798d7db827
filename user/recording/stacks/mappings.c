/* Remembers which files processes have mapped for execution. */
#include "recording/stacks/mappings.h"

#include <glib.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include "model/list.h"
#include "util/clock.h"
#include "util/process.h"

#define MAX_ANCESTORS 32
#define MAX_MAPPINGS 4096

/* Reference counted, since a child has its parent's mappings until it executes a program. */
struct address_space {
	uint32_t pid;
	GPtrArray *mappings;
	struct address_space *parent;
	uint64_t forked;
	uint64_t exited;
	bool read_from_proc;
	bool incomplete;
};

struct mappings {
	GHashTable *spaces; /* by pid */
	uint64_t last_loss; /* when the ring was last known to have dropped records */
};

static void release_space(void *space);

static void clear_space(void *data)
{
	struct address_space *space = data;

	g_ptr_array_unref(space->mappings);
	if (space->parent)
		release_space(space->parent);
}

static void release_space(void *space)
{
	g_rc_box_release_full(space, clear_space);
}

/* The space of whichever process has @pid at @time, made if need be. */
static struct address_space *space_at(struct mappings *mappings, uint32_t pid, uint64_t time)
{
	struct address_space *space = g_hash_table_lookup(mappings->spaces, GUINT_TO_POINTER(pid));

	if (space && (!space->exited || space->exited >= time))
		return space;
	space = g_rc_box_new0(struct address_space);
	space->pid = pid;
	space->mappings = g_ptr_array_new_with_free_func(g_free);
	g_hash_table_replace(mappings->spaces, GUINT_TO_POINTER(pid), space);
	return space;
}

static void add_mapping(struct address_space *space, const struct mapped_file *facts,
			const char *path)
{
	struct mapped_file *mapping;

	space->incomplete |= space->mappings->len >= MAX_MAPPINGS;
	if (path[0] != '/' || space->mappings->len >= MAX_MAPPINGS)
		return;
	mapping = g_malloc(sizeof(*mapping) + strlen(path) + 1);
	*mapping = *facts;
	strcpy(mapping->path, path);
	g_ptr_array_add(space->mappings, mapping);
}

void mappings__take_code(struct mappings *mappings, const struct ring_code *record, size_t size)
{
	struct mapped_file facts = { record->start, record->end, record->offset, record->inode,
				     record->header.time };
	struct address_space *space = space_at(mappings, record->pid, facts.time);
	g_autoptr(GString) path = g_string_new(NULL);

	for (const char *name = record->names; name < (const char *)record + size;
	     name += strlen(name) + 1)
		g_string_prepend_c(g_string_prepend(path, name), '/');
	if (record->whole)
		add_mapping(space, &facts, path->str);
	else
		space->incomplete = true;
}

void mappings__take_fork(struct mappings *mappings, const struct ring_fork *record)
{
	struct address_space *space;

	if (!record->pid || !record->parent)
		return;
	g_hash_table_remove(mappings->spaces, GUINT_TO_POINTER(record->pid));
	space = space_at(mappings, record->pid, 0);
	space->parent = g_rc_box_acquire(space_at(mappings, record->parent, 0));
	space->forked = record->header.time;
}

void mappings__note_exit(struct mappings *mappings, uint32_t pid, uint64_t time)
{
	space_at(mappings, pid, 0)->exited = time;
}

void mappings__note_loss(struct mappings *mappings)
{
	mappings->last_loss = clock__now();
}

struct mappings *mappings__new(void)
{
	struct mappings *mappings = g_new0(struct mappings, 1);

	mappings->spaces = g_hash_table_new_full(NULL, NULL, NULL, release_space);
	return mappings;
}

void mappings__free(struct mappings *mappings)
{
	if (!mappings)
		return;
	g_hash_table_unref(mappings->spaces);
	g_free(mappings);
}

static gboolean exited_before(void *pid G_GNUC_UNUSED, void *data, void *time)
{
	const struct address_space *space = data;

	return space->exited && space->exited < *(uint64_t *)time;
}

void mappings__forget(struct mappings *mappings, uint64_t time)
{
	g_hash_table_foreach_remove(mappings->spaces, exited_before, &time);
}

/* Reads the next line of a /proc/PID/maps. The path is in @line, and may be empty. */
static const char *next_in_proc(FILE *maps, char line[static PATH_MAX], struct mapped_file *facts,
				bool *executable)
{
	char prot[5];
	int path = 0;

	if (!maps || !fgets(line, PATH_MAX, maps) ||
	    sscanf(line, "%" SCNx64 "-%" SCNx64 " %4s %" SCNx64 " %*s %" SCNu64 " %n",
		   &facts->start, &facts->end, prot, &facts->offset, &facts->inode, &path) != 5)
		return NULL;
	*executable = prot[2] == 'x';
	return g_strchomp(line + path);
}

static FILE *open_maps(uint32_t pid)
{
	g_autofree char *path = process__path(pid, "maps");

	return path ? fopen(path, "re") : NULL;
}

static void read_from_proc(struct address_space *space, uint32_t pid)
{
	FILE *maps = open_maps(pid);
	struct mapped_file facts = { 0 };
	char line[PATH_MAX];
	const char *path;
	bool executable;

	space->read_from_proc = true;
	while ((path = next_in_proc(maps, line, &facts, &executable)))
		if (executable)
			add_mapping(space, &facts, path);
	if (maps)
		fclose(maps);
}

void mappings__read_running(struct mappings *mappings, uint32_t pid)
{
	struct address_space *space = space_at(mappings, pid, clock__now());

	if (space->read_from_proc)
		return;
	read_from_proc(space, pid);
	if (!space->mappings->len)
		g_hash_table_remove(mappings->spaces, GUINT_TO_POINTER(pid));
}

char *mappings__live_path(uint32_t pid, uint64_t address)
{
	FILE *maps = open_maps(pid);
	char line[PATH_MAX];
	struct mapped_file facts;
	const char *path;
	bool executable;

	while ((path = next_in_proc(maps, line, &facts, &executable)))
		if (facts.start <= address && address < facts.end)
			break;
	if (maps)
		fclose(maps);
	return path && path[0] == '/' ? g_strdup(path) : NULL;
}

static const struct mapped_file *search(const struct address_space *space, uint64_t address,
					uint64_t time)
{
	for (int depth = 0; space && depth < MAX_ANCESTORS; depth++, space = space->parent) {
		const struct mapped_file *latest = NULL;

		for_each_pointer(const struct mapped_file, mapping, space->mappings)
			if (mapping->start <= address && address < mapping->end &&
			    mapping->time <= time && (!latest || mapping->time >= latest->time))
				latest = mapping;
		if (latest)
			return latest;
		time = MIN(time, space->forked);
	}
	return NULL;
}

const struct mapped_file *mappings__find(struct mappings *mappings, uint32_t pid, uint64_t address,
					 uint64_t time)
{
	struct address_space *space;
	const struct mapped_file *found;

	space = space_at(mappings, pid, 0);
	found = search(space, address, time);
	if (found || space->read_from_proc)
		return found;
	read_from_proc(space, pid);
	/* Nothing else would ever remove the space of a process that is long gone. */
	if (!space->mappings->len && !space->exited)
		space->exited = time;
	return search(space, address, time);
}

static const struct address_space *latest_space(struct mappings *mappings, uint32_t pid)
{
	return g_hash_table_lookup(mappings->spaces, GUINT_TO_POINTER(pid));
}

enum presence mappings__has_file(struct mappings *mappings, uint32_t pid, bool inherited,
				 const char *prefix)
{
	const struct address_space *space = latest_space(mappings, pid);
	bool complete = space;

	for (int depth = 0; space && depth < (inherited ? MAX_ANCESTORS : 1);
	     depth++, space = space->parent) {
		for_each_pointer(const struct mapped_file, mapping, space->mappings)
			if (g_str_has_prefix(strrchr(mapping->path, '/') + 1, prefix))
				return MAPPED;
		complete &= !space->incomplete && mappings->last_loss <= space->forked;
	}
	return complete ? NOT_MAPPED : MAYBE_MAPPED;
}

bool mappings__ancestor(struct mappings *mappings, uint32_t pid, int depth, uint32_t *ancestor,
			uint64_t *forked)
{
	const struct address_space *space = latest_space(mappings, pid);

	for (int i = 0; space && i < depth; i++)
		space = space->parent;
	if (!space || !space->parent || depth >= MAX_ANCESTORS)
		return false;
	*ancestor = space->parent->pid;
	*forked = space->forked;
	return true;
}
