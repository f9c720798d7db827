/* Names a value by the variable that holds it, or by how it was made from named values. */
#include <inttypes.h>
#include <linux/capability.h>

#include "locate/check/names_private.h"
#include "model/list.h"

#define MAX_DEPTH 10
#define MAX_TEXT 120
#define MAX_STEPS_BACK 1500

#define UNKNOWN(what) ((struct name){ .text = what " of unknown name", .unknown = true })
#define nameless UNKNOWN("a value")

const char *names__format(struct names *names, const char *format, ...)
{
	g_autofree char *text = NULL;
	va_list arguments;

	va_start(arguments, format);
	text = g_strdup_vprintf(format, arguments);
	va_end(arguments);
	return g_string_chunk_insert_const(names->strings, text);
}

/* Binds variable @index as it is at @step. True if it is in a register there. */
static bool bind_variable(struct names *names, size_t index, const struct step *step,
			  bool *in_memory)
{
	struct variable variable;
	struct binding binding;

	if (!scope__locate(names->scope, index, step->insn, &variable))
		return false;
	binding = (struct binding){ .name = variable.name, .type = variable.type };
	binding.base = variable.place == VARIABLE_IN_FRAME ?
			       names->path->frame :
			       expr__split(step->registers[variable.number], &binding.offset);
	binding.offset += variable.offset;
	if (variable.place != VARIABLE_IN_REGISTER) {
		binding.in_memory = true;
		if (!*in_memory)
			g_array_append_val(names->bindings, binding);
		*in_memory = true;
		return false;
	}
	if (!variable.offset)
		binding.value = expr__peel(step->registers[variable.number]);
	g_array_append_val(names->bindings, binding);
	return true;
}

/* A variable stands for the last value that it had, and a parameter for its first as well. */
static void bind_variables(struct names *names, size_t at)
{
	size_t count = scope__count(names->scope), first = at - MIN(at, MAX_STEPS_BACK);

	for (size_t i = 0; i < count; i++) {
		bool in_memory = false;

		for (size_t step = at + 1; step-- > first;)
			if (bind_variable(names, i, path__step(names->path, step), &in_memory))
				break;
	}
	for (size_t i = 0; i < count; i++)
		bind_variable(names, i, path__step(names->path, 0), &(bool){ true });
}

struct names *names__new(const struct path *path, size_t index, struct debuginfo *info)
{
	struct names *names = g_new0(struct names, 1);

	names->path = path;
	names->bindings = g_array_new(false, false, sizeof(struct binding));
	names->strings = g_string_chunk_new(1024);
	names->prototypes = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	names->scope = info ? scope__new(info, path->code, path__step(path, index)->insn) : NULL;
	if (names->scope)
		bind_variables(names, index);
	return names;
}

void names__free(struct names *names)
{
	if (!names)
		return;
	scope__free(names->scope);
	g_array_unref(names->bindings);
	g_string_chunk_free(names->strings);
	g_hash_table_unref(names->prototypes);
	g_free(names);
}

void names__set_caller(struct names *names, struct names *caller, size_t index)
{
	names->caller = caller;
	names->call = index;
}

/* As the source declares it, which a clone need not obey. */
static struct type declared_prototype(struct names *names, const struct symbol *function)
{
	struct type *type = g_hash_table_lookup(names->prototypes, function);
	const char *name = symbol__source_name(function);
	const struct symbol *definition;

	if (type)
		return *type;
	type = g_new0(struct type, 1);
	g_hash_table_insert(names->prototypes, (void *)function, type);
	definition = kernel__definition(function);
	if (definition)
		*type = type__of_function(image__name(definition->image), name);
	if (!type->id && names->scope)
		*type = scope__find_global(names->scope, name);
	return *type;
}

/* BTF keeps one prototype for a name, so it cannot be trusted for static namesakes. */
static bool has_namesake(const struct symbol *function)
{
	size_t count;
	const struct symbol *symbols = image__symbols(function->image, &count);

	for (size_t i = 0; i < count && !function->global; i++)
		if (&symbols[i] != function && g_str_equal(symbols[i].name, function->name))
			return true;
	return false;
}

struct type names__prototype(struct names *names, const struct symbol *function)
{
	if (!function || symbol__is_clone(function) ||
	    (function->kind == SYMBOL_FUNCTION && has_namesake(function)))
		return (struct type){};
	return declared_prototype(names, function);
}

struct type names__callee_prototype(struct names *names, size_t index)
{
	const struct step *step = path__step(names->path, index);

	if (!step->insn->target && step->target) {
		struct type pointed_to = names__of(names, step->target).target;

		if (pointed_to.id)
			return pointed_to;
	}
	return names__prototype(names, path__callee(names->path, index));
}

