/* One sentence for each shape of check. */
#include <inttypes.h>

#include "locate/check/value_format.h"
#include "util/json.h"
#include "verbs/constants.h"

#define MAX_PARTS 6
#define MAX_PART_DEPTH 6
#define MAX_TEXT_WITH_PARTS 90
#define MAX_BIT_NAMES 8

/* A statement while it is being written. */
struct draft {
	const struct phrase *phrase;
	GString *text;
	json_t *json, *values;
};

static struct draft begin(const struct phrase *phrase)
{
	struct draft draft = { phrase, g_string_new(NULL), json_object(), json_array() };

	json__put(draft.json, "values", draft.values);
	return draft;
}

static json_t *finish(struct draft *draft, const char *relation)
{
	json__put(draft->json, "text", json__string(draft->text->str));
	json__put(draft->json, "relation", json__string(relation));
	g_string_free(draft->text, true);
	return draft->json;
}

static void say(struct draft *draft, const struct shown *shown)
{
	shown__append(shown, draft->text, draft->values);
}

/* Lists the values that a worked-out operand was made from. */
static void add_parts(struct draft *draft, struct expr *expr, unsigned depth)
{
	struct shown shown;
	struct name name;

	expr = expr__peel(expr);
	if (expr__is_constant(expr) || depth > MAX_PART_DEPTH ||
	    json_array_size(draft->values) >= MAX_PARTS)
		return;
	name = names__of(draft->phrase->names, expr);
	if (expr->a &&
	    (expr->kind == EXPR_UNKNOWN || (expr->kind >= EXPR_NOT && expr->kind < EXPR_COMPARE)) &&
	    (name.compound || name.text[0] == '<')) {
		add_parts(draft, expr->a, depth + 1);
		if (expr->b)
			add_parts(draft, expr->b, depth + 1);
	} else if (depth && expr->kind != EXPR_SELECT) {
		unsigned size = type__size(name.type) ?: expr->size;

		shown = shown__of(draft->phrase, expr, MIN(size, expr->size), NOTATION_BY_TYPE);
		if (!shown.known || shown.name.text[0] == '<' ||
		    json__find_text(draft->values, "name", shown.name.text))
			return;
		if (draft->text->len > MAX_TEXT_WITH_PARTS) {
			shown__append(&shown, NULL, draft->values);
			return;
		}
		g_string_append(draft->text,
				strstr(draft->text->str, ", with ") ? " and " : ", with ");
		say(draft, &shown);
	}
}

static const char *relation_of(enum condition condition)
{
	static const char *const relations[] = { "==", "!=", "<",  ">=", ">",
						 "<=", "<",  ">=", ">",	 "<=" };

	return relations[condition];
}

static void say_relation(struct draft *draft, const struct shown *left, enum condition condition,
			 const struct shown *right)
{
	say(draft, left);
	g_string_append_printf(draft->text, " %s ", relation_of(condition));
	say(draft, right);
}

static json_t *write_range(struct draft *draft, struct shown *subject, const struct term *term)
{
	struct shown low, high;

	if (term->low > term->high)
		subject->notation = NOTATION_SIGNED;
	low = shown__literal(subject, term->low);
	high = shown__literal(subject, term->high);
	shown__use_enum(subject, subject->name.type);
	say(draft, subject);
	g_string_append(draft->text, term->holds ? " is within " : " is outside ");
	say(draft, &low);
	g_string_append(draft->text, "..");
	say(draft, &high);
	json__put(draft->json, "range.low", json_integer(shown__number(&low)));
	json__put(draft->json, "range.high", json_integer(shown__number(&high)));
	return finish(draft, term->holds ? "within" : "outside");
}

