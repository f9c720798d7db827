/* The kernel functions that a call entered, a line each. */
#pragma once

#include "recording/decode/event.h"
#include "render/text_writer.h"

/* The title of a call that is shown only for its tree. */
void call__add_success(struct text_writer *writer, const struct event *call);

/* A heading and the tree of @call, or nothing if it has none. */
void call_tree__add(struct text_writer *writer, const struct event *call);

/* "FUNCTION = RESULT  FILE:LINE", indented by @depth levels, without the line's end. */
void call_node__add(struct text_writer *writer, const struct call_node *node, unsigned depth);

/* What a marked node is, or nothing, without the line's end. */
void call_node__add_mark(struct text_writer *writer, const struct call_node *node,
			 const struct check *check);
