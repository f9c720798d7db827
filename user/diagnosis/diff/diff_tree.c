/*
 * Two trees are lined up as diff(1) lines up files. Compilers inline differently from one build to
 * the next, so a function is known by its name and its nearest caller that both trees have.
 */
#include "diagnosis/diff/diff_tree.h"

#include "model/list.h"
#include "recording/decode/same_call.h"

/* Of one recording. Lining up two trees takes the product of their sizes. */
#define MAX_TREES 64
#define NONE (-1)

struct step {
	int index[SIDES]; /* in each tree, or NONE */
	int caller; /* the step of that, in the bad tree if it is in both */
	unsigned depth; /* by way of those */
	bool shown;
};

struct alignment {
	const struct call_tree *trees[SIDES];
	struct step *steps;
	int count;
	int latest[SIDES]
		  [CALL_TREE_MAX_DEPTH + 2]; /* while they are added: a caller for each depth */
};

struct identity {
	const char *function, *caller;
};

static const char *const side_names[] = { "good", "bad" };

static const struct call_node *node_of(const struct alignment *alignment, int step, enum side side)
{
	int index = alignment->steps[step].index[side];

	return index == NONE ? NULL : call_tree__node(alignment->trees[side], index);
}

static bool is_shared(const struct alignment *alignment, int step)
{
	return node_of(alignment, step, GOOD) && node_of(alignment, step, BAD);
}

/* The side that stands for @step. */
static enum side side_of(const struct alignment *alignment, int step)
{
	return node_of(alignment, step, BAD) ? BAD : GOOD;
}

static int shared_caller_of(const struct alignment *alignment, int step)
{
	do
		step = alignment->steps[step].caller;
	while (!is_shared(alignment, step));
	return step;
}

static struct identity *identify(const struct call_tree *tree, const struct call_tree *other)
{
	struct identity *identities = g_new(struct identity, tree->nodes->len);
	g_autoptr(GHashTable) known = g_hash_table_new(NULL, NULL);
	const char *callers[CALL_TREE_MAX_DEPTH + 2] = { NULL };

	for_each_element(const struct call_node, node, other->nodes)
		g_hash_table_add(known, (void *)node->function);
	for (guint i = 0; i < tree->nodes->len; i++) {
		const struct call_node *node = call_tree__node(tree, i);

		identities[i] = (struct identity){ node->function, callers[node->depth] };
		callers[node->depth + 1] = i && g_hash_table_contains(known, node->function) ?
						   node->function :
						   callers[node->depth];
	}
	return identities;
}

static bool are_same(struct identity a, struct identity b)
{
	return a.function == b.function && a.caller == b.caller;
}

static void add_step(struct alignment *alignment, int good, int bad)
{
	int step = alignment->count++;

	alignment->steps[step] = (struct step){ { good, bad } };
	for (enum side side = GOOD; side < SIDES; side++) {
		const struct call_node *node = node_of(alignment, step, side);

		if (!node)
			continue;
		alignment->steps[step].caller = alignment->latest[side][node->depth];
		alignment->latest[side][node->depth + 1] = step;
	}
	if (step)
		alignment->steps[step].depth =
			alignment->steps[alignment->steps[step].caller].depth + 1;
}

/* By the longest common subsequence. The roots always pair, though one may be a write(). */
static void align(struct alignment *alignment)
{
	const struct call_tree *const *trees = alignment->trees;
	g_autofree struct identity *good = identify(trees[GOOD], trees[BAD]);
	g_autofree struct identity *bad = identify(trees[BAD], trees[GOOD]);
	int rows = (int)trees[GOOD]->nodes->len, columns = (int)trees[BAD]->nodes->len;
	size_t width = columns + 1;
	g_autofree uint16_t *common = g_new0(uint16_t, (rows + 1) * width);

	for (int i = rows - 1; i > 0; i--)
		for (int j = columns - 1; j > 0; j--)
			common[i * width + j] =
				are_same(good[i], bad[j]) ?
					common[(i + 1) * width + j + 1] + 1 :
					MAX(common[(i + 1) * width + j], common[i * width + j + 1]);
	add_step(alignment, 0, 0);
	for (int i = 1, j = 1; i < rows || j < columns;) {
		if (i < rows && j < columns && are_same(good[i], bad[j]))
			add_step(alignment, i++, j++);
		else if (j == columns ||
			 (i < rows && common[(i + 1) * width + j] >= common[i * width + j + 1]))
			add_step(alignment, i++, NONE);
		else
			add_step(alignment, NONE, j++);
	}
}

/* Numbers such as handles and keys vary from run to run, and so does what a guess is made of. */
static bool results_differ(const struct function_result *a, const struct function_result *b)
{
	if (a->kind == RETURNED_VOID || b->kind == RETURNED_VOID || a->guessed || b->guessed)
		return false;
	if (a->error != b->error)
		return true;
	if (a->kind == RETURNED_CONSTANT && b->kind == RETURNED_CONSTANT)
		return a->text != b->text;
	return (a->kind == RETURNED_NULL && b->kind == RETURNED_POINTER) ||
	       (a->kind == RETURNED_POINTER && b->kind == RETURNED_NULL);
}

