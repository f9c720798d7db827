/* Follows a failure from its origin down into predicates, or up out of a helper that only fails. */
#include "locate/check/check.h"

#include "locate/check/check_format.h"
#include "locate/code/built_in.h"
#include "locate/path/decide.h"
#include "util/error.h"
#include "util/intern.h"

#define MAX_DEPTH 6

struct inquiry {
	struct plan *plan;
	const struct check_evidence *evidence;
	const char *debug_dir;
	char *doubt;
};

/* One call of a function that returned a failure. */
struct level {
	struct path *path;
	struct goal goal;
	uint64_t result;
	struct level *caller; /* or NULL */
	size_t call; /* the step of @caller */
	unsigned depth;
	bool always; /* it turned out to have no way to succeed */
};

static struct check *examine(struct inquiry *inquiry, struct level *level);

static struct check *unsettled(struct inquiry *inquiry, const struct symbol *function,
			       const char *why)
{
	g_free(inquiry->doubt);
	inquiry->doubt = g_strdup_printf("the check in %s is not known: %s",
					 symbol__source_name(function), why);
	return NULL;
}

static struct debuginfo *debuginfo_of(const struct inquiry *inquiry, const struct symbol *function)
{
	return debuginfo__of_image(function->image, inquiry->debug_dir);
}

static struct frame place_of(const struct code *code, const struct insn *insn)
{
	const struct symbol *part = code__part(code, insn);
	struct frame frame = symbol__frame(part, insn->address - part->address);

	frame.build_id = intern(image__build_id(part->image));
	frame.symbol_size = part->size;
	return frame;
}

static void put_place(struct check *check, const struct path *path, size_t index)
{
	const struct step *step = path__step(path, index);

	check->frame = place_of(path->code, step->insn);
	check->branchless =
		step->insn->kind == INSN_PLAIN && !step->test &&
		(step->insn->writes_flags || !(step->loaded || step->insn->writes_memory));
}

/* The words for one level, at one of its steps. */
struct wording {
	struct formatter formatter;
	struct names *caller;
	size_t step;
};

static struct wording begin_wording(struct inquiry *inquiry, struct level *level, size_t step)
{
	const struct symbol *function = level->path->code->function;
	struct debuginfo *info = debuginfo_of(inquiry, function);
	struct wording wording = {
		.formatter = { level->path, names__new(level->path, step, info), inquiry->plan },
		.step = step,
	};

	if (level->caller && symbol__is_clone(function)) {
		wording.caller =
			names__new(level->caller->path, level->call,
				   debuginfo_of(inquiry, level->caller->path->code->function));
		names__set_caller(wording.formatter.names, wording.caller, level->call);
	}
	return wording;
}

static struct check *end_wording(struct wording *wording, struct check *check)
{
	put_place(check, wording->formatter.path, wording->step);
	check_format__arguments(&wording->formatter, check->arguments);
	names__free(wording->formatter.names);
	names__free(wording->caller);
	return check;
}

/* A @result of 0 in 0 bytes stands for any errno. What a tail call returns is not seen. */
static bool could_return(const struct path *path, uint64_t result, unsigned width)
{
	uint64_t value;

	if (!expr__value(path->result, width ?: 4, &value))
		return width;
	return width ? value == (result & size__mask(width)) : value__is_error(value);
}

/*
 * The last call of @code among the hits from @start to @end that returned @result, or with @first
 * the first. NULL also if a later call could not be followed to its end.
 */
static struct path *find_call(const struct inquiry *inquiry, const struct code *code, size_t start,
			      size_t end, uint64_t result, unsigned width, bool first)
{
	struct path *path, *found = NULL;

	while (!(found && first) &&
	       (path = path__follow(inquiry->plan, code, inquiry->evidence->hits, &start, end))) {
		if (path->result && !could_return(path, result, width)) {
			path__free(path);
			continue;
		}
		path__free(found);
		found = path;
	}
	if (found && !found->result)
		g_clear_pointer(&found, path__free);
	if (found)
		expr__learn(found->result, result, width);
	return found;
}

/* The hits that can belong to the call at the step @index end at the caller's next one. */
static size_t end_of_call(const struct inquiry *inquiry, const struct path *path, size_t index)
{
	for (size_t i = index + 1; i < path->steps->len; i++)
		if (path__step(path, i)->hit)
			return path__step(path, i)->next_hit - 1;
	return inquiry->evidence->hit_count;
}

/* The function that a call went to, if its checks are ours to find: the core kernel's are not. */
static const struct symbol *inner_function(struct inquiry *inquiry, struct path *path, size_t index)
{
	const struct symbol *callee = path__callee(path, index);

	if (!callee && path__step(path, index)->target)
		path__want(path, inquiry->plan, path__step(path, index)->target);
	callee = callee ? kernel__definition(callee) : NULL;
	if (!callee || callee->kind != SYMBOL_FUNCTION ||
	    (symbol__is_rest_of_kernel(callee) && !symbol__is_rest_of_kernel(path->code->function)))
		return NULL;
	return callee;
}

