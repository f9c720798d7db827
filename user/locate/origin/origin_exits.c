/*
 * Walks back from each of a function's returns to instructions that only a failure reaches.
 * Compilers often load an errno before the test and branch straight to the common return, which
 * leaves no such instruction. That return then gets one probe, which the kernel can make a jump.
 */
#include "locate/origin/origin_exits.h"

#include "model/list.h"

/* No way on from here has been found to return. */
#define UNDECIDED UINT32_MAX

struct spot {
	struct passage arrivals; /* all of them, added up */
	const struct passage *first; /* of those, which are in a row */
	size_t count;
	bool joins; /* it can be reached other than from the instruction before it */
	uint32_t returned; /* the bit of the register that every way on returns, or 0 */
	const struct insn *walked_from; /* a return */
	bool probed;
};

struct walk {
	const struct code *code;
	bool needs_frame;
	struct spot *spots;
	GArray *exits;
};

static struct spot *spot_of(const struct walk *walk, const struct insn *insn)
{
	return &walk->spots[insn - walk->code->insns];
}

static int by_destination(gconstpointer left, gconstpointer right)
{
	const struct passage *a = left, *b = right;

	return (a->to > b->to) - (a->to < b->to);
}

static void add_arrival(struct spot *spot, const struct passage *passage)
{
	if (!spot->count++) {
		spot->first = passage;
		spot->arrivals.framed = true;
	}
	spot->arrivals.own |= passage->own;
	spot->arrivals.indirect |= passage->indirect;
	spot->arrivals.success |= passage->success;
	spot->arrivals.framed &= passage->framed;
	spot->joins |= passage->from + 1 != passage->to;
}

/* The register that is returned before @insn, if @after is the one after it. */
static uint32_t returned_before(const struct insn *insn, uint32_t after)
{
	int copied = insn__copied_register(insn);

	if (after == UNDECIDED || !(after & insn->writes))
		return after;
	return copied == REGISTER_NONE ? 0 : 1u << copied;
}

uint32_t *code__returned_registers(const struct code *code, const GArray *passages)
{
	uint32_t *all = g_new(uint32_t, code->count);

	for (size_t i = 0; i < code->count; i++) {
		const struct insn *insn = &code->insns[i];
		bool jumps = insn->kind == INSN_JUMP || insn->kind == INSN_BRANCH;

		all[i] = insn->kind == INSN_RETURN		? 1u << code->arch->result :
			 jumps && !code__at(code, insn->target) ? 0 :
								  UNDECIDED;
	}
	for (bool changed = true; changed;) {
		changed = false;
		for (guint i = passages->len; i--;) {
			const struct passage *way = &g_array_index(passages, struct passage, i);
			uint32_t *known = &all[way->from - code->insns];
			uint32_t returned = returned_before(way->from, all[way->to - code->insns]);

			changed |= (*known & returned) != *known;
			*known &= returned;
		}
	}
	return all;
}

/*
 * The kernel refuses the instructions that it patches. It unwinds from past the probe, and so must
 * still be within the instruction.
 */
static bool can_probe(const struct walk *walk, const struct insn *insn)
{
	return (insn->kind == INSN_PLAIN || insn->kind == INSN_RETURN ||
		(insn->kind == INSN_JUMP && insn->target)) &&
	       !insn->patched_target && insn->size > walk->code->arch->probe_skew &&
	       (!walk->needs_frame || spot_of(walk, insn)->arrivals.framed);
}

static void add_exit(struct walk *walk, const struct insn *insn, uint32_t holder, int err,
		     enum exit_kind kind)
{
	struct error_exit exit = { insn->address, holder ? __builtin_ctz(holder) : REGISTER_NONE,
				   err, kind };

	g_array_append_val(walk->exits, exit);
}

static int errno_loaded_by(const struct insn *insn)
{
	const struct effect *move = insn->effects;

	return insn->effect_count == 1 && move->operation == OP_MOVE &&
			       move->a.kind == OPERAND_IMMEDIATE && move->size >= 4 ?
		       result__errno(move->a.value) :
		       0;
}

