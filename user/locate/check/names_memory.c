/* Names a place in memory by following its address back to something whose type is known. */
#include "locate/check/names_private.h"
#include "model/list.h"

/* An address taken apart. */
struct place {
	struct names *names;
	struct expr *base;
	int64_t offset;
	struct access access; /* from @offset on */
	struct name *name;
	struct type known; /* what the base is declared to point to, once that was asked */
};

/* The place as a part of the @object that starts at the base + @start, and is written as @text. */
static bool within(const struct place *place, struct type object, int64_t start, const char *text,
		   bool pointer)
{
	g_autoptr(GString) path = g_string_new(NULL);
	struct names *names = place->names;
	struct access access = place->access;
	uint64_t size = type__size(object), offset = place->offset - start;
	struct member member;

	/* Past a variable's end lies the next variable, even if its type ends in a flexible array.
	 */
	if (!size || offset >= (pointer && place->base != names->path->frame ? UINT32_MAX : size))
		return false;
	if (pointer && access.stride == size) {
		text = names__format(names, "%s[%s]", text, access.index);
		access.stride = 0;
		pointer = false;
	} else if (pointer && !g_strcmp0(type__tag(object), "struct ib_port_data")) {
		/* Past the end of any other struct may lie a driver's own, and not a second one. */
		text = names__format(names, "%s[%u]", text, (unsigned)(offset / size));
		offset %= size;
		pointer = false;
	}
	access.first += 8 * offset;
	/* A part of a struct that no one member holds is not the struct. */
	if (!type__find_member(object, access, path, &member) ||
	    (!path->len && access.count && size > sizeof(uint64_t)))
		return false;
	/* The index is a macro, and this is the one limit that RDMA tests. */
	g_string_replace(path, ".rlim[8]", ".rlim[RLIMIT_MEMLOCK]", 1);
	if (pointer && path->str[0] == '.')
		text = names__format(names, "%s->%s", text, path->str + 1);
	else
		text = names__format(names,
				     !pointer  ? "%s%s" :
				     path->len ? "(*%s)%s" :
						 "*%s%s",
				     text, path->str);
	*place->name = (struct name){ .text = text,
				      .field = member.name,
				      .type = member.type,
				      .target = type__target(member.type),
				      .skipped = member.skipped,
				      .bits = member.bits };
	return true;
}

/* Where only the type is known, its name stands for the object. */
static bool within_type(const struct place *place, struct type object, int64_t start)
{
	const char *tag = type__tag(object);

	return tag && within(place, object, start, strchr(tag, ' ') + 1, false);
}

static bool by_variable(const struct place *place)
{
	for_each_element(const struct binding, binding, place->names->bindings)
		if (binding->base == place->base &&
		    within(place, binding->in_memory ? binding->type : type__target(binding->type),
			   binding->offset, binding->name, !binding->in_memory))
			return true;
	return false;
}

/* A place outside the object that was pointed to is in the driver's own struct around it. */
static bool by_container(const struct place *place, struct type inner)
{
	struct scope *scope = place->names->scope;
	int64_t start = 0, other_start;
	struct type outer = type__container(inner, place->names->path->code->function->image,
					    place->offset, &start);

	for (size_t i = 0, count = outer.id || !scope ? 0 : scope__count(scope); i < count; i++) {
		struct type other = type__target(scope__type(scope, i));

		if (type__tag(other) == type__tag(outer) ||
		    !type__embeds(other, inner, place->offset, &other_start))
			continue;
		if (outer.id)
			return false;
		outer = other;
		start = other_start;
	}
	return within_type(place, outer, -start);
}

static bool by_pointer(struct place *place)
{
	struct names *names = place->names;
	struct name pointer = names__of(names, place->base);

	place->known = pointer.target;
	if (pointer.unknown || pointer.compound) {
		if (within_type(place, pointer.target, 0))
			return true;
	} else if (within(place, pointer.target, 0, pointer.text + (pointer.text[0] == '&'),
			  pointer.text[0] != '&')) {
		return true;
	}
	return (uint64_t)place->offset >= type__size(pointer.target) &&
	       by_container(place, pointer.target);
}

/* A pointer that is handed to a function has the type of that function's parameter. */
static bool by_use(const struct place *place)
{
	const struct path *path = place->names->path;
	const struct arch *arch = path->code->arch;
	const char *unused;
	int64_t start;

	for (size_t i = 0; i < path->steps->len; i++) {
		const struct step *step = path__step(path, i);

		for (int n = 0; step->result && step->insn->target && n < arch->argument_count;
		     n++) {
			struct type type;

			if (expr__split(step->registers[arch->arguments[n]], &start) != place->base)
				continue;
			type = type__parameter(names__callee_prototype(place->names, i), n,
					       &unused);
			if (within_type(place, type__target(type), start))
				return true;
		}
	}
	return false;
}

/* The registers that hold the place's base at the first step where any does. */
static uint64_t first_holders(const struct place *place, const struct insn **insn)
{
	const struct path *path = place->names->path;
	uint32_t holders = 0;

	for (size_t i = 0; !holders && i < path->steps->len; i++) {
		*insn = path__step(path, i)->insn;
		for (int r = 0; r < REGISTER_COUNT; r++)
			holders |= (uint32_t)(path__step(path, i)->registers[r] == place->base)
				   << r;
	}
	return holders;
}