/* The compiler compares neighbouring members at once. Those that settle it are named one by one. */
static bool write_members(struct draft *draft, const struct term *term, uint64_t value)
{
	struct expr *load = expr__peel(term->left);
	unsigned count = 0, first = 0;
	struct name names[8];

	for (; first < 8 * term->width && count < G_N_ELEMENTS(names); first += names[count++].bits)
		if (!names__of_bits(draft->phrase->names, load, 1ULL << first, &names[count]) ||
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
		    (member.value == literal.value || draft->text->len))
			continue;
		g_string_append(draft->text, draft->text->len ? " && " : "");
		say_relation(draft, &member, term->condition, &literal);
	}
	return true;
}

static json_t *write_comparison(struct draft *draft, const struct term *term)
{
	bool equality = term->condition <= COND_NOT_EQUAL, fixed = expr__is_constant(term->right);
	enum notation notation = equality		      ? NOTATION_BY_TYPE :
				 term->condition >= COND_LESS ? NOTATION_SIGNED :
								NOTATION_UNSIGNED;
	struct shown left = shown__of(draft->phrase, term->left, term->width, notation);
	struct shown right = fixed ? shown__literal(&left, term->right->value) :
				     shown__of(draft->phrase, term->right, term->width, notation);

	if (fixed && equality && left.known && write_members(draft, term, left.value))
		return finish(draft, relation_of(term->condition));
	/* `x < 0 || x > limit` becomes one unsigned comparison. */
	if (fixed && term->condition == COND_ABOVE && type__is_signed(left.name.type) &&
	    size__signed(left.value, term->width) < 0 &&
	    size__signed(right.value, term->width) > 0) {
		left.notation = NOTATION_SIGNED;
		return write_range(draft, &left, &(struct term){ .high = right.value });
	}
	shown__use_enum(&left, left.name.type);
	shown__use_enum(&right, fixed ? left.name.type : right.name.type);
	say_relation(draft, &left, term->condition, &right);
	add_parts(draft, term->left, 0);
	add_parts(draft, term->right, 0);
	return finish(draft, relation_of(term->condition));
}

static json_t *write_set(struct draft *draft, const struct term *term)
{
	struct shown subject = shown__of(draft->phrase, term->left, 1, NOTATION_UNSIGNED);
	struct expr *bare = expr__peel(term->left);
	json_t *set = json_array();
	int64_t bias = 0;

	if (bare->kind == EXPR_ADD && expr__is_constant(bare->b)) {
		bias = -size__signed(bare->b->value, bare->size);
		subject = shown__of(draft->phrase, bare->a, bare->size, NOTATION_BY_TYPE);
	}
	shown__use_enum(&subject, subject.name.type);
	say(draft, &subject);
	g_string_append(draft->text, term->holds ? " is one of " : " is none of ");
	for (int bit = 0; bit < 64; bit++) {
		if (!(term->low >> bit & 1))
			continue;
		g_string_append_printf(draft->text, "%s%" PRId64, json_array_size(set) ? ", " : "",
				       bit + bias);
		json_array_append_new(set, json_integer(bit + bias));
	}
	json__put(draft->json, "set", set);
	return finish(draft, term->holds ? "within" : "outside");
}

static json_t *write_remainder(struct draft *draft, const struct term *term)
{
	struct shown subject = shown__of(draft->phrase, term->left, term->width, NOTATION_UNSIGNED);
	struct shown divisor = shown__literal(&subject, term->low);
	struct shown remainder = shown__literal(&subject, term->high);

	say(draft, &subject);
	g_string_append(draft->text, " % ");
	say_relation(draft, &divisor, term->holds ? COND_EQUAL : COND_NOT_EQUAL, &remainder);
	return finish(draft, term->holds ? "leaves" : "does not leave");
}

static void write_bit_list(struct draft *draft, uint64_t bits, struct type type, struct type other)
{
	json_t *names = json_array();

	g_string_append_printf(draft->text, " %s %#" PRIx64, bits & (bits - 1) ? "bits" : "bit",
			       bits);
	json__put(draft->json, "bits", json_integer(bits));
	for (uint64_t rest = bits; rest && json_array_size(names) < MAX_BIT_NAMES;
	     rest &= rest - 1) {
		const char *name = type__enumerator(type, rest & -rest) ?:
					   type__enumerator(other, rest & -rest);

		if (!name)
			continue;
		g_string_append_printf(draft->text, "%s%s", json_array_size(names) ? ", " : " (",
				       name);
		json_array_append_new(names, json__string(name));
	}
	g_string_append(draft->text, json_array_size(names) ? ")" : "");
	json__put(draft->json, "bit_names", names);
}