const char *names__callee(struct names *names, size_t index)
{
	const struct symbol *callee = path__callee(names->path, index);
	struct expr *target = path__step(names->path, index)->target;
	struct name pointer;

	if (callee)
		return symbol__source_name(callee);
	pointer = target ? names__of(names, target) : nameless;
	return pointer.unknown ? NULL : pointer.text;
}

/*
 * Capabilities are macros, of which neither BTF nor DWARF knows. These are the ones RDMA asks for.
 */
static const char *capability_name(uint64_t value)
{
#define CAPABILITY(name) [name] = #name
	static const char *const names[] = {
		CAPABILITY(CAP_DAC_OVERRIDE), CAPABILITY(CAP_NET_BIND_SERVICE),
		CAPABILITY(CAP_NET_ADMIN),    CAPABILITY(CAP_NET_RAW),
		CAPABILITY(CAP_IPC_LOCK),     CAPABILITY(CAP_SYS_RAWIO),
		CAPABILITY(CAP_SYS_PTRACE),   CAPABILITY(CAP_SYS_ADMIN),
		CAPABILITY(CAP_SYS_NICE),     CAPABILITY(CAP_SYS_RESOURCE),
	};
#undef CAPABILITY

	return value < G_N_ELEMENTS(names) ? names[value] : NULL;
}

const char *names__argument_symbol(struct names *names, size_t index, unsigned number,
				   uint64_t value)
{
	const char *name;
	struct type type = type__parameter(names__callee_prototype(names, index), number, &name);

	if (!g_strcmp0(name, "cap") && strstr(names__callee(names, index) ?: "", "capable"))
		return capability_name(value);
	return type__enumerator(type, value);
}

/* The drivers' operations on a QP take the core's enum as an int. */
struct type names__type_of_bits(const struct names *names, const struct name *name)
{
	if (g_regex_match_simple("^(qp_)?attr_mask$", name->text, 0, 0) &&
	    strstr(names->path->code->function->name, "_qp"))
		return type__of_enum("ib_core", "ib_qp_attr_mask");
	return name->type;
}

struct name name__current(void)
{
	return (struct name){ .text = "current",
			      .target = type__of_struct("vmlinux", "task_struct") };
}

static struct name typed(const char *text, struct type type)
{
	return (struct name){ .text = text, .type = type, .target = type__target(type) };
}

/* A struct that is passed by value may take two registers or none, and upsets the count. */
static struct name of_parameter(struct names *names, unsigned number)
{
	struct type prototype = names__prototype(names, names->path->code->function), type = {};
	const char *name = NULL;

	for (unsigned i = 0; i <= number; i++) {
		type = type__parameter(prototype, i, &name);
		if (type__size(type) > 8)
			return nameless;
	}
	return name ? typed(name, type) : UNKNOWN("an argument");
}

static struct name of_entry(struct names *names, const struct expr *expr)
{
	const struct arch *arch = names->path->code->arch;

	if (names->caller)
		return names__of(
			names->caller,
			path__step(names->caller->path, names->call)->registers[expr->number]);
	for (int i = 0; i < arch->argument_count; i++)
		if (arch->arguments[i] == expr->number)
			return of_parameter(names, i);
	return nameless;
}

static const char *argument_text(struct names *names, size_t index, unsigned number,
				 struct type type)
{
	struct expr *argument = path__step(names->path, index)
					->registers[names->path->code->arch->arguments[number]];
	struct name name = names__of(names, argument);

	if (expr__is_constant(argument) && type__is_pointer(type))
		return argument->value ? "..." : "NULL";
	if (expr__is_constant(argument))
		return names__argument_symbol(names, index, number, argument->value) ?: name.text;
	/* A struct and its first member have one address. */
	if (name.text[0] == '&' && name.target.id &&
	    type__tag(name.target) != type__tag(type__target(type)))
		return "...";
	return !name.unknown && !name.compound && !strchr(name.text, '(') &&
			       strlen(name.text) < 32 ?
		       name.text :
		       "...";
}

static struct name of_call(struct names *names, const struct expr *expr)
{
	const struct symbol *callee = path__callee(names->path, expr->step);
	struct type prototype = names__callee_prototype(names, expr->step), type;
	g_autoptr(GString) arguments = g_string_new(NULL);
	const char *function = names__callee(names, expr->step), *unused, *text;

	if (!function)
		return UNKNOWN("a call");
	for (int i = 0; names->depth == 1 && i < names->path->code->arch->argument_count; i++) {
		type = type__parameter(prototype, i, &unused);
		if (!type.id || type__size(type) > 8)
			break;
		text = argument_text(names, expr->step, i, type);
		if (!g_str_equal(text, "...") || !g_str_has_suffix(arguments->str, "..."))
			g_string_append_printf(arguments, "%s%s", i ? ", " : "", text);
	}
	if (!prototype.id && callee)
		prototype = declared_prototype(names, callee);
	return typed(names__format(names, "%s(%s)", function, arguments->str),
		     type__result(prototype));
}