struct intended_use {
	const struct place *place;
	const char *name; /* that the calls so far give the place */
	bool disputed;
};

/* @holders has a bit for each register that may hold the place's base. */
static void follow_copies(void *context, const struct insn *insn, bool leaves, uint64_t *holders)
{
	struct intended_use *use = context;
	const struct place *place = use->place;
	const struct code *code = place->names->path->code;
	bool calls = insn->target && (insn->kind == INSN_CALL || leaves);
	uint64_t copies = 0;
	const char *unused;

	for (int n = 0; calls && n < code->arch->argument_count; n++) {
		struct type type;

		if (!(*holders >> code->arch->arguments[n] & 1))
			continue;
		type = type__parameter(names__prototype(place->names, code__callee(code, insn)), n,
				       &unused);
		type = type__target(type);
		/* A register may hold the base on one way and something else on another. */
		if ((type__tag(place->known) &&
		     !type__embeds(type, place->known, place->offset, &(int64_t){ 0 })) ||
		    !within_type(place, type, 0))
			continue;
		use->disputed |= use->name && !g_str_equal(use->name, place->name->text);
		use->name = place->name->text;
	}
	for_each_effect(effect, insn)
		if (effect->operation == OP_MOVE && effect->a.size == sizeof(uint64_t) &&
		    *holders & operand__bit(&effect->a))
			copies |= operand__bit(&effect->to);
	*holders = (*holders & ~insn->writes) | copies;
}

/*
 * A check often guards the very call that would show the pointer's type. Some of the ways to such
 * calls may be impossible, so all that name the place must agree.
 */
static bool by_intended_use(const struct place *place)
{
	struct intended_use use = { place };
	const struct insn *start = NULL;
	uint64_t holders = first_holders(place, &start);

	if (holders)
		code__propagate(place->names->path->code, start, &holders, 1, follow_copies, &use);
	return use.name && !use.disputed;
}

/*
 * A handler of a uverbs command has the name of the command's struct, and starts by copying that
 * to its stack: f(attrs, &cmd, sizeof(cmd)). Both the name and the size must agree.
 */
static bool by_namesake(const struct place *place)
{
	const struct path *path = place->names->path;
	const struct symbol *function = path->code->function;
	const int *arguments = path->code->arch->arguments;
	const struct step *call = NULL;
	struct type command;
	int64_t start;

	for (size_t i = 0; i < path->steps->len && !call; i++)
		call = path__step(path, i)->result ? path__step(path, i) : NULL;
	if (!call || place->base != path->frame ||
	    expr__split(call->registers[arguments[1]], &start) != path->frame)
		return false;
	command = type__of_struct(image__name(function->image), function->name);
	return expr__is(call->registers[arguments[2]], type__size(command)) &&
	       within_type(place, command, start);
}

static bool by_symbol(const struct place *place, const struct symbol *symbol, bool indexed)
{
	struct names *names = place->names;
	const char *text = symbol__source_name(symbol);
	bool whole = !indexed && !place->offset && !place->access.first;

	for (const char *const *end = names->path->code->arch->current_task; whole && end && *end;
	     end++) {
		if (!g_str_has_suffix(text, *end))
			continue;
		*place->name = name__current();
		return true;
	}
	if (names->scope && place->base->kind == EXPR_GLOBAL &&
	    within(place, scope__find_global(names->scope, text), 0, text, false))
		return true;
	if (indexed)
		*place->name = (struct name){ .text = names__format(names, "%s[...]", text) };
	else if (whole && symbol->size == place->access.count / 8)
		*place->name = (struct name){ .text = text, .bits = place->access.count };
	else
		return false;
	return true;
}

/* Takes a scaled index off the base. */
static void split_index(struct place *place)
{
	struct expr *sum = place->base;

	for (int side = 0; side < 2 && sum->kind == EXPR_ADD; side++) {
		struct expr *scaled = side ? sum->a : sum->b;
		struct name index;

		if (scaled->kind != EXPR_MULTIPLY || !expr__is_constant(scaled->b))
			continue;
		index = names__of(place->names, scaled->a);
		place->base = side ? sum->b : sum->a;
		place->access.stride = scaled->b->value;
		place->access.index =
			!index.unknown && strlen(index.text) < 32 ? index.text : "...";
		return;
	}
}

bool names__of_memory(struct names *names, struct expr *address, unsigned first, unsigned count,
		      struct name *name)
{
	struct place place = { .names = names, .access = { first, count }, .name = name };
	const struct symbol *symbol;

	place.base = expr__split(address, &place.offset);
	if (by_variable(&place))
		return true;
	symbol = expr__global_in(place.base);
	/* Code may index a table from the address of a neighbour, and add their distance last. */
	if (symbol && (uint64_t)place.offset >= symbol->size)
		symbol = image__symbol_at(symbol->image, symbol->address + place.offset) ?: symbol;
	split_index(&place);
	if (symbol)
		return by_symbol(&place, symbol,
				 place.access.stride || place.base->kind != EXPR_GLOBAL);
	if (place.base == address && address->kind == EXPR_ADD)
		return false;
	return by_variable(&place) || by_pointer(&place) || by_use(&place) || by_namesake(&place) ||
	       by_intended_use(&place);
}
