/*
 * Each error that a function returned is followed up its stack. A caller passes it on if its
 * instructions say so and, where it has a probe, it was then seen to fail. The errors that get to
 * the entry point form a tree, and the origin is a leaf of it.
 */
#include "locate/origin/origin_chain.h"

#include <errno.h>
#include <string.h>

#include "locate/code/built_in.h"
#include "locate/origin/origin_flow.h"
#include "locate/origin/origin_plan.h"
#include "util/intern.h"

/* The fault injector's wrappers stand between ib_core and the driver, and change nothing. */
#define INJECTOR "verbtrace"

#define MOST_PROGRAM_FRAMES 6

struct caller {
	const struct symbol *symbol; /* a function or its .cold part */
	uint64_t offset;
};

struct error {
	const struct ring_error_return *seen;
	struct caller frames[ERROR_RETURN_FRAMES]; /* its callers, up to the entry point */
	size_t depth; /* 0 if its stack does not lead there */
	const struct symbol *function;
	const struct error *became; /* the error of a caller, or the call's own */
	enum consequence consequence;
	const struct symbol *relay; /* a caller that seems to have passed it on as a status */
};

struct chain {
	const struct failed_call *call;
	struct error *errors;
	struct error top;
	const struct symbol *entry; /* NULL if it cannot be found */
};

/* The same few functions are on most stacks. NULL if the code cannot be read. */
static const struct code *code_of(const struct symbol *symbol)
{
	static GHashTable *decoded;
	struct code *code = NULL;

	decoded = decoded ?: g_hash_table_new(NULL, NULL);
	symbol = symbol__function(symbol);
	if (!g_hash_table_lookup_extended(decoded, symbol, NULL, (gpointer *)&code)) {
		code__decode(&code, symbol);
		g_hash_table_insert(decoded, (gpointer)symbol, code);
	}
	return code;
}

/* The call that @frame returns from, or NULL. */
static const struct insn *call_of(const struct caller *frame)
{
	const struct code *code = code_of(frame->symbol);

	return code ? code__call_before(code, frame->symbol->address + frame->offset) : NULL;
}

/*
 * Where the graph tracer serves return probes, a tail-called function returns into the tracer, and
 * that one frame is all of its stack. Its caller returns next, with the same result and callers.
 */
static const __u64 *callers_of(const struct failed_call *call, const struct ring_error_return *seen)
{
	if (seen->frames[1] || !seen->frames[0] ||
	    strcmp(kernel__module_at(seen->frames[0]), "vmlinux"))
		return seen->frames;
	for (const struct ring_error_return *next = seen; next < call->returns + call->count;
	     next++)
		if (next->result == seen->result && next->frames[1])
			return next->frames;
	return seen->frames;
}

/* A consumer's entry may end in a tail call, whose callee then takes its place on the stack. */
static bool is_entry(const struct chain *chain, const struct symbol *function)
{
	const struct code *code;

	if (!chain->call->consumer_entry)
		return origin_plan__is_entry(function->name);
	code = chain->entry && function != chain->entry ? code_of(chain->entry) : NULL;
	for (size_t i = 0; code && i < code->count; i++)
		if (code->insns[i].kind == INSN_JUMP &&
		    code__callee(code, &code->insns[i]) == function)
			return true;
	return function == chain->entry;
}

/*
 * An fexit program, ours or another tracer's, adds two frames: one in its trampoline, and then one
 * that follows no call, at the start of its function. Gives that function for the second, else 0.
 * Only ORC is known to find the function's caller after them.
 */
static uint64_t hooked_at(const struct failed_call *call, uint64_t address)
{
	uint64_t function = origin_plan__function_at(call->plan, address);
	struct caller frame = { 0 };

	if (function)
		frame.symbol = kernel__symbol_at(address, &frame.offset);
	if (!frame.symbol || !image__has_orc(frame.symbol->image))
		return 0;
	return call_of(&frame) ? 0 : function;
}