/* Examines @callee, to which the step @inner->call of @inner->caller went. */
static struct check *descend(struct inquiry *inquiry, const struct symbol *callee,
			     struct level *inner)
{
	const struct path *outer = inner->caller->path;
	const struct code *code;
	struct check *check;

	inner->depth = inner->caller->depth + 1;
	if (inner->depth > MAX_DEPTH)
		return unsettled(inquiry, callee, "it lies too many calls down");
	if (plan__watch(inquiry->plan, callee, &code))
		return unsettled(inquiry, callee, error__text());
	inner->path = find_call(inquiry, code, path__step(outer, inner->call)->next_hit,
				end_of_call(inquiry, outer, inner->call), inner->result,
				inner->goal.error ? 4 : inner->goal.width,
				inner->call + 1 == outer->steps->len);
	if (!inner->path)
		return unsettled(inquiry, callee, "the probes did not see it fail");
	check = examine(inquiry, inner);
	path__free(inner->path);
	return check;
}

/* The last term is the one that decided, and the earlier ones lead up to it. */
static struct check *join_terms(const struct formatter *formatter, const GArray *terms)
{
	struct check *check =
		check_format__term(formatter, &g_array_index(terms, struct term, terms->len - 1));
	g_autoptr(GString) text = g_string_new(NULL);

	for (guint i = 0; i + 1 < terms->len; i++) {
		const struct term *term = &g_array_index(terms, struct term, i);
		struct check *condition;

		if (term->kind == TERM_OPAQUE)
			continue;
		condition = check_format__term(formatter, term);
		/* Two inlined helpers may each make the same test. */
		if (condition->text == check->text) {
			check__free(condition);
			continue;
		}
		g_string_append_printf(text, "%s && ", condition->text);
		g_array_append_vals(check->values, condition->values->data, condition->values->len);
		g_ptr_array_add(check->conditions, condition);
	}
	g_string_append(text, check->text);
	check->text = intern(text->str);
	check->tested = true;
	return check;
}

/* The check inside the function whose result @term tests, or NULL. */
static struct check *examine_predicate(struct inquiry *inquiry, struct level *level,
				       const struct term *term)
{
	struct level inner = { .caller = level };
	const struct symbol *callee;

	if (!term__tests_call(term, &inner.result))
		return NULL;
	inner.call = expr__peel(term->left)->step;
	inner.goal =
		(struct goal){ term->width >= 4 && value__is_error(inner.result), term->condition,
			       MIN(term->width, term->left->size), term->right->value };
	callee = inner_function(inquiry, level->path, inner.call);
	return callee ? descend(inquiry, callee, &inner) : NULL;
}

static struct check *examine_tests(struct inquiry *inquiry, struct level *level,
				   const struct decision *decision)
{
	g_autoptr(GArray) terms = g_array_new(false, false, sizeof(struct term));
	const struct term *last;
	struct wording wording;
	struct check *check, *inner;

	for (size_t i = decision->test_count; i--;)
		terms__append(terms, level->path, inquiry->plan, decision->tests[i]);
	last = &g_array_index(terms, struct term, terms->len - 1);
	inner = examine_predicate(inquiry, level, last);
	wording = begin_wording(inquiry, level, last->step);
	check = end_wording(&wording, join_terms(&wording.formatter, terms));
	if (!inner)
		return check;
	g_ptr_array_add(inner->callers, check);
	return inner;
}

static struct check *conclude(struct inquiry *inquiry, struct level *level,
			      const struct decision *decision);

static struct check *examine_call(struct inquiry *inquiry, struct level *level, size_t index)
{
	struct level inner = {
		.goal = level->goal, .result = level->result, .caller = level, .call = index
	};
	const struct symbol *callee = inner_function(inquiry, level->path, index);
	struct wording wording;
	struct decision decision;
	struct check *check;

	if (callee) {
		check = descend(inquiry, callee, &inner);
		if (!inner.always)
			return check;
		/* A helper that only logs and fails: what matters is why it was called. */
		decision = path__decide_before(level->path, &level->goal, index);
		if (path__step(level->path, index)->insn->target)
			return conclude(inquiry, level, &decision);
	}
	wording = begin_wording(inquiry, level, index);
	return end_wording(&wording, check_format__call(&wording.formatter, index, level->result,
							level->goal.error ? 4 : level->goal.width));
}