static bool repeats(const struct call_tree *tree, unsigned before, unsigned index)
{
	if (index - before != tree->nodes->len - index)
		return false;
	for (unsigned i = 0; i < index - before; i++) {
		const struct call_node *a = call_tree__node(tree, before + i);
		const struct call_node *b = call_tree__node(tree, index + i);

		if (a->function != b->function || a->depth != b->depth || a->mark != b->mark ||
		    (i && a->count != b->count) || a->result.error != b->result.error ||
		    results_differ(&a->result, &b->result))
			return false;
	}
	return true;
}

/* Calls in a row that differ only in what is not compared become one. Returns where it stopped. */
static unsigned copy_folded(struct call_tree *copy, const struct call_tree *tree, unsigned index)
{
	const struct call_node *node = call_tree__node(tree, index++);
	unsigned before = 0;

	g_array_append_val(copy->nodes, *node);
	while (index < tree->nodes->len && call_tree__node(tree, index)->depth > node->depth) {
		unsigned start = copy->nodes->len;

		index = copy_folded(copy, tree, index);
		if (before && repeats(copy, before, start)) {
			call_tree__node(copy, before)->count += call_tree__node(copy, start)->count;
			g_array_set_size(copy->nodes, start);
		} else {
			before = start;
		}
	}
	return index;
}

/* A guessed error counts if the caller @above returned it too. */
static bool errors_differ(const struct alignment *alignment, int step, int above)
{
	for (enum side side = GOOD; side < SIDES; side++) {
		const struct function_result *result = &node_of(alignment, step, side)->result;

		if (result->kind == RETURNED_VOID ||
		    (result->guessed && result->error &&
		     result->error != node_of(alignment, above, side)->result.error))
			return false;
	}
	return node_of(alignment, step, GOOD)->result.error !=
	       node_of(alignment, step, BAD)->result.error;
}

static bool differs(const struct alignment *alignment, int step)
{
	if (is_shared(alignment, step))
		return results_differ(&node_of(alignment, step, GOOD)->result,
				      &node_of(alignment, step, BAD)->result);
	return !alignment->trees[!side_of(alignment, step)]->omitted;
}

/* It may be a missing put, or a loop over pages that lie otherwise in memory. */
static bool counts_differ(const struct alignment *alignment, int step)
{
	return is_shared(alignment, step) &&
	       node_of(alignment, step, GOOD)->count != node_of(alignment, step, BAD)->count;
}

static bool is_below(const struct alignment *alignment, int step, int above)
{
	while (step > above)
		step = alignment->steps[step].caller;
	return step == above;
}

static bool is_marked(const struct alignment *alignment, int step)
{
	const struct call_node *good = node_of(alignment, step, GOOD);
	const struct call_node *bad = node_of(alignment, step, BAD);

	return (good && good->mark) || (bad && bad->mark);
}

/*
 * Follows the difference in outcome down to the deepest function that both runs have. It stays on
 * the way to a marked function: an error that lies off that way was tolerated, or came later.
 */
static int find_source(const struct alignment *alignment)
{
	int source = 0, marked = NONE;

	for (int step = 0; step < alignment->count; step++)
		if (is_marked(alignment, step))
			marked = step;
	for (int step = 1; step < alignment->count; step++)
		if (is_shared(alignment, step) && shared_caller_of(alignment, step) == source &&
		    errors_differ(alignment, step, source) &&
		    (marked == NONE || is_below(alignment, marked, step)))
			source = step;
	return source;
}

static void show(struct alignment *alignment, int step)
{
	for (; !alignment->steps[step].shown; step = alignment->steps[step].caller)
		alignment->steps[step].shown = true;
}

/* What a function that only one run entered goes on to call is left out, unless that fails. */
static void show_differences(struct alignment *alignment, int top, bool with_context)
{
	show(alignment, top);
	for (int step = top + 1; step < alignment->count; step++) {
		int caller = alignment->steps[step].caller;
		const struct call_node *node = node_of(alignment, step, side_of(alignment, step));

		if (is_below(alignment, step, top) &&
		    (is_marked(alignment, step) || (with_context && caller == top) ||
		     counts_differ(alignment, step) ||
		     (differs(alignment, step) &&
		      (is_shared(alignment, step) || is_shared(alignment, caller) ||
		       node->result.error))))
			show(alignment, step);
	}
}

