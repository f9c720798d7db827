/* The kernel functions that one call entered, with their results, and the JSON form of that. */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

/* A tree has no more nodes, and none deeper. */
#define CALL_TREE_MAX_NODES 4000
#define CALL_TREE_MAX_DEPTH 64

enum returned {
	RETURNED_VOID,
	RETURNED_NUMBER,
	RETURNED_CONSTANT, /* of a bool or an enum */
	RETURNED_POINTER,
	RETURNED_NULL,
	RETURNED_ERROR,
};

/* Every string in this file is interned, and is NULL if it is unknown. */
struct function_result {
	enum returned kind;
	const char *text; /* "0", "true", "ERR_PTR(-ENOMEM)"; never a kernel address */
	const char *error; /* "ENOMEM" */
	bool guessed; /* its type is unknown, so it may be what a void function left behind */
};

enum call_mark {
	MARK_NONE,
	MARK_ORIGIN, /* the error starts here, and no check is known */
	MARK_CHECK, /* it holds the deciding check */
};

struct call_node {
	const char *function; /* as the source names it; never NULL */
	const char *symbol; /* if that is another name, as a clone's is */
	const char *module;
	const char *file; /* where it is defined */
	int line;
	unsigned depth; /* 0 for the first node alone; at most one more than that of the node before
			 */
	unsigned count; /* of its runs: a caller's identical calls in a row are one node */
	uint64_t duration_ns; /* of them all */
	struct function_result result;
	enum call_mark mark;
};

struct call_tree {
	const char *kernel; /* the release that it was seen on */
	GArray *nodes; /* of struct call_node, in the order of their entry; never empty */
	uint64_t omitted; /* the functions that there was no room for; none of them failed */
};

#define call_tree__node(tree, index) (&g_array_index((tree)->nodes, struct call_node, index))

struct call_tree *call_tree__new(void);

/* Frees *@tree, which may be NULL, and sets it to NULL. */
void call_tree__clear(struct call_tree **tree);
#define call_tree_auto __attribute__((cleanup(call_tree__clear))) struct call_tree

/* The index after the last node below @index. */
unsigned call_tree__end(const struct call_tree *tree, unsigned index);

/* The index of the caller of @index, or 0 for 0. */
unsigned call_tree__caller(const struct call_tree *tree, unsigned index);

json_t *call_node__json(const struct call_node *node);

/* Replaces "path" in @notes. Does nothing if @tree is NULL. */
void call_tree__write(const struct call_tree *tree, json_t *notes);

/* Whether @notes have that key. It is quick. */
bool call_tree__is_in(const json_t *notes);

/* A new tree from that key, or NULL if it holds none. @notes may be NULL, or a stranger's. */
struct call_tree *call_tree__read(const json_t *notes);
