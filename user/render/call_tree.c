/* Prints a tree with the times in a column of their own, as the kernel's graph tracer does. */
#include "render/call_tree.h"

#include <inttypes.h>
#include <string.h>

#include "model/list.h"
#include "render/line.h"

static void add_source(struct text_writer *writer, const char *file, int line)
{
	if (file)
		text_writer__add(writer, TONE_FAINT, "  %s:%d",
				 strrchr(file, '/') ? strrchr(file, '/') + 1 : file, line);
}

void call_node__add(struct text_writer *writer, const struct call_node *node, unsigned depth)
{
	const struct function_result *result = &node->result;
	enum tone tone = result->kind == RETURNED_ERROR ? TONE_BAD : TONE_PLAIN;

	text_writer__add(writer, node->mark ? TONE_STRONG : TONE_PLAIN, "%*s%s", 2 * depth, "",
			 node->symbol ?: node->function);
	if (result->kind != RETURNED_VOID)
		text_writer__add(writer, tone, " = %s%s", result->text ?: "",
				 result->guessed ? "?" : "");
	if (node->count > 1)
		text_writer__add(writer, TONE_PLAIN, " (%u times)", node->count);
	add_source(writer, node->file, node->line);
}

void call_node__add_mark(struct text_writer *writer, const struct call_node *node,
			 const struct check *check)
{
	if (node->mark)
		text_writer__add(writer, TONE_BAD,
				 node->mark == MARK_CHECK ? "  <== the deciding check" :
							    "  <== the error starts here");
	if (node->mark == MARK_CHECK && check && check->line)
		text_writer__add(writer, TONE_BAD, ", at line %d", check->line);
	if (node->mark == MARK_CHECK && check && check->frame.function &&
	    check->frame.function != node->function)
		text_writer__add(writer, TONE_BAD, " in %s (inlined)", check->frame.function);
}

void call__add_success(struct text_writer *writer, const struct event *call)
{
	text_writer__add(writer, TONE_STRONG, "%s%s%s succeeded", event__verb(call),
			 call->device ? " on " : "", call->device ?: "");
	text_writer__line(writer, TONE_FAINT, " (%s, pid %u, call %" PRIu64 ")",
			  call->process->comm ?: "unknown process", call->pid, call->seq);
	text_writer__start_row(writer, "call");
	text_writer__add(writer, TONE_PLAIN, " ");
	line__add_event(writer, call);
	text_writer__end_line(writer);
}

static void add_heading(struct text_writer *writer, const struct event *call,
			const struct call_tree *tree)
{
	const char *error = call_tree__node(tree, 0)->result.error;

	text_writer__start_row(writer, "path");
	text_writer__add(writer, TONE_PLAIN, " seen when it was run again on Linux %s",
			 tree->kernel ?: "of unknown release");
	if (g_strcmp0(error, call->call.err ? errno__name(call->call.err) : NULL))
		text_writer__add(writer, TONE_STRONG, ", where it %s%s",
				 error ? "failed with " : "succeeded", error ?: "");
	text_writer__line(writer, TONE_FAINT, "; the probes add to the times");
}

void call_tree__add(struct text_writer *writer, const struct event *call)
{
	const struct diagnosis *diagnosis = event__diagnosis(call);
	const struct call_tree *tree = diagnosis->tree;
	const char *modules[CALL_TREE_MAX_DEPTH + 2] = { NULL };
	bool guessed = false;

	if (!tree)
		return;
	add_heading(writer, call, tree);
	for_each_element(const struct call_node, node, tree->nodes) {
		text_writer__add(writer, TONE_FAINT, "%10.1f us  ",
				 (double)node->duration_ns / 1000);
		call_node__add(writer, node, node->depth);
		modules[node->depth + 1] = node->module;
		if (node->module && node->module != modules[node->depth])
			text_writer__add(writer, TONE_FAINT, "  [%s]", node->module);
		call_node__add_mark(writer, node, diagnosis->check);
		text_writer__end_line(writer);
		guessed |= node->result.guessed;
	}
	if (tree->omitted)
		text_writer__line(writer, TONE_PLAIN,
				  "  Of the later functions, %" PRIu64
				  " that did not fail are left out.",
				  tree->omitted);
	if (guessed)
		text_writer__line(
			writer, TONE_FAINT,
			"  A result with a '?' is a guess: that function may return nothing.");
}