/* A stack that such a program took starts with the program's own frames. */
static size_t first_caller(const struct failed_call *call, const struct error *error,
			   const __u64 *addresses)
{
	for (size_t i = 1; i < MOST_PROGRAM_FRAMES; i++)
		if (hooked_at(call, addresses[i]) == kernel__address(error->function))
			return i + 1;
	return 0;
}

/* An interrupt's stack leads through vmlinux, whose symbols are slow to read and not needed. */
static void resolve(const struct chain *chain, struct error *error)
{
	const struct failed_call *call = chain->call;
	const __u64 *addresses = callers_of(call, error->seen);
	uint64_t offset;
	size_t depth = 0;

	error->function = kernel__symbol_at(error->seen->function, &offset);
	if (!error->function || is_entry(chain, error->function))
		return;
	for (size_t i = first_caller(call, error, addresses);
	     i < ERROR_RETURN_FRAMES && addresses[i]; i++) {
		const char *module = kernel__module_at(addresses[i]);
		struct caller *frame = &error->frames[depth];
		const struct insn *insn;

		if (i + 1 < ERROR_RETURN_FRAMES && hooked_at(call, addresses[i + 1])) {
			i++;
			continue;
		}
		if (!strcmp(module, INJECTOR))
			continue;
		if (!g_hash_table_contains(call->plan->modules, module) ||
		    !(frame->symbol = kernel__symbol_at(addresses[i], &frame->offset)) ||
		    symbol__is_rest_of_kernel(frame->symbol))
			return;
		if ((insn = call_of(frame)))
			frame->offset = insn->address + insn->size - frame->symbol->address;
		depth++;
		if (is_entry(chain, symbol__function(frame->symbol))) {
			error->depth = depth;
			return;
		}
	}
}

/* Whether the callers of @outer are those of @inner from @level up. */
static bool shares_callers(const struct error *inner, size_t level, const struct error *outer)
{
	return outer->depth && outer->depth == inner->depth - level &&
	       !memcmp(outer->frames, inner->frames + level, outer->depth * sizeof(struct caller));
}

static bool can_jump_to(const struct symbol *from, const struct symbol *to)
{
	const struct code *code = code_of(from);

	if (from == to || !code)
		return from != to;
	for (const struct insn *insn = code->insns; insn < code->insns + code->count; insn++) {
		const struct symbol *target = code__callee(code, insn);

		if ((insn->kind == INSN_JUMP || insn->kind == INSN_BRANCH) &&
		    (!target || !strcmp(target->name, to->name)))
			return true;
	}
	return false;
}

/* A function that ends in a tail call returns with its callee, and to the same place. */
static bool is_tail_caller(const struct error *error, size_t level, const struct symbol *callee,
			   const struct error *next)
{
	return shares_callers(error, level, next) &&
	       result__errno(next->seen->result) == result__errno(error->seen->result) &&
	       can_jump_to(next->function, callee);
}

static enum consequence consequence_in(const struct caller *frame, uint64_t result, int err)
{
	const struct code *code = code_of(frame->symbol);

	if (!code)
		return result__errno(result) == err ? CONSEQUENCE_POSSIBLE : CONSEQUENCE_NONE;
	return code__consequence(code, frame->symbol->address + frame->offset, result, err);
}

/* The error that the caller at @level of @error went on to return, or NULL. */
static const struct error *error_of_caller(const struct chain *chain, const struct error *error,
					   size_t level)
{
	const struct symbol *caller = symbol__function(error->frames[level].symbol);

	if (level + 1 == error->depth)
		return &chain->top;
	for (const struct error *later = error + 1; later < chain->errors + chain->call->count;
	     later++) {
		if (shares_callers(error, level + 1, later) &&
		    kernel__address(later->function) == kernel__address(caller))
			return later;
	}
	return NULL;
}

/* The kernel's own codes for restarting a call are recorded as EINTR. */
static int errno_at_top(const struct chain *chain, int err)
{
	return chain->call->err == EINTR && err >= 512 && err <= 516 ? err : chain->call->err;
}