static struct name of_load(struct names *names, struct expr *load)
{
	const struct arch *arch = names->path->code->arch;
	struct expr *base;
	struct name name;
	int64_t offset;

	if (names__of_memory(names, load->a, 0, 8 * load->size, &name)) {
		if (!name.skipped)
			return name;
		if (name.skipped + 8 * load->size == name.bits)
			return (struct name){ .text = names__format(names, "%s >> %u", name.text,
								    name.skipped),
					      .compound = true };
	}
	base = expr__split(load->a, &offset);
	if (base != names->path->frame) {
		name = names__of(names, base);
		if (name.unknown || name.compound || expr__is_constant(base) || offset < 0 ||
		    offset > UINT16_MAX)
			return nameless;
		return (struct name){ .text = names__format(
					      names,
					      "%s's field of unknown name at offset %" PRId64,
					      name.text, offset),
				      .unknown = true };
	}
	offset -= arch->call_frame_offset;
	if (offset >= 0 && offset < 256 && !(offset % 8))
		return of_parameter(names, arch->argument_count + offset / 8);
	return UNKNOWN("a local variable");
}

static struct name of_constant(struct names *names, uint64_t value, bool hex)
{
	if (value__is_error(value) && hex)
		return (struct name){ .text = names__format(names, "~%#x", ~(unsigned)value) };
	if (value__is_error(value))
		return (struct name){ .text = names__format(names, "%d", (int)value) };
	return (struct name){ .text = names__format(names,
						    (hex && value > 9) || value > UINT16_MAX ?
							    "%#" PRIx64 :
							    "%" PRIu64,
						    value) };
}

static const char *operand_text(struct names *names, struct expr *operand, bool hex, bool *unknown)
{
	struct name name;

	if (expr__is_constant(operand))
		return of_constant(names, operand->value, hex).text;
	name = names__of(names, operand);
	*unknown |= name.unknown;
	return name.compound ? names__format(names, "(%s)", name.text) : name.text;
}

struct expr *expr__bits_of_load(struct expr *expr, uint64_t *mask)
{
	for (; expr->kind != EXPR_LOAD; expr = expr->a) {
		*mask &= size__mask(expr->size);
		if (expr->kind == EXPR_AND && expr__is_constant(expr->b))
			*mask &= expr->b->value;
		else if (expr->kind == EXPR_SHIFT_RIGHT && expr__is_constant(expr->b))
			*mask <<= expr->b->value & 63;
		else if (expr->kind == EXPR_SWAP)
			*mask = __builtin_bswap64(*mask) >> (64 - 8 * expr->size);
		else if (expr->kind != EXPR_NARROW && expr->kind != EXPR_EXTEND)
			return NULL;
	}
	*mask &= size__mask(expr->size);
	return expr;
}

/* A bit field is read by shifting it down and masking it. */
static bool of_bit_field(struct names *names, struct expr *expr, struct name *name)
{
	uint64_t mask = UINT64_MAX, lowest = 1;
	struct expr *load = expr__bits_of_load(expr, &mask);

	return load && expr__bits_of_load(expr, &lowest) && lowest == (mask & -mask) &&
	       names__of_bits(names, load, mask, name) &&
	       name->bits == (unsigned)__builtin_popcountll(mask);
}

/* What a quotient or a remainder by a constant would be divided by, if @expr is one; else 0. */
static uint64_t divisor_of(struct expr *expr, struct expr **dividend)
{
	struct expr *part = expr__peel(expr->kind == EXPR_SUBTRACT ? expr->b : expr->a);
	uint64_t divisor = 1;

	if (part->kind != EXPR_MULTIPLY || !expr__is_constant(part->b))
		return 0;
	if (expr->kind == EXPR_SHIFT_RIGHT && expr__is_constant(expr->b) && expr->b->value >= 32 &&
	    expr->b->value < 64 && part->b->value >> 24) {
		*dividend = part->a;
		return (1ULL << expr->b->value) / part->b->value + 1;
	}
	if (expr->kind != EXPR_SUBTRACT || !expr__mentions(part, expr__peel(expr->a)))
		return 0;
	for (; part->kind == EXPR_MULTIPLY && expr__is_constant(part->b);
	     part = expr__peel(part->a))
		divisor *= part->b->value;
	*dividend = expr->a;
	return divisor;
}

