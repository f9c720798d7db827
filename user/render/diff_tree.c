/* Prints the first parting as a unified diff of two trees, and the others as a line each. */
#include "render/diff_tree.h"

#include <inttypes.h>

#include "model/list.h"
#include "render/call_tree.h"
#include "render/report.h"
#include "util/json.h"

#define MAX_STEPS 60

static void add_line(struct text_writer *writer, const struct parting *parting,
		     const struct tree_step *step, enum side side, char sign)
{
	const struct call_node *node = step->nodes[side];

	text_writer__add(writer, sign == '-' ? TONE_GOOD : TONE_BAD, "  %c ", sign);
	call_node__add(writer, node, step->depth);
	call_node__add_mark(writer, node, event__diagnosis(parting->calls[side])->check);
	text_writer__end_line(writer);
}

static void add_steps(struct text_writer *writer, const struct parting *parting)
{
	for (guint i = 0; i < MIN(parting->steps->len, MAX_STEPS); i++) {
		const struct tree_step *step = &g_array_index(parting->steps, struct tree_step, i);
		const struct call_node *good = step->nodes[GOOD], *bad = step->nodes[BAD];
		bool alike = good && bad && !step->differs && !good->mark;

		if (good && !alike)
			add_line(writer, parting, step, GOOD, '-');
		if (bad)
			add_line(writer, parting, step, BAD, alike ? ' ' : '+');
	}
	if (parting->steps->len > MAX_STEPS)
		text_writer__line(writer, TONE_FAINT, "    and %u more, which --json shows",
				  parting->steps->len - MAX_STEPS);
}

static const char *kernel_of(const struct parting *parting, enum side side)
{
	return parting->trees[side]->kernel ?: "unknown";
}

static void add_parting(struct text_writer *writer, const struct parting *parting, bool whole)
{
	text_writer__add(writer, TONE_STRONG, "  %s", event__verb(parting->calls[BAD]));
	text_writer__add(writer, TONE_FAINT, " (seq %" PRIu64 " and %" PRIu64 ")",
			 parting->calls[GOOD]->seq, parting->calls[BAD]->seq);
	text_writer__line(writer, TONE_PLAIN, ": %s", parting->text);
	if (!whole)
		return;
	add_steps(writer, parting);
	if (!g_str_equal(kernel_of(parting, GOOD), kernel_of(parting, BAD)))
		text_writer__line(
			writer, TONE_FAINT,
			"  What only one of %s and %s enters may be inlined or renamed in the other.",
			kernel_of(parting, GOOD), kernel_of(parting, BAD));
}

void tree_diff__print(FILE *out, const struct tree_diff *diff)
{
	text_writer_auto writer = text_writer__for(out);

	if (!diff->calls[GOOD]->len && !diff->calls[BAD]->len)
		return;
	text_writer__end_line(&writer);
	text_writer__line(&writer, TONE_STRONG, "Paths in the kernel (- good, + bad)");
	if (!diff->compared)
		text_writer__line(
			&writer, TONE_PLAIN,
			"  no call has a path in both ('verbtrace explain --path --call SEQ -o OUT' adds one)");
	else if (!diff->partings->len)
		text_writer__line(&writer, TONE_PLAIN,
				  "  the same for the %u call%s that %s one in both",
				  diff->compared, diff->compared == 1 ? "" : "s",
				  diff->compared == 1 ? "has" : "have");
	for_each_element(const struct parting, parting, diff->partings)
		add_parting(&writer, parting, parting == (const void *)diff->partings->data);
	text_writer__flush(&writer, out);
}

static json_t *node_json(const struct call_node *node)
{
	return node ? call_node__json(node) : json_null();
}

void tree_diff__print_json(FILE *out, const struct tree_diff *diff)
{
	for_each_element(const struct parting, parting, diff->partings) {
		json_t *json =
			json_pack("{ss ss so so sb so sI sI}", "kind", "finding", "topic", "path",
				  "name", json__string(parting->function->function), "verb",
				  json__string(event__verb(parting->calls[BAD])), "decisive",
				  parting->decisive, "text", json__string(parting->text),
				  "good_seq", (json_int_t)parting->calls[GOOD]->seq, "bad_seq",
				  (json_int_t)parting->calls[BAD]->seq);

		for_each_element(const struct tree_step, step, parting->steps)
			json__append(json, "steps",
				     json_pack("{so so sb}", "good", node_json(step->nodes[GOOD]),
					       "bad", node_json(step->nodes[BAD]), "differs",
					       step->differs));
		report__print_json_line(out, json);
	}
}