/* Adds the exits that lead to the return @last. False if an error has a way there without one. */
static bool add_failure_exits(struct walk *walk, const struct insn *last)
{
	g_autoptr(GPtrArray) pending = g_ptr_array_new();

	g_ptr_array_add(pending, (gpointer)last);
	while (pending->len) {
		const struct insn *insn = g_ptr_array_steal_index_fast(pending, pending->len - 1);
		struct spot *spot = spot_of(walk, insn);
		uint32_t holder = spot->returned;

		if (!(holder & spot->arrivals.success) && can_probe(walk, insn) &&
		    holder & (spot->arrivals.own | spot->arrivals.indirect)) {
			add_exit(walk, insn, holder, 0, EXIT_OF_FAILURES);
			continue;
		}
		for (const struct passage *way = spot->first; way < spot->first + spot->count;
		     way++) {
			struct spot *earlier = spot_of(walk, way->from);
			int err = errno_loaded_by(way->from);

			if (!(holder & (way->own | way->indirect)))
				continue;
			if (earlier->returned) {
				if (earlier->walked_from != last)
					g_ptr_array_add(pending, (gpointer)way->from);
				earlier->walked_from = last;
			} else if (err && way->from->writes == holder &&
				   can_probe(walk, way->from)) {
				add_exit(walk, way->from, 0, err, EXIT_OF_FAILURES);
			} else if (holder & way->own) {
				return false;
			}
		}
	}
	return true;
}

/* A jump replaces whole instructions, so nothing may lead into the middle of them. */
static bool add_shared_exit(struct walk *walk, const struct insn *last)
{
	const struct arch *arch = walk->code->arch;

	for (const struct insn *insn = last;
	     arch->jump_probe_size && spot_of(walk, insn)->count && !spot_of(walk, insn)->joins;) {
		insn--;
		if (insn->kind != INSN_PLAIN || !spot_of(walk, insn)->returned)
			break;
		if (last->address - insn->address >= arch->jump_probe_size &&
		    can_probe(walk, insn)) {
			add_exit(walk, insn, spot_of(walk, insn)->returned, 0, EXIT_SHARED);
			return true;
		}
	}
	return false;
}

static bool add_exits(struct walk *walk, const struct insn *last)
{
	guint before = walk->exits->len;

	if (add_failure_exits(walk, last))
		return true;
	g_array_set_size(walk->exits, before);
	return add_shared_exit(walk, last);
}

/* An error that no known way leads to, as after a fault in a copy from user space. */
static bool is_unexplained(const struct walk *walk, const struct insn *insn)
{
	return !spot_of(walk, insn)->count && errno_loaded_by(insn);
}

static void remove_repeats(struct walk *walk)
{
	for (guint i = walk->exits->len; i--;) {
		uint64_t address = g_array_index(walk->exits, struct error_exit, i).address;
		struct spot *spot = spot_of(walk, code__at(walk->code, address));

		if (spot->probed)
			g_array_remove_index(walk->exits, i);
		spot->probed = true;
	}
}

GArray *code__error_exits(const struct code *code, bool needs_frame, callee_test *is_watched,
			  void *context)
{
	g_autoptr(GArray) passages = code__passages(code, is_watched, context);
	g_autoptr(GArray) exits = g_array_new(false, false, sizeof(struct error_exit));
	g_autofree struct spot *spots = g_new0(struct spot, code->count);
	g_autofree uint32_t *returned = NULL;
	struct walk walk = { code, needs_frame, spots, exits };

	g_array_sort(passages, by_destination);
	for_each_element(const struct passage, passage, passages) {
		if (!passage->to)
			return NULL;
		add_arrival(spot_of(&walk, passage->to), passage);
	}
	returned = code__returned_registers(code, passages);
	for (size_t i = 0; i < code->count; i++)
		spots[i].returned = returned[i];
	for (const struct insn *insn = code->insns; insn < code->insns + code->count; insn++)
		if (insn->kind == INSN_RETURN ? !add_exits(&walk, insn) :
						is_unexplained(&walk, insn))
			return NULL;
	remove_repeats(&walk);
	return g_steal_pointer(&exits);
}
