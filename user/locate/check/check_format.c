/* One sentence for each shape of check. */
#include <inttypes.h>

#include "locate/check/value_format.h"
#include "util/intern.h"
#include "verbs/constants.h"

#define MAX_PARTS 6
#define MAX_PART_DEPTH 6
#define MAX_TEXT_WITH_PARTS 90
#define MAX_BIT_NAMES 8

/* A statement while it is being written. */
struct statement {
	const struct formatter *formatter;
	GString *text;
	struct check *check;
};

static struct statement begin(const struct formatter *formatter)
{
	return (struct statement){ formatter, g_string_new(NULL), check__new() };
}

static struct check *finish(struct statement *statement, enum relation relation)
{
	statement->check->text = intern(statement->text->str);
	statement->check->relation = relation;
	g_string_free(statement->text, true);
	return statement->check;
}

static void add_operand(struct statement *statement, const struct shown *shown, GString *text)
{
	shown__append(shown, text, statement->check->values);
	if (!shown->known && !shown->constant)
		g_ptr_array_add(statement->check->other_names, (gpointer)intern(shown->name.text));
}

static void say(struct statement *statement, const struct shown *shown)
{
	add_operand(statement, shown, statement->text);
}

static bool has_value(const struct check *check, const char *name)
{
	for (guint i = 0; i < check->values->len; i++)
		if (g_str_equal(check__value(check, i)->name, name))
			return true;
	return false;
}

/* Lists the values that a worked-out operand was made from. */
static void add_parts(struct statement *statement, struct expr *expr, unsigned depth)
{
	struct shown shown;
	struct name name;

	expr = expr__peel(expr);
	if (expr__is_constant(expr) || depth > MAX_PART_DEPTH ||
	    statement->check->values->len >= MAX_PARTS)
		return;
	name = names__of(statement->formatter->names, expr);
	if (name.capability)
		return;
	if (expr->a &&
	    (expr->kind == EXPR_UNKNOWN || (expr->kind >= EXPR_NOT && expr->kind < EXPR_COMPARE)) &&
	    (name.compound || name.unknown)) {
		add_parts(statement, expr->a, depth + 1);
		if (expr->b)
			add_parts(statement, expr->b, depth + 1);
	} else if (depth && expr->kind != EXPR_SELECT) {
		unsigned size = type__size(name.type) ?: expr->size;

		shown = shown__of(statement->formatter, expr, MIN(size, expr->size),
				  NOTATION_BY_TYPE);
		if (!shown.known || shown.name.unknown ||
		    has_value(statement->check, shown.name.text))
			return;
		if (statement->text->len > MAX_TEXT_WITH_PARTS) {
			add_operand(statement, &shown, NULL);
			return;
		}
		g_string_append(statement->text,
				strstr(statement->text->str, ", with ") ? " and " : ", with ");
		say(statement, &shown);
	}
}

static enum relation relation_of(enum condition condition)
{
	static const enum relation relations[] = {
		[COND_EQUAL] = RELATION_EQUAL,	   [COND_NOT_EQUAL] = RELATION_NOT_EQUAL,
		[COND_BELOW] = RELATION_LESS,	   [COND_ABOVE_EQUAL] = RELATION_GREATER_OR_EQUAL,
		[COND_ABOVE] = RELATION_GREATER,   [COND_BELOW_EQUAL] = RELATION_LESS_OR_EQUAL,
		[COND_LESS] = RELATION_LESS,	   [COND_GREATER_EQUAL] = RELATION_GREATER_OR_EQUAL,
		[COND_GREATER] = RELATION_GREATER, [COND_LESS_EQUAL] = RELATION_LESS_OR_EQUAL,
	};

	return relations[condition];
}

static void say_relation(struct statement *statement, const struct shown *left,
			 enum condition condition, const struct shown *right)
{
	say(statement, left);
	g_string_append_printf(statement->text, " %s ", relation__name(relation_of(condition)));
	say(statement, right);
}

static struct check *write_range(struct statement *statement, struct shown *subject,
				 const struct term *term)
{
	struct shown low, high;

	if (term->low > term->high)
		subject->notation = NOTATION_SIGNED;
	low = shown__literal(subject, term->low);
	high = shown__literal(subject, term->high);
	shown__use_enum(subject, subject->name.type);
	say(statement, subject);
	g_string_append(statement->text, term->holds ? " is within " : " is outside ");
	say(statement, &low);
	g_string_append(statement->text, "..");
	say(statement, &high);
	statement->check->has_range = true;
	statement->check->low = shown__number(&low);
	statement->check->high = shown__number(&high);
	return finish(statement, term->holds ? RELATION_WITHIN : RELATION_OUTSIDE);
}