/* Division by a constant is done by multiplying. The observed values must bear the reading out. */
static bool of_division(struct names *names, struct expr *expr, struct name *name)
{
	bool remainder = expr->kind == EXPR_SUBTRACT, unknown = false;
	struct expr *dividend = NULL;
	uint64_t divisor = expr->b ? divisor_of(expr, &dividend) : 0, whole, result;

	if (divisor < 3 || !expr__value(dividend, 4, &whole) || !expr__value(expr, 4, &result) ||
	    result != (remainder ? whole % divisor : whole / divisor))
		return false;
	*name = (struct name){ .text = names__format(names, "%s %c %" PRIu64,
						     operand_text(names, dividend, false, &unknown),
						     remainder ? '%' : '/', divisor),
			       .compound = true };
	return !unknown;
}

static struct name of_operation(struct names *names, struct expr *expr)
{
	static const char *const operators[] = {
		[EXPR_NOT] = "~",
		[EXPR_NEGATE] = "-",
		[EXPR_ADD] = "+",
		[EXPR_SUBTRACT] = "-",
		[EXPR_MULTIPLY] = "*",
		[EXPR_AND] = "&",
		[EXPR_OR] = "|",
		[EXPR_XOR] = "^",
		[EXPR_SHIFT_LEFT] = "<<",
		[EXPR_SHIFT_RIGHT] = ">>",
		[EXPR_SHIFT_RIGHT_SIGNED] = ">>",
	};
	bool unknown = false, hex = expr->kind >= EXPR_AND && expr->kind <= EXPR_XOR;
	const char *sign = operators[expr->kind], *a, *b, *text;
	struct name name;

	if (of_bit_field(names, expr, &name) || of_division(names, expr, &name))
		return name;
	if (expr->kind == EXPR_ADD && expr->size == 8 && names__of_memory(names, expr, 0, 0, &name))
		return (struct name){ .text = names__format(names, "&%s", name.text),
				      .target = name.type };
	a = operand_text(names, expr->a, hex, &unknown);
	if (expr->kind == EXPR_SWAP && unknown)
		return (struct name){ .text = a, .unknown = true };
	if (expr->kind == EXPR_SWAP) {
		text = names__format(names, "swab%d(%s)", 8 * expr->size, a);
	} else if (!expr->b) {
		text = names__format(names, "%s%s", sign, a);
	} else {
		b = operand_text(names, expr->b, hex, &unknown);
		text = expr->kind == EXPR_ADD && b[0] == '-' && g_ascii_isdigit(b[1]) ?
			       names__format(names, "%s - %s", a, b + 1) :
			       names__format(names, "%s %s %s", a, sign, b);
	}
	return unknown ? nameless : (struct name){ .text = text, .compound = expr->b };
}

static struct name of_variable(const struct names *names, const struct expr *expr)
{
	for_each_element(const struct binding, binding, names->bindings)
		if (binding->value == expr)
			return typed(binding->name, binding->type);
	return nameless;
}

static struct name describe(struct names *names, struct expr *expr)
{
	struct name variable = of_variable(names, expr), name;

	if (variable.unknown && names__of_capability(names, expr, UINT64_MAX, &name))
		return name;
	switch (expr->kind) {
	case EXPR_CONSTANT:
		return of_constant(names, expr->value, false);
	case EXPR_LOAD:
		name = of_load(names, expr);
		return name.field || variable.unknown ? name : variable;
	case EXPR_CALL:
		return of_call(names, expr);
	case EXPR_CURRENT:
		return name__current();
	default:
		if (!variable.unknown)
			return variable;
	}
	if (expr->kind == EXPR_ENTRY)
		return of_entry(names, expr);
	if (expr->kind == EXPR_GLOBAL)
		return (struct name){ .text = names__format(names, "&%s",
							    symbol__source_name(expr->symbol)) };
	if (expr->kind == EXPR_SELECT && expr__chosen(expr))
		return names__of(names, expr__chosen(expr));
	if (expr->kind >= EXPR_NOT && expr->kind < EXPR_COMPARE)
		return of_operation(names, expr);
	return nameless;
}

struct name names__of(struct names *names, struct expr *expr)
{
	struct name name = nameless;

	if (++names->depth <= MAX_DEPTH)
		name = describe(names, expr__peel(expr));
	names->depth--;
	if (strlen(name.text) > MAX_TEXT) {
		name.text = name.field ?: nameless.text;
		name.unknown = !name.field;
	}
	return name;
}

bool names__of_bits(struct names *names, struct expr *load, uint64_t mask, struct name *name)
{
	unsigned first = mask ? __builtin_ctzll(mask) : 0;

	return mask && load->kind == EXPR_LOAD &&
	       names__of_memory(names, load->a, first, 64 - __builtin_clzll(mask) - first, name);
}