static struct check *conclude(struct inquiry *inquiry, struct level *level,
			      const struct decision *decision)
{
	struct wording wording;

	switch (decision->kind) {
	case DECISION_TESTS:
		return examine_tests(inquiry, level, decision);
	case DECISION_CALL:
		return examine_call(inquiry, level, decision->step);
	case DECISION_TABLE:
		wording = begin_wording(inquiry, level, decision->step);
		return end_wording(&wording,
				   check_format__table(&wording.formatter, decision->subject));
	case DECISION_ALWAYS:
		level->always = true;
		return unsettled(inquiry, level->path->code->function, "it has no way to succeed");
	default:
		if (decision->subject)
			path__want(level->path, inquiry->plan, decision->subject);
		return unsettled(inquiry, level->path->code->function, decision->doubt);
	}
}

static struct check *examine(struct inquiry *inquiry, struct level *level)
{
	struct decision decision = path__decide(level->path, &level->goal);

	return conclude(inquiry, level, &decision);
}

static bool calls(const struct code *code, const struct symbol *callee)
{
	for (size_t i = 0; i < code->count; i++) {
		const struct symbol *target = code__callee(code, &code->insns[i]);

		if (target && g_str_equal(target->name, callee->name))
			return true;
	}
	return false;
}

/* Whether the frame above @index calls it by name, and not as one of a driver's operations. */
static bool has_direct_caller(const struct check_evidence *evidence, size_t index)
{
	g_autofree struct code *code = NULL;

	return index + 1 < evidence->frame_count &&
	       !code__decode(&code, evidence->frames[index + 1]) &&
	       calls(code, evidence->frames[index]);
}

static struct check *examine_frame(struct inquiry *inquiry, size_t index)
{
	const struct check_evidence *evidence = inquiry->evidence;
	const struct symbol *function = evidence->frames[index];
	struct level level = { .goal.error = true, .result = -evidence->err };
	struct wording wording;
	const struct code *code;
	struct check *check;

	if (plan__watch(inquiry->plan, function, &code))
		return unsettled(inquiry, function, error__text());
	level.path = find_call(inquiry, code, 0, evidence->hit_count, level.result, 4, false);
	/* A caller may have turned its error into another. */
	if (!level.path)
		level.path = find_call(inquiry, code, 0, evidence->hit_count, 0, 0, false);
	if (!level.path)
		return unsettled(inquiry, function, "the probes did not see it return an error");
	expr__value(level.path->result, 4, &level.result);
	check = examine(inquiry, &level);
	if (level.always && has_direct_caller(evidence, index)) {
		check = examine_frame(inquiry, index + 1);
	} else if (level.always) {
		wording = begin_wording(inquiry, &level, level.path->steps->len - 1);
		check = end_wording(&wording,
				    check_format__always(&wording.formatter, level.result));
	}
	path__free(level.path);
	return check;
}

/* What the store at the step @index wrote, and where. */
static struct term read_store(struct path *path, size_t index, struct store store, uint32_t granted)
{
	const struct step *step = path__step(path, index);
	const struct effect *effect = store.effect;
	struct term term = { .kind = TERM_STORE, .width = 4, .step = index };
	struct exprs *pool = &path->pool;

	pool->step = index;
	term.left = expr__new(pool, EXPR_LOAD, 4);
	term.left->a = expr__apply(pool, EXPR_ADD, step->registers[effect->to.base],
				   expr__constant(pool, effect->to.value + store.skipped), 8);
	if (effect->a.kind == OPERAND_IMMEDIATE)
		term.right = expr__constant(pool, granted);
	else if (effect->a.kind == OPERAND_REGISTER && !store.skipped)
		term.right = expr__narrow(pool, step->registers[effect->a.base], 4);
	else
		term.right = expr__new(pool, EXPR_UNKNOWN, 4);
	expr__learn(term.right, granted, 4);
	return term;
}

static struct check *describe_store(struct inquiry *inquiry, struct path *path, size_t index,
				    struct store found)
{
	const struct lowering *lowering = inquiry->evidence->lowering;
	g_autoptr(GArray) terms = g_array_new(false, false, sizeof(struct term));
	struct term store = read_store(path, index, found, lowering->granted);
	struct expr *guard;
	struct wording wording;

	path__want(path, inquiry->plan, expr__peel(store.right)->test);
	guard = path__last_test_of(path, index, lowering->asked);
	if (guard)
		terms__append(terms, path, inquiry->plan, guard);
	g_array_append_val(terms, store);
	wording = begin_wording(inquiry, &(struct level){ path }, index);
	return end_wording(&wording, join_terms(&wording.formatter, terms));
}

/* One run shows which store it was, and the next the path that led there. */
static struct check *examine_lowering(struct inquiry *inquiry)
{
	const struct check_evidence *evidence = inquiry->evidence;
	struct store store = lowering__find_store(evidence->lowering, inquiry->plan, evidence->hits,
						  evidence->hit_count);
	unsigned requests = plan__requests(inquiry->plan);
	struct check *check = NULL;
	const struct code *code;
	struct path *path;
	size_t cursor = 0;

