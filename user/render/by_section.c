/* Sorts groups of failures by the section that they are in, and sums each section up in a line. */
#include "render/by_section.h"

#include <inttypes.h>

#define WIDEST_NAME 48
#define MOST_IN_LINE 3

bool by_section__have_failures(const struct summary *summary)
{
	for_each_pointer(const struct failure_group, group, summary->groups)
		if (group->first->mark)
			return true;
	return false;
}

/* An array for each section, of its groups. */
static GPtrArray *split(const struct summary *summary)
{
	GPtrArray *sections = g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref);
	g_autoptr(GHashTable) by_mark = g_hash_table_new(NULL, NULL);

	for_each_pointer(struct failure_group, group, summary->groups) {
		GPtrArray *section = g_hash_table_lookup(by_mark, group->first->mark);

		if (!section) {
			g_ptr_array_add(sections, section = g_ptr_array_new());
			g_hash_table_insert(by_mark, (char *)group->first->mark, section);
		}
		g_ptr_array_add(section, group);
	}
	return sections;
}

GPtrArray *by_section__order_groups(const struct summary *summary)
{
	g_autoptr(GPtrArray) sections = split(summary);
	GPtrArray *groups = g_ptr_array_new();

	for_each_pointer(GPtrArray, section, sections)
		g_ptr_array_extend(groups, section, NULL, NULL);
	return groups;
}

static const char *name_of(const GPtrArray *section)
{
	return ((const struct failure_group *)section->pdata[0])->first->mark ?: "(no section)";
}

/* "create_qp EINVAL (call 12)". */
static void add_brief(struct text_writer *writer, const struct failure_group *group)
{
	const struct event *event = group->first;

	if (event->kind == EVENT_CALL)
		text_writer__add(writer, TONE_PLAIN, "%s ", event__verb(event));
	text_writer__add(writer, TONE_BAD, "%s",
			 event->kind == EVENT_LOST ? "lost events" : event__outcome(event));
	text_writer__add(writer, TONE_FAINT, " (call %" PRIu64, event->seq);
	if (group->count > 1)
		text_writer__add(writer, TONE_FAINT, ", %" PRIu64 " times", group->count);
	text_writer__add(writer, TONE_FAINT, ")");
}

static void add_section(struct text_writer *writer, const GPtrArray *section, int width)
{
	uint64_t more = 0;

	text_writer__add(writer, TONE_STRONG, "%-*s", width, name_of(section));
	for (guint i = 0; i < section->len; i++) {
		const struct failure_group *group = section->pdata[i];

		if (i >= MOST_IN_LINE) {
			more += group->count;
			continue;
		}
		text_writer__add(writer, TONE_PLAIN, i ? ", " : "  ");
		add_brief(writer, group);
	}
	if (more)
		text_writer__add(writer, TONE_PLAIN, " and %" PRIu64 " more", more);
	text_writer__end_line(writer);
}

void by_section__add_table(struct text_writer *writer, const struct summary *summary, unsigned most)
{
	g_autoptr(GPtrArray) sections = split(summary);
	int width = 0;

	if (!by_section__have_failures(summary))
		return;
	for_each_pointer(const GPtrArray, section, sections)
		width = MAX(width, (int)MIN(strlen(name_of(section)), WIDEST_NAME));
	text_writer__end_line(writer);
	text_writer__line(writer, TONE_STRONG, "Failures by section");
	for (guint i = 0; i < MIN(sections->len, most); i++)
		add_section(writer, sections->pdata[i], width);
	if (sections->len > most)
		text_writer__line(writer, TONE_PLAIN,
				  "and %u more sections: see 'verbtrace report --failed'",
				  sections->len - most);
}