/*
 * The compiler tests only the byte that holds the bits. Gives @subject and @mask as those of the
 * whole variable, member or bit field.
 */
static void widen(const struct phrase *phrase, struct expr *expr, struct shown *subject,
		  struct shown *mask)
{
	unsigned first = __builtin_ctzll(mask->value), size = type__size(subject->name.type);
	const struct step *step = path__step(phrase->path, expr->step);
	struct name member;

	if (!names__of_bits(phrase->names, expr, mask->value, &member) || !member.bits) {
		if (size > subject->width && size <= expr->size) {
			*subject = shown__of(phrase, expr, size, NOTATION_HEX);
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
				 !type__is_pointer(member.type) && subject->value >> 56 != 0xff;
		if (!step->memory)
			plan__add(phrase->plan, phrase->path->code, step->insn, true);
	}
}

static json_t *write_bits(struct draft *draft, const struct term *term)
{
	struct shown subject = shown__of(draft->phrase, term->left, term->width, NOTATION_HEX);
	struct shown mask = shown__of(draft->phrase, term->right, term->width, NOTATION_HEX);
	const char *relation = term->kind == TERM_LACKS ? "lacks" : "has", *joint = " of ";
	uint64_t bits;

	if (mask.constant && mask.value)
		widen(draft->phrase, expr__peel(term->left), &subject, &mask);
	if (subject.name.bits == 1 && subject.known) {
		subject.notation = NOTATION_UNSIGNED;
		mask = shown__literal(&subject, 0);
		say_relation(draft, &subject, subject.value ? COND_NOT_EQUAL : COND_EQUAL, &mask);
		return finish(draft, subject.value ? "!=" : "==");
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
	say(draft, &subject);
	g_string_append_printf(draft->text, " %s", relation);
	if (subject.known && mask.known)
		write_bit_list(draft, bits, subject.name.type, mask.name.type);
	else
		g_string_append(draft->text, " bits");
	if (subject.known && mask.constant && bits == mask.value) {
		shown__append(&mask, NULL, draft->values);
	} else {
		g_string_append(draft->text, joint);
		say(draft, &mask);
	}
	return finish(draft, relation);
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

static json_t *callee_arguments(const struct phrase *phrase, size_t index)
{
	struct type prototype = names__callee_prototype(phrase->names, index), type;
	const struct abi *abi = insn__abi();
	json_t *arguments = json_array();
	const char *name;

	for (int i = 0; i < abi->argument_count; i++) {
		struct expr *argument =
			path__step(phrase->path, index)->registers[abi->arguments[i]];
		struct shown shown;
		uint64_t value;

		type = type__parameter(prototype, i, &name);
		if (!type.id || type__size(type) > 8)
			break;
		if (!name || type__is_pointer(type) ||
		    !expr__value(argument, type__size(type), &value))
			continue;
		shown = shown__of(phrase, argument, type__size(type), NOTATION_BY_TYPE);
		shown.name = (struct name){ .text = name };
		shown.constant = false;
		shown.symbol = names__argument_symbol(phrase->names, index, i, value);
		shown__append(&shown, NULL, arguments);
	}
	return arguments;
}

json_t *check_format__call(const struct phrase *phrase, size_t index, uint64_t result,
			   unsigned width)
{
	struct expr *call = path__step(phrase->path, index)->result;
	struct draft draft = begin(phrase);
	struct shown shown;
	char buffer[32];

	expr__learn(call, result, width);
	shown = shown__of(phrase, call, width, width >= 4 ? NOTATION_SIGNED : NOTATION_BY_TYPE);
	shown.symbol = result_symbol(&shown, buffer, sizeof(buffer));
	g_string_append_printf(draft.text, "%s returned ", shown.name.text);
	if (shown.symbol)
		g_string_append(draft.text, shown.symbol);
	else if (shown.known)
		shown__append_value(&shown, draft.text);
	else
		g_string_append(draft.text, "a pointer");
	shown__append(&shown, NULL, draft.values);
	json__put(draft.json, "callee", json__string(names__callee(phrase->names, index)));
	json__put(draft.json, "callee_arguments", callee_arguments(phrase, index));
	return finish(&draft, "returned");
}

bool term__tests_call(const struct term *term, uint64_t *result)
{
	return term->kind == TERM_COMPARE && expr__peel(term->left)->kind == EXPR_CALL &&
	       expr__is_constant(term->right) && expr__value(term->left, term->width, result) &&
	       (!term->right->value || (term->width >= 4 && value__is_error(*result)));
}

/* The sign of an unsigned value is just its top bit. */
static bool tests_top_bit(const struct phrase *phrase, const struct term *term)
{
	struct type type;

	if ((term->condition & ~1) != COND_LESS || !expr__is(term->right, 0))
		return false;
	type = names__of(phrase->names, term->left).type;
	return type.id && !type__is_signed(type) && !type__is_pointer(type);
}

json_t *check_format__term(const struct phrase *phrase, const struct term *term)
{
	struct term top;
	struct shown subject;
	struct draft draft;
	uint64_t result;

	if (term__tests_call(term, &result))
		return check_format__call(phrase, expr__peel(term->left)->step, result,
					  MIN(term->width, term->left->size));
	draft = begin(phrase);
	switch (term->kind) {
	case TERM_OPAQUE:
		g_string_append(draft.text, "a condition whose operands are not known");
		return finish(&draft, NULL);
	case TERM_COMPARE:
		if (!tests_top_bit(phrase, term))
			return write_comparison(&draft, term);
		top = *term;
		top.kind = term->condition == COND_LESS ? TERM_HAS : TERM_LACKS;
		top.right = expr__constant(&phrase->path->pool, 1ULL << (8 * term->width - 1));
		return write_bits(&draft, &top);
	case TERM_RANGE:
		subject = shown__of(phrase, term->left, term->width, NOTATION_BY_TYPE);
		return write_range(&draft, &subject, term);
	case TERM_REMAINDER:
		return write_remainder(&draft, term);
	case TERM_SET:
		return write_set(&draft, term);
	default:
		return write_bits(&draft, term);
	}
}

json_t *check_format__table(const struct phrase *phrase, struct expr *index)
{
	struct shown subject = shown__of(phrase, index, MIN(index->size, 4), NOTATION_BY_TYPE);
	struct draft draft = begin(phrase);

	shown__use_enum(&subject, subject.name.type);
	say(&draft, &subject);
	g_string_append(draft.text, " selects a case that fails");
	return finish(&draft, "selects");
}

json_t *check_format__always(const struct phrase *phrase, uint64_t result)
{
	struct draft draft = begin(phrase);

	g_string_printf(draft.text, "%s() has no way to succeed, and returned -%s",
			symbol__source_name(phrase->path->code->function),
			errno__name(-(int)result));
	return finish(&draft, "returned");
}

json_t *check_format__arguments(const struct phrase *phrase)
{
	const struct abi *abi = insn__abi();
	json_t *arguments = json_array();

	for (int i = 0; i < abi->argument_count; i++) {
		struct expr *argument = path__step(phrase->path, 0)->registers[abi->arguments[i]];
		struct name name = names__of(phrase->names, argument);
		unsigned size = type__size(name.type);
		struct shown shown;
		uint64_t value;

		if (!size || type__is_pointer(name.type) || !expr__value(argument, size, &value))
			continue;
		shown = shown__of(phrase, argument, size, NOTATION_BY_TYPE);
		shown__use_enum(&shown, name.type);
		shown__append(&shown, NULL, arguments);
	}
	return arguments;
}