static void follow(const struct chain *chain, struct error *error)
{
	const struct error *next =
		error + 1 < chain->errors + chain->call->count ? error + 1 : NULL;
	const struct symbol *callee = error->function;
	int err = result__errno(error->seen->result);
	uint64_t result = error->seen->result;

	error->consequence = CONSEQUENCE_CERTAIN;
	for (size_t level = 0; level < error->depth && error->consequence; level++) {
		const struct caller *frame = &error->frames[level];
		const struct error *outer;

		if (next && is_tail_caller(error, level, callee, next)) {
			error->became = next;
			return;
		}
		callee = symbol__function(frame->symbol);
		outer = error_of_caller(chain, error, level);
		if (!outer && g_hash_table_contains(chain->call->probed,
						    (gpointer)(uintptr_t)kernel__address(callee)))
			return;
		if (outer)
			err = outer->seen ? result__errno(outer->seen->result) :
					    errno_at_top(chain, err);
		error->consequence = MIN(error->consequence, consequence_in(frame, result, err));
		if (outer && error->consequence) {
			error->became = outer;
			return;
		}
		/* A caller with no probe may have widened an int to a long or a pointer. */
		result = -(int64_t)err;
	}
}

/* The first error that forced @outer; or else the last that may have, as attempts get repeated. */
static struct error *cause_of(const struct chain *chain, const struct error *outer)
{
	struct error *cause = NULL;

	for (size_t i = 0; i < chain->call->count; i++) {
		struct error *error = &chain->errors[i];

		if (error->became != outer)
			continue;
		if (error->consequence == CONSEQUENCE_CERTAIN)
			return error;
		cause = error;
	}
	return cause;
}

/* The function under @outer that kept @error as a status which @outer reads, or NULL. */
static const struct symbol *relay_of(const struct error *error, const struct error *outer)
{
	size_t top = error->depth - outer->depth - 1;
	int err = result__errno(outer->seen->result);
	const struct code *reader = code_of(outer->function), *code;

	/* EIO is what a driver makes of an error for which it has no status. */
	if (error->depth <= outer->depth || !shares_callers(error, top + 1, outer) || !reader ||
	    symbol__function(error->frames[top].symbol) != reader->function ||
	    (err != result__errno(error->seen->result) && err != EIO))
		return NULL;
	for (const struct caller *frame = error->frames; frame < error->frames + top; frame++)
		if ((code = code_of(frame->symbol)) &&
		    code__relays_status(code, frame->symbol->address + frame->offset,
					error->seen->result, reader))
			return code->function;
	return NULL;
}

/* An errno that became a status and then an errno again is one error, if no other came between. */
static struct error *relayed_to(const struct chain *chain, struct error *outer)
{
	struct error *error = outer->seen && outer > chain->errors ? outer - 1 : NULL;

	if (!error || error->became || !(error->relay = relay_of(error, outer)))
		return NULL;
	error->became = outer;
	return error;
}

static void add_frame(struct origin *origin, const struct symbol *symbol, uint64_t offset)
{
	struct frame frame = symbol__frame(symbol, offset);

	origin__add_frame(origin, &frame);
}

static struct origin *origin_in(const struct symbol *function, enum origin_how how)
{
	struct frame frame = symbol__frame(function, 0);
	struct origin *origin = origin__new(how, &frame);

	origin->frame.build_id = intern(image__build_id(function->image));
	origin->built_in_as = built_in__module_of(function);
	origin__add_frame(origin, &frame);
	return origin;
}

/* A function that made a tail call has left the stack, but its caller's instruction names it. */
static void add_tail_caller(struct origin *origin, const struct caller *frame,
			    const struct symbol *callee)
{
	const struct insn *call = call_of(frame);
	const struct symbol *called = call ? code__callee(code_of(frame->symbol), call) : NULL;

	if (called && strcmp(called->name, callee->name) &&
	    !g_str_has_prefix(called->name, "__SCT__") && (called = kernel__definition(called)))
		add_frame(origin, called, 0);
}