/* The compiler compares neighbouring members at once. Those that settle it are named one by one. */
static bool write_members(struct statement *statement, const struct term *term, uint64_t value)
{
	struct expr *load = expr__peel(term->left);
	unsigned count = 0, first = 0;
	struct name names[8];

	for (; first < 8 * term->width && count < G_N_ELEMENTS(names); first += names[count++].bits)
		if (!names__of_bits(statement->formatter->names, load, 1ULL << first,
				    &names[count]) ||
		    names[count].skipped || !names[count].bits)
			return false;
	if (count < 2 || first != 8 * term->width)
		return false;
	first = 0;
	for (unsigned i = 0; i < count; first += names[i++].bits) {
		uint64_t mask = (1ULL << names[i].bits) - 1;
		struct shown member = { .name = names[i],
					.known = true,
					.width = 8,
					.value = value >> first & mask,
					.notation = NOTATION_UNSIGNED };
		struct shown literal = shown__literal(&member, term->right->value >> first & mask);

		if (term->condition == COND_NOT_EQUAL &&
		    (member.value == literal.value || statement->text->len))
			continue;
		g_string_append(statement->text, statement->text->len ? " && " : "");
		say_relation(statement, &member, term->condition, &literal);
	}
	return true;
}

static struct check *write_comparison(struct statement *statement, const struct term *term)
{
	bool equality = term->condition <= COND_NOT_EQUAL, fixed = expr__is_constant(term->right);
	enum notation notation = equality		      ? NOTATION_BY_TYPE :
				 term->condition >= COND_LESS ? NOTATION_SIGNED :
								NOTATION_UNSIGNED;
	struct shown left = shown__of(statement->formatter, term->left, term->width, notation);
	struct shown right =
		fixed ? shown__literal(&left, term->right->value) :
			shown__of(statement->formatter, term->right, term->width, notation);

	if (fixed && equality && left.known && write_members(statement, term, left.value))
		return finish(statement, relation_of(term->condition));
	/* The unsigned comparison of IS_ERR() would read as false, as a pointer is shown signed. */
	if (fixed && (term->condition & ~1) == COND_ABOVE && right.value == (uint64_t)-4096) {
		g_string_append(statement->text,
				term->condition == COND_ABOVE ? "IS_ERR(" : "!IS_ERR(");
		say(statement, &left);
		g_string_append_c(statement->text, ')');
		add_operand(statement, &right, NULL);
		return finish(statement, relation_of(term->condition));
	}
	/* `x < 0 || x > limit` becomes one unsigned comparison. */
	if (fixed && term->condition == COND_ABOVE && type__is_signed(left.name.type) &&
	    size__signed(left.value, term->width) < 0 &&
	    size__signed(right.value, term->width) > 0) {
		left.notation = NOTATION_SIGNED;
		return write_range(statement, &left, &(struct term){ .high = right.value });
	}
	shown__use_enum(&left, left.name.type);
	shown__use_enum(&right, fixed ? left.name.type : right.name.type);
	say_relation(statement, &left, term->condition, &right);
	add_parts(statement, term->left, 0);
	add_parts(statement, term->right, 0);
	return finish(statement, relation_of(term->condition));
}

static struct check *write_set(struct statement *statement, const struct term *term)
{
	struct shown subject = shown__of(statement->formatter, term->left, 1, NOTATION_UNSIGNED);
	struct expr *bare = expr__peel(term->left);
	GArray *set = statement->check->set;
	int64_t bias = 0;

	if (bare->kind == EXPR_ADD && expr__is_constant(bare->b)) {
		bias = -size__signed(bare->b->value, bare->size);
		subject = shown__of(statement->formatter, bare->a, bare->size, NOTATION_BY_TYPE);
	}
	shown__use_enum(&subject, subject.name.type);
	say(statement, &subject);
	g_string_append(statement->text, term->holds ? " is one of " : " is none of ");
	for (int bit = 0; bit < 64; bit++) {
		if (!(term->low >> bit & 1))
			continue;
		g_string_append_printf(statement->text, "%s%" PRId64, set->len ? ", " : "",
				       bit + bias);
		g_array_append_vals(set, &(int64_t){ bit + bias }, 1);
	}
	return finish(statement, term->holds ? RELATION_WITHIN : RELATION_OUTSIDE);
}

