/* The only code that knows a tree's keys in JSON. */
#include "model/call_tree.h"

#include "model/list.h"
#include "util/intern.h"
#include "util/json.h"

static const char *const result_kinds[] = {
	[RETURNED_VOID] = "void",	  [RETURNED_NUMBER] = "number",
	[RETURNED_CONSTANT] = "constant", [RETURNED_POINTER] = "pointer",
	[RETURNED_NULL] = "null",	  [RETURNED_ERROR] = "error",
};
static const char *const marks[] = { [MARK_ORIGIN] = "origin", [MARK_CHECK] = "check" };

struct call_tree *call_tree__new(void)
{
	struct call_tree *tree = g_new0(struct call_tree, 1);

	tree->nodes = g_array_new(false, false, sizeof(struct call_node));
	return tree;
}

void call_tree__clear(struct call_tree **tree)
{
	if (*tree)
		g_array_unref((*tree)->nodes);
	g_clear_pointer(tree, g_free);
}

unsigned call_tree__end(const struct call_tree *tree, unsigned index)
{
	unsigned end = index + 1;

	while (end < tree->nodes->len &&
	       call_tree__node(tree, end)->depth > call_tree__node(tree, index)->depth)
		end++;
	return end;
}

unsigned call_tree__caller(const struct call_tree *tree, unsigned index)
{
	unsigned depth = call_tree__node(tree, index)->depth;

	while (index && call_tree__node(tree, index)->depth >= depth)
		index--;
	return index;
}

json_t *call_node__json(const struct call_node *node)
{
	json_t *json = json_object();

	json__put(json, "depth", json_integer(node->depth));
	json__put(json, "function", json__string(node->function));
	json__put(json, "symbol", json__string(node->symbol));
	json__put(json, "module", json__string(node->module));
	json__put(json, "file", json__string(node->file));
	json__put(json, "line", node->line ? json_integer(node->line) : NULL);
	json__put(json, "count", node->count > 1 ? json_integer(node->count) : NULL);
	json__put(json, "duration_ns", json_integer((json_int_t)node->duration_ns));
	json__put(json, "returns", json_string(result_kinds[node->result.kind]));
	json__put(json, "result", json__string(node->result.text));
	json__put(json, "errno", json__string(node->result.error));
	json__put(json, "guessed", node->result.guessed ? json_true() : NULL);
	json__put(json, "mark", json__string(marks[node->mark]));
	return json;
}

void call_tree__write(const struct call_tree *tree, json_t *notes)
{
	json_t *json;

	if (!tree)
		return;
	json = json_object();
	json__put(json, "kernel", json__string(tree->kernel));
	json__put(json, "omitted", json_integer((json_int_t)tree->omitted));
	for_each_element(const struct call_node, node, tree->nodes)
		json__append(json, "functions", call_node__json(node));
	json__put(notes, "path", json);
}

static struct call_node read_node(const json_t *json)
{
	return (struct call_node){
		.function = intern(json__text(json, "function", NULL)),
		.symbol = intern(json__text(json, "symbol", NULL)),
		.module = intern(json__text(json, "module", NULL)),
		.file = intern(json__text(json, "file", NULL)),
		.line = (int)json__number(json, "line", 0),
		.depth = json__number(json, "depth", 0),
		.count = json__number(json, "count", 1),
		.duration_ns = json__number(json, "duration_ns", 0),
		.result = { json__enum(json, "returns", result_kinds, RETURNED_VOID),
			    intern(json__text(json, "result", NULL)),
			    intern(json__text(json, "errno", NULL)), json__flag(json, "guessed") },
		.mark = json__enum(json, "mark", marks, MARK_NONE),
	};
}

bool call_tree__is_in(const json_t *notes)
{
	return json_object_get(notes, "path");
}

struct call_tree *call_tree__read(const json_t *notes)
{
	const json_t *functions = json__at(notes, "path.functions");
	call_tree_auto *tree = NULL;
	unsigned deepest = 0;

	if (!json_array_size(functions) || json_array_size(functions) > CALL_TREE_MAX_NODES)
		return NULL;
	tree = call_tree__new();
	tree->kernel = intern(json__text(notes, "path.kernel", NULL));
	tree->omitted = json__number(notes, "path.omitted", 0);
	for_each_json(json, functions) {
		struct call_node node = read_node(json);

		if (!node.function || node.depth > deepest || (json_index && !node.depth))
			return NULL;
		deepest = MIN(node.depth + 1, CALL_TREE_MAX_DEPTH);
		g_array_append_val(tree->nodes, node);
	}
	return g_steal_pointer(&tree);
}