static struct origin *origin_of(const struct error *first, enum origin_how how)
{
	const struct symbol *callee = first->function;
	struct origin *origin = origin_in(callee, how);
	const struct error *outer = first->became;

	for (const struct error *error = first; error; error = error->became)
		if (error->relay)
			origin->inferred_through = symbol__source_name(error->relay);
	for (size_t level = 0; level < first->depth; level++) {
		const struct caller *frame = &first->frames[level];

		for (; outer->seen && outer->depth >= first->depth - level; outer = outer->became) {
			if (kernel__address(outer->function) != kernel__address(callee))
				add_frame(origin, callee = outer->function, 0);
		}
		add_tail_caller(origin, frame, callee);
		add_frame(origin, frame->symbol, frame->offset);
		callee = symbol__function(frame->symbol);
	}
	return origin;
}

static bool is_untraced(const struct failed_call *call, const struct error *error)
{
	return !error->depth && result__errno(error->seen->result) == call->err;
}

/* The function whose errors the entry point hands on unseen, or else that entry point. */
static struct origin *origin_by_elimination(const struct chain *chain, enum origin_how how)
{
	struct caller frame = { 0 };
	const struct insn *call;
	struct origin *origin;

	if (chain->call->implied)
		frame.symbol = kernel__symbol_at(chain->call->implied, &frame.offset);
	if (frame.symbol != chain->entry)
		return origin_in(chain->entry, how);
	call = call_of(&frame);
	if (!call)
		return NULL;
	origin = origin_in(code__callee(code_of(frame.symbol), call), how);
	add_frame(origin, frame.symbol, frame.offset);
	return origin;
}

/* With no error from below, it starts at the top: unless stacks could not be read. */
static struct origin *entry_as_origin(const struct chain *chain, enum origin_how how)
{
	const struct failed_call *call = chain->call;
	const struct error *last = call->count ? &chain->errors[call->count - 1] : NULL;

	/* A consumer's entry, or its tail callee, may have a probe. The callee returns first. */
	for (const struct error *own = chain->errors; own < chain->errors + call->count; own++)
		if (own->function && is_entry(chain, own->function))
			return own > chain->errors && is_untraced(call, own - 1) ?
				       NULL :
				       origin_in(own->function, how);
	return !chain->entry || (last && is_untraced(call, last)) ?
		       NULL :
		       origin_by_elimination(chain, how);
}

static const struct symbol *find_entry(const struct failed_call *call)
{
	const char *const only[] = { call->entry, NULL };
	const struct symbol *entry = NULL;
	struct image *image;

	if (kernel__image(call->module, &image))
		return NULL;
	for (const char *const *name = call->consumer_entry ? call->consumer_entry->names : only;
	     *name && !entry; name++)
		entry = image__symbol(image, *name);
	return entry;
}

void origin_chain__warm_up(const char *module, const char *entry)
{
	const struct symbol *symbol = find_entry(&(struct failed_call){ module, entry });
	const struct code *code = symbol ? code_of(symbol) : NULL;

	for (size_t i = 0; code && i < code->count; i++) {
		const struct symbol *callee = code__callee(code, &code->insns[i]);

		if (callee && callee->kind == SYMBOL_FUNCTION && !symbol__is_rest_of_kernel(callee))
			code_of(callee);
	}
}

struct origin *failed_call__origin(const struct failed_call *call, enum origin_how how)
{
	g_autofree struct error *errors = g_new0(struct error, call->count);
	struct chain chain = { .call = call, .errors = errors, .entry = find_entry(call) };
	struct error *origin = &chain.top, *deeper;

	for (size_t i = 0; i < call->count; i++) {
		errors[i].seen = &call->returns[i];
		resolve(&chain, &errors[i]);
	}
	for (size_t i = 0; i < call->count; i++)
		follow(&chain, &errors[i]);
	while ((deeper = cause_of(&chain, origin) ?: relayed_to(&chain, origin)))
		origin = deeper;
	if (origin == &chain.top)
		return entry_as_origin(&chain, how);
	return origin_of(origin, how);
}