static struct check *write_remainder(struct statement *statement, const struct term *term)
{
	struct shown subject =
		shown__of(statement->formatter, term->left, term->width, NOTATION_UNSIGNED);
	struct shown divisor = shown__literal(&subject, term->low);
	struct shown remainder = shown__literal(&subject, term->high);

	say(statement, &subject);
	g_string_append(statement->text, " % ");
	say_relation(statement, &divisor, term->holds ? COND_EQUAL : COND_NOT_EQUAL, &remainder);
	return finish(statement, term->holds ? RELATION_LEAVES : RELATION_DOES_NOT_LEAVE);
}

static void write_bit_list(struct statement *statement, uint64_t bits, struct type type,
			   struct type other)
{
	GPtrArray *names = statement->check->bit_names;

	g_string_append_printf(statement->text, " %s %#" PRIx64, bits & (bits - 1) ? "bits" : "bit",
			       bits);
	statement->check->has_bits = true;
	statement->check->bits = bits;
	for (uint64_t rest = bits; rest && names->len < MAX_BIT_NAMES; rest &= rest - 1) {
		const char *name = type__enumerator(type, rest & -rest) ?:
					   type__enumerator(other, rest & -rest);

		if (!name)
			continue;
		g_string_append_printf(statement->text, "%s%s", names->len ? ", " : " (", name);
		g_ptr_array_add(names, (gpointer)name);
	}
	g_string_append(statement->text, names->len ? ")" : "");
}

/*
 * The compiler tests only the byte that holds the bits. Gives @subject and @mask as those of the
 * whole variable, member or bit field.
 */
static void widen(const struct formatter *formatter, struct expr *expr, struct shown *subject,
		  struct shown *mask)
{
	unsigned first = __builtin_ctzll(mask->value), size = type__size(subject->name.type);
	const struct step *step = path__step(formatter->path, expr->step);
	struct name member;

	if (!names__of_bits(formatter->names, expr, mask->value, &member) || !member.bits) {
		if (size > subject->width && size <= expr->size) {
			*subject = shown__of(formatter, expr, size, NOTATION_HEX);
			mask->width = size;
		}
	} else if (member.skipped <= first &&
		   first - member.skipped + member.bits <= 8 * subject->width) {
		subject->name = member;
		subject->value = subject->value >> (first - member.skipped) &
				 (UINT64_MAX >> (64 - member.bits));
		mask->value >>= first - member.skipped;
	} else if (member.skipped >= first && !(member.bits % 8) && member.bits <= 64) {
		subject->name = member;
		subject->width = mask->width = member.bits / 8;
		mask->value <<= member.skipped - first;
		subject->known = step->memory &&
				 hit__memory(step->memory, (member.skipped - first) / 8,
					     subject->width, &subject->value) &&
				 !type__is_pointer(member.type) &&
				 subject->value < formatter->path->code->arch->kernel_start;
		if (!step->memory)
			plan__add(formatter->plan, formatter->path->code, step->insn, true);
	}
}

/* The other bits of a word of capabilities say nothing about the failure, so it is not shown. */
static struct check *write_capability(struct statement *statement, const struct shown *subject,
				      const struct shown *mask, enum relation relation)
{
	const char *kind = name__port_kind(&subject->name, mask->value);
	const char *flag = name__device_flag(&subject->name, mask->value);
	const char *not = relation == RELATION_HAS ? "" : "not ";

	if (subject->name.capability)
		g_string_printf(statement->text, "%s is %sset", subject->name.text, not );
	else if (kind)
		g_string_printf(statement->text, "the port is %s%s", not, kind);
	else if (flag)
		g_string_printf(statement->text, "%s %s %s", subject->name.text,
				relation__name(relation), flag);
	else
		g_string_printf(statement->text,
				"%s %s a capability of unknown name (%#" PRIx64 ")",
				subject->name.text, relation__name(relation), mask->value);
	add_operand(statement, subject, NULL);
	add_operand(statement, mask, NULL);
	statement->check->has_bits = true;
	statement->check->bits = mask->value;
	return finish(statement, relation);
}