static char *describe(const struct alignment *alignment, int step, bool by_result)
{
	const struct call_node *good = node_of(alignment, step, GOOD);
	const struct call_node *bad = node_of(alignment, step, BAD);
	enum side side = side_of(alignment, step);
	const char *caller = node_of(alignment, shared_caller_of(alignment, step), side)->function;

	if (good && bad && !by_result)
		return g_strdup_printf(
			"in %s, the calls of %s number %u in the good run and %u in the bad one",
			caller, bad->function, good->count, bad->count);
	if (good && bad)
		return g_strdup_printf("%s returns %s in the good run and %s in the bad one",
				       bad->function, good->result.text ?: "no error",
				       bad->result.text ?: "no error");
	return g_strdup_printf("in %s, only the %s run enters %s", caller, side_names[side],
			       (good ?: bad)->function);
}

static int find_first(const struct alignment *alignment,
		      bool (*test)(const struct alignment *, int))
{
	for (int step = 0; step < alignment->count; step++)
		if (test(alignment, step))
			return step;
	return NONE;
}

static bool find_parting(struct alignment *alignment, struct parting *parting)
{
	int first;

	parting->in_outcome = errors_differ(alignment, 0, 0);
	first = parting->in_outcome ? find_source(alignment) : find_first(alignment, differs);
	parting->decisive = first != NONE;
	if (first == NONE)
		first = find_first(alignment, counts_differ);
	if (first == NONE)
		return false;
	parting->text = describe(alignment, first, parting->decisive);
	parting->function = node_of(alignment,
				    is_shared(alignment, first) && parting->decisive ?
					    first :
					    shared_caller_of(alignment, first),
				    BAD);
	show_differences(alignment, parting->in_outcome ? first : 0, parting->in_outcome);
	parting->steps = g_array_new(false, false, sizeof(struct tree_step));
	for (int i = 0; i < alignment->count; i++) {
		struct tree_step step = {
			{ node_of(alignment, i, GOOD), node_of(alignment, i, BAD) },
			alignment->steps[i].depth,
			differs(alignment, i) || counts_differ(alignment, i) ||
				(parting->in_outcome && is_below(alignment, first, i))
		};

		if (alignment->steps[i].shown)
			g_array_append_val(parting->steps, step);
	}
	return true;
}

static void parting__clear(void *data)
{
	struct parting *parting = data;

	g_free(parting->text);
	g_clear_pointer(&parting->steps, g_array_unref);
	call_tree__clear(&parting->trees[GOOD]);
	call_tree__clear(&parting->trees[BAD]);
}

static void compare(struct tree_diff *diff, struct event *good, struct event *bad)
{
	struct parting parting = { { good, bad } };
	struct alignment alignment = { 0 };

	for (enum side side = GOOD; side < SIDES; side++) {
		const struct call_tree *tree = event__diagnosis(parting.calls[side])->tree;

		alignment.trees[side] = parting.trees[side] = call_tree__new();
		parting.trees[side]->kernel = tree->kernel;
		parting.trees[side]->omitted = tree->omitted;
		copy_folded(parting.trees[side], tree, 0);
	}
	alignment.steps = g_new0(struct step,
				 parting.trees[GOOD]->nodes->len + parting.trees[BAD]->nodes->len);
	align(&alignment);
	diff->compared++;
	if (find_parting(&alignment, &parting))
		g_array_append_val(diff->partings, parting);
	else
		parting__clear(&parting);
	diff->parted |= parting.decisive;
	g_free(alignment.steps);
}

void tree_diff__clear(struct tree_diff **variable)
{
	struct tree_diff *diff = g_steal_pointer(variable);

	if (!diff)
		return;
	g_array_unref(diff->partings);
	g_ptr_array_unref(diff->calls[GOOD]);
	g_ptr_array_unref(diff->calls[BAD]);
	g_free(diff);
}

void tree_diff__collect(GPtrArray *calls, struct event *event)
{
	if (event->kind == EVENT_CALL && event->notes && calls->len < MAX_TREES &&
	    call_tree__is_in(event->notes) && event__diagnosis(event)->tree)
		g_ptr_array_add(calls, event__ref(event));
}

static int outcomes_first(const void *left, const void *right)
{
	return ((const struct parting *)right)->in_outcome -
	       ((const struct parting *)left)->in_outcome;
}

struct tree_diff *tree_diff__new(GPtrArray *good_calls, GPtrArray *bad_calls)
{
	struct tree_diff *diff = g_new(struct tree_diff, 1);
	bool paired[MAX_TREES] = { false };

	*diff = (struct tree_diff){ { g_ptr_array_ref(good_calls), g_ptr_array_ref(bad_calls) },
				    .partings = g_array_new(false, false, sizeof(struct parting)) };
	g_array_set_clear_func(diff->partings, parting__clear);
	for_each_pointer(struct event, bad, diff->calls[BAD]) {
		for (guint i = 0; i < diff->calls[GOOD]->len; i++) {
			struct event *good = diff->calls[GOOD]->pdata[i];

			if (paired[i] ||
			    call__key(good, SAME_REQUEST) != call__key(bad, SAME_REQUEST))
				continue;
			paired[i] = true;
			compare(diff, good, bad);
			break;
		}
	}
	g_array_sort(diff->partings, outcomes_first);
	return diff;
}