	if (!store.hit) {
		inquiry->doubt =
			g_strdup("no function of the driver was seen to store the granted size");
		return NULL;
	}
	if (plan__watch(inquiry->plan, store.hit->probe->code->function, &code))
		return unsettled(inquiry, store.hit->probe->code->function, error__text());
	while (!check && requests == plan__requests(inquiry->plan) &&
	       (path = path__follow(inquiry->plan, code, evidence->hits, &cursor,
				    evidence->hit_count))) {
		for (size_t i = 0; i < path->steps->len && !check; i++)
			if (path__step(path, i)->hit == store.hit)
				check = describe_store(inquiry, path, i, store);
		path__free(path);
	}
	return check ?:
		       unsettled(inquiry, code->function,
				 "the probes do not show the path to its store");
}

/* The test that led @path to set a status at the step @index. */
static struct check *examine_status(struct inquiry *inquiry, struct path *path, size_t index)
{
	struct setter *setter = inquiry->evidence->setter;
	const struct hit *hit = path__step(path, index)->hit;
	struct insn_operand source = setter__source(setter, hit);
	struct level level = { path, goal__of_status(path, index, &source),
			       setter__status(setter, hit) };
	struct decision decision = path__decide_status(path, &level.goal);

	setter->function = decision.kind == DECISION_COPY ? NULL : path->code->function;
	setter->status = level.result;
	setter->place = place_of(path->code, hit->probe->insn);
	setter->shared = decision__has_rivals(&decision, path, &level.goal);
	return conclude(inquiry, &level, &decision);
}

/* One run shows which instruction it was, and the next the paths that led there. */
static struct check *examine_setter(struct inquiry *inquiry)
{
	const struct check_evidence *evidence = inquiry->evidence;
	struct setter *setter = evidence->setter;
	check_auto *check = NULL;
	const struct hit *first;
	const struct code *code;
	bool differs = false;
	unsigned requests;
	struct path *path;
	size_t cursor = 0;

	if (setter__find(setter, inquiry->plan, evidence->hits, evidence->hit_count, &first)) {
		inquiry->doubt = g_strdup(error__text());
		return NULL;
	}
	/* What comes from a register may have been set elsewhere, which only the path tells. */
	if (setter__source(setter, first).kind == OPERAND_IMMEDIATE)
		setter->function = first->probe->code->function;
	requests = plan__requests(inquiry->plan);
	if (plan__watch(inquiry->plan, first->probe->code->function, &code))
		return unsettled(inquiry, first->probe->code->function, error__text());
	unsettled(inquiry, code->function, "the probes do not show the path to its status");
	if (requests != plan__requests(inquiry->plan))
		return NULL;
	while (!differs && (path = path__follow(inquiry->plan, code, evidence->hits, &cursor,
						evidence->hit_count))) {
		for (size_t i = 0; i < path->steps->len; i++) {
			const struct hit *hit = path__step(path, i)->hit;
			check_auto *next =
				hit && hit->probe == first->probe && setter__status(setter, hit) ?
					examine_status(inquiry, path, i) :
					NULL;

			differs |= check && next &&
				   (check->frame.symbol != next->frame.symbol ||
				    check->frame.offset != next->frame.offset);
			check = check ?: g_steal_pointer(&next);
		}
		path__free(path);
	}
	return differs ? unsettled(inquiry, code->function,
				   "several tests led to that status during the run") :
			 g_steal_pointer(&check);
}

static struct check *examine_origin(struct inquiry *inquiry)
{
	const struct symbol *origin = inquiry->evidence->frames[0];
	const struct code *unused;
	struct check *check = NULL;

	/* Only its caller tells what a clone's arguments are. DWARF does too, unless they were
	 * split. */
	if (symbol__is_clone(origin) &&
	    (strstr(origin->name, ".isra") || !debuginfo_of(inquiry, origin)) &&
	    has_direct_caller(inquiry->evidence, 0) && !plan__watch(inquiry->plan, origin, &unused))
		check = examine_frame(inquiry, 1);
	return check ?: examine_frame(inquiry, 0);
}

struct check *check__find(struct plan *plan, const struct check_evidence *evidence,
			  const char *debug_dir, char **why_unknown)
{
	struct inquiry inquiry = { plan, evidence, debug_dir, NULL };
	struct check *check = evidence->lowering ? examine_lowering(&inquiry) :
			      evidence->setter	 ? examine_setter(&inquiry) :
						   examine_origin(&inquiry);

	g_free(*why_unknown);
	*why_unknown = check ? NULL : g_steal_pointer(&inquiry.doubt);
	g_free(inquiry.doubt);
	return check;
}