static struct check *write_bits(struct statement *statement, const struct term *term)
{
	struct shown subject =
		shown__of(statement->formatter, term->left, term->width, NOTATION_HEX);
	struct shown mask = shown__of(statement->formatter, term->right, term->width, NOTATION_HEX);
	enum relation relation = term->kind == TERM_LACKS ? RELATION_LACKS : RELATION_HAS;
	const char *joint = " of ";
	uint64_t bits;

	if (mask.constant && mask.value) {
		if (names__of_capability(statement->formatter->names, term->left, mask.value,
					 &subject.name))
			return write_capability(statement, &subject, &mask, relation);
		widen(statement->formatter, expr__peel(term->left), &subject, &mask);
		if (name__holds_capabilities(&subject.name))
			return write_capability(statement, &subject, &mask, relation);
	}
	if ((subject.name.bits == 1 || type__is_bool(subject.name.type)) && subject.known) {
		subject.notation = NOTATION_UNSIGNED;
		mask = shown__literal(&subject, 0);
		say_relation(statement, &subject, subject.value ? COND_NOT_EQUAL : COND_EQUAL,
			     &mask);
		return finish(statement, subject.value ? RELATION_NOT_EQUAL : RELATION_EQUAL);
	}
	bits = term->kind == TERM_HAS	? subject.value & mask.value :
	       term->kind == TERM_LACKS ? mask.value & ~subject.value :
					  subject.value & ~mask.value;
	if (term->kind == TERM_EXCEEDS)
		joint = " outside ";
	/* `x & ~ALLOWED` */
	if (term->kind == TERM_HAS && mask.constant &&
	    __builtin_popcountll(mask.value) > 4 * (int)mask.width &&
	    size__signed(mask.value, mask.width) < 0) {
		mask.value = ~mask.value & size__mask(mask.width);
		joint = " outside ";
	}
	say(statement, &subject);
	g_string_append_printf(statement->text, " %s", relation__name(relation));
	if (subject.known && mask.known)
		write_bit_list(statement, bits,
			       names__type_of_bits(statement->formatter->names, &subject.name),
			       mask.name.type);
	else
		g_string_append(statement->text, " bits");
	if (subject.known && mask.constant && bits == mask.value) {
		add_operand(statement, &mask, NULL);
	} else {
		g_string_append(statement->text, joint);
		say(statement, &mask);
	}
	return finish(statement, relation);
}

static const char *result_symbol(const struct shown *result, char *buffer, size_t size)
{
	if (result->known && shown__number(result) < 0 && value__is_error(result->value)) {
		g_snprintf(buffer, size, "-%s", errno__name(-shown__number(result)));
		return buffer;
	}
	if (type__is_bool(result->name.type) || (!result->name.type.id && result->width == 1))
		return result->value ? "true" : "false";
	return result->symbol;
}

static void add_callee_arguments(const struct formatter *formatter, size_t index, GArray *arguments)
{
	struct type prototype = names__callee_prototype(formatter->names, index), type;
	const struct arch *arch = formatter->path->code->arch;
	const char *name;

	for (int i = 0; i < arch->argument_count; i++) {
		struct expr *argument =
			path__step(formatter->path, index)->registers[arch->arguments[i]];
		struct shown shown;
		uint64_t value;

		type = type__parameter(prototype, i, &name);
		if (!type.id || type__size(type) > 8)
			break;
		if (!name || type__is_pointer(type) ||
		    !expr__value(argument, type__size(type), &value))
			continue;
		shown = shown__of(formatter, argument, type__size(type), NOTATION_BY_TYPE);
		shown.name = (struct name){ .text = name };
		shown.constant = false;
		shown.symbol = names__argument_symbol(formatter->names, index, i, value);
		shown__append(&shown, NULL, arguments);
	}
}

struct check *check_format__call(const struct formatter *formatter, size_t index, uint64_t result,
				 unsigned width)
{
	struct expr *call = path__step(formatter->path, index)->result;
	struct statement statement = begin(formatter);
	struct shown shown;
	char buffer[32];

	expr__learn(call, result, width);
	shown = shown__of(formatter, call, width, width >= 4 ? NOTATION_SIGNED : NOTATION_BY_TYPE);
	shown.symbol = result_symbol(&shown, buffer, sizeof(buffer));
	g_string_append_printf(statement.text, "%s returned ", shown.name.text);
	if (shown.symbol)
		g_string_append(statement.text, shown.symbol);
	else if (shown.known)
		shown__append_value(&shown, statement.text);
	else
		g_string_append(statement.text, "a pointer");
	add_operand(&statement, &shown, NULL);
	statement.check->callee = intern(names__callee(formatter->names, index));
	add_callee_arguments(formatter, index, statement.check->callee_arguments);
	return finish(&statement, RELATION_RETURNED);
}

