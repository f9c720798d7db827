/*
 * Nesting comes from the order of entries and returns alone. A function that ends in a tail call
 * has its return reported right after its callee's, so it needs no special case.
 */
#include "reproduction/tree/build.h"

#include <errno.h>
#include <string.h>

#include "model/list.h"
#include "recording/ftrace/ftrace.h"
#include "util/error.h"

/* Past this many nodes, the rest of the room is kept for functions that fail, and their callers. */
#define ROOM_FOR_SUCCESSES (CALL_TREE_MAX_NODES - 1000)

/* A function that has yet to return. */
struct open_function {
	const struct traced_function *function;
	uint64_t entered;
	unsigned index;
	unsigned last_callee; /* the index of the latest that has returned, or 0 */
};

struct builder {
	struct call_tree *tree;
	struct open_function stack[CALL_TREE_MAX_DEPTH];
	unsigned depth;
	int err;
};

static bool are_alike(const struct call_node *a, const struct call_node *b, bool is_callee)
{
	return a->function == b->function && a->symbol == b->symbol && a->module == b->module &&
	       a->file == b->file && a->depth == b->depth && a->result.kind == b->result.kind &&
	       a->result.text == b->result.text && (!is_callee || a->count == b->count);
}

/* Adds the last call of @tree, from @index on, to the one at @before if it repeats that. */
static bool fold(struct call_tree *tree, unsigned before, unsigned index)
{
	unsigned size = tree->nodes->len - index;

	if (index - before != size)
		return false;
	for (unsigned i = 0; i < size; i++)
		if (!are_alike(call_tree__node(tree, before + i), call_tree__node(tree, index + i),
			       i))
			return false;
	for (unsigned i = 0; i < size; i++)
		call_tree__node(tree, before + i)->duration_ns +=
			call_tree__node(tree, index + i)->duration_ns;
	call_tree__node(tree, before)->count++;
	g_array_set_size(tree->nodes, index);
	return true;
}

static int enter(struct builder *builder, const struct traced_function *function, uint64_t time)
{
	struct call_node node = function->node;

	if (builder->depth == CALL_TREE_MAX_DEPTH ||
	    builder->tree->nodes->len == CALL_TREE_MAX_NODES)
		return fail(-E2BIG, "it has over %d functions or %d levels, which is the limit",
			    CALL_TREE_MAX_NODES, CALL_TREE_MAX_DEPTH);
	node.depth = builder->depth;
	node.count = 1;
	builder->stack[builder->depth++] =
		(struct open_function){ function, time, builder->tree->nodes->len };
	g_array_append_val(builder->tree->nodes, node);
	return 0;
}

static int leave(struct builder *builder, const struct traced_function *function,
		 const struct ftrace_entry *entry)
{
	const struct open_function *open = &builder->stack[--builder->depth];
	struct call_tree *tree = builder->tree;
	struct call_node *node = call_tree__node(tree, open->index);
	struct open_function *caller;

	if (open->function->address != function->address)
		return fail(-EAGAIN, "the return of %s or the entry of %s was not seen",
			    node->function, function->node.function);
	node->duration_ns = entry->time - open->entered;
	node->result = traced_function__result(function, entry->result, builder->err);
	if (!builder->depth)
		return 0;
	caller = &builder->stack[builder->depth - 1];
	if (caller->last_callee && fold(tree, caller->last_callee, open->index))
		return 0;
	if (open->index >= ROOM_FOR_SUCCESSES && open->index == tree->nodes->len - 1 &&
	    node->result.kind != RETURNED_ERROR) {
		g_array_set_size(tree->nodes, open->index);
		tree->omitted++;
		caller->last_callee = 0;
	} else {
		caller->last_callee = open->index;
	}
	return 0;
}

int call_tree__build(struct call_tree **result, const GArray *entries, GHashTable *functions,
		     int err)
{
	call_tree_auto *tree = call_tree__new();
	struct builder builder = { .tree = tree, .err = err };

	for_each_element(const struct ftrace_entry, entry, entries) {
		const struct traced_function *function =
			g_hash_table_lookup(functions, GSIZE_TO_POINTER(entry->function));
		int status;

		if (!builder.depth && (entry->returns || !function->is_entry))
			continue;
		status = entry->returns ? leave(&builder, function, entry) :
					  enter(&builder, function, entry->time);
		if (!status && !builder.depth)
			*result = g_steal_pointer(&tree);
		if (status || !builder.depth)
			return status;
	}
	if (!builder.depth)
		return fail(-ENOENT, "it was not seen to enter the RDMA modules");
	return fail(-EAGAIN, "the return of %s was not seen",
		    builder.stack[builder.depth - 1].function->node.function);
}

static bool is_frame(const struct call_node *node, const struct frame *frame)
{
	const char *symbol = node->symbol ?: node->function;

	return frame->symbol && node->module == frame->module &&
	       g_str_has_prefix(frame->symbol, symbol) &&
	       (!frame->symbol[strlen(symbol)] ||
		g_str_has_prefix(frame->symbol + strlen(symbol), ".cold"));
}

/* Whether the node at @index failed, and no caller got over that. */
static bool failure_arrives(const struct call_tree *tree, unsigned index)
{
	if (call_tree__node(tree, index)->result.kind != RETURNED_ERROR)
		return false;
	while (index) {
		const struct function_result *result;

		index = call_tree__caller(tree, index);
		result = &call_tree__node(tree, index)->result;
		if (!result->guessed &&
		    (result->kind == RETURNED_VOID || result->kind == RETURNED_POINTER ||
		     (result->kind == RETURNED_NUMBER && !g_strcmp0(result->text, "0"))))
			return false;
	}
	return true;
}

/*
 * The run of @frame's function from @first to before @end, or -1. Of several in one caller, the
 * last is the one that made it stop. Of several in different callers, none is certain.
 */
static int find_run(const struct call_tree *tree, const struct frame *frame, unsigned first,
		    unsigned end, bool failing)
{
	int found = -1;

	for (unsigned i = first; i < end; i++) {
		if (!is_frame(call_tree__node(tree, i), frame) ||
		    (failing && !failure_arrives(tree, i)))
			continue;
		if (found >= 0 && call_tree__caller(tree, found) != call_tree__caller(tree, i))
			return -1;
		found = (int)i;
	}
	return found;
}

void call_tree__mark(struct call_tree *tree, const struct diagnosis *diagnosis)
{
	const struct frame *frame = diagnosis->check ? &diagnosis->check->frame : NULL;
	unsigned end = tree->nodes->len;
	int origin =
		diagnosis->origin ? find_run(tree, &diagnosis->origin->frame, 0, end, true) : -1;
	int check = -1;

	/* A check may be in a function that fails, in a predicate below the origin, or in neither.
	 */
	if (frame)
		check = find_run(tree, frame, 0, end, true);
	if (frame && check < 0 && origin >= 0)
		check = find_run(tree, frame, origin, call_tree__end(tree, origin), false);
	if (frame && check < 0 && origin < 0)
		check = find_run(tree, frame, 0, end, false);
	if (check >= 0)
		call_tree__node(tree, check)->mark = MARK_CHECK;
	else if (origin >= 0)
		call_tree__node(tree, origin)->mark = MARK_ORIGIN;
}