bool term__tests_call(const struct term *term, uint64_t *result)
{
	return term->kind == TERM_COMPARE && expr__peel(term->left)->kind == EXPR_CALL &&
	       expr__is_constant(term->right) && expr__value(term->left, term->width, result) &&
	       (!term->right->value || (term->width >= 4 && value__is_error(*result)));
}

/* The sign of an unsigned value is just its top bit. */
static bool tests_top_bit(const struct formatter *formatter, const struct term *term)
{
	struct name name;

	if ((term->condition & ~1) != COND_LESS || !expr__is(term->right, 0))
		return false;
	name = names__of(formatter->names, term->left);
	return name.capability ||
	       (name.type.id && !type__is_signed(name.type) && !type__is_pointer(name.type));
}

struct check *check_format__term(const struct formatter *formatter, const struct term *term)
{
	struct term top;
	struct shown subject;
	struct statement statement;
	uint64_t result;

	if (term__tests_call(term, &result))
		return check_format__call(formatter, expr__peel(term->left)->step, result,
					  MIN(term->width, term->left->size));
	statement = begin(formatter);
	switch (term->kind) {
	case TERM_OPAQUE:
		g_string_append(statement.text, "a condition whose operands are not known");
		return finish(&statement, RELATION_UNKNOWN);
	case TERM_COMPARE:
		if (!tests_top_bit(formatter, term))
			return write_comparison(&statement, term);
		top = *term;
		top.kind = term->condition == COND_LESS ? TERM_HAS : TERM_LACKS;
		top.right = expr__constant(&formatter->path->pool, 1ULL << (8 * term->width - 1));
		return write_bits(&statement, &top);
	case TERM_RANGE:
		subject = shown__of(formatter, term->left, term->width, NOTATION_BY_TYPE);
		return write_range(&statement, &subject, term);
	case TERM_REMAINDER:
		return write_remainder(&statement, term);
	case TERM_STORE:
		subject = shown__of(formatter, term->right, term->width, NOTATION_UNSIGNED);
		g_string_printf(statement.text, "%s is set to ",
				names__of(formatter->names, term->left).text);
		say(&statement, &subject);
		add_parts(&statement, term->right, 0);
		return finish(&statement, RELATION_SETS);
	case TERM_SET:
		return write_set(&statement, term);
	default:
		return write_bits(&statement, term);
	}
}

struct check *check_format__table(const struct formatter *formatter, struct expr *index)
{
	struct shown subject = shown__of(formatter, index, MIN(index->size, 4), NOTATION_BY_TYPE);
	struct statement statement = begin(formatter);

	shown__use_enum(&subject, subject.name.type);
	say(&statement, &subject);
	g_string_append(statement.text, " selects a case that fails");
	return finish(&statement, RELATION_SELECTS);
}

struct check *check_format__always(const struct formatter *formatter, uint64_t result)
{
	struct statement statement = begin(formatter);

	g_string_printf(statement.text, "%s() has no way to succeed, and returned -%s",
			symbol__source_name(formatter->path->code->function),
			errno__name(-(int)result));
	return finish(&statement, RELATION_RETURNED);
}

void check_format__arguments(const struct formatter *formatter, GArray *arguments)
{
	const struct arch *arch = formatter->path->code->arch;

	for (int i = 0; i < arch->argument_count; i++) {
		struct expr *argument =
			path__step(formatter->path, 0)->registers[arch->arguments[i]];
		struct name name = names__of(formatter->names, argument);
		unsigned size = type__size(name.type);
		struct shown shown;
		uint64_t value;

		if (!size || type__is_pointer(name.type) || !expr__value(argument, size, &value))
			continue;
		shown = shown__of(formatter, argument, size, NOTATION_BY_TYPE);
		shown__use_enum(&shown, name.type);
		shown__append(&shown, NULL, arguments);
	}
}
