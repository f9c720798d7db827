/* Parses one line of a scenario: [NAME =] VERB [FIELD=VALUE]... [=> OUTCOME]. */
#include <errno.h>
#include <string.h>

#include "reproduction/scenario/directive.h"
#include "reproduction/scenario/step.h"
#include "util/error.h"
#include "util/text.h"

/* Splits @text at spaces, but for those beside a character that joins: "cqe = 32", "A | B". */
static char **split_words(const char *text)
{
	g_autoptr(GString) tight = g_string_new(NULL);

	for (text += strspn(text, " "); *text; text++) {
		if (*text == ' ' &&
		    (strchr(" =|,+)", text[1]) || strchr("=|,+(", tight->str[tight->len - 1])))
			continue;
		g_string_append_c(tight, *text);
	}
	return g_strsplit(tight->str, " ", -1);
}

static int refuse_verb(const char *word)
{
	struct suggestion suggestion = { .word = word };

	for (const struct verb *directive = directives; directive->name; directive++)
		suggestion__offer(&suggestion, directive->name);
	suggestion__offer(&suggestion, "version");
	if (suggestion.best)
		return fail(-EINVAL, "unknown word '%s' (did you mean '%s'?)", word,
			    suggestion.best);
	return -EINVAL;
}

static bool is_field_name(const char *word)
{
	for_each_verb(verb)
		if (fields__named(verb->args, word))
			return true;
	return false;
}

static int parse_verb(const char *word, const char *name, const struct verb **verb)
{
	g_autofree char *lower = g_ascii_strdown(word, -1);
	const struct verb *known;

	*verb = scenario_call__named(lower) ?: directive__named(word);
	if (*verb)
		return 0;
	if (verb__parse(word, &known)) {
		if (name && is_field_name(name))
			return fail(
				-EINVAL,
				"the line starts with the field '%s' (if it was wrapped, join it to the line above)",
				name);
		return refuse_verb(word);
	}
	*verb = scenario_call__named(known->name);
	if (*verb)
		return 0;
	return fail(-EOPNOTSUPP,
		    "%s cannot be replayed (write 'unreplayable %s' to keep its place)",
		    known->name, known->name);
}

static int add_operand(GArray *operands, const struct field *field, const char *text)
{
	struct operand operand;
	int err;

	if (operands__find(operands, field->name))
		return fail(-EINVAL, "'%s' is given twice (keep one)", field->name);
	err = operand__parse(&operand, field, text);
	if (!err)
		operands__put(operands, &operand);
	return err;
}

static int parse_assignment(const struct verb *verb, const struct field *list, GArray *operands,
			    char *word)
{
	char *value = strchr(word, '=');
	const struct field *field;

	if (!value)
		return fail(
			-EINVAL,
			"'%s' is not FIELD=VALUE (an outcome comes after '=>', a comment after '#')",
			word);
	*value++ = '\0';
	if (fields__parse(verb, list, word, &field))
		return -EINVAL;
	return add_operand(operands, field, value);
}

static int parse_arguments(struct step *step, char **words)
{
	const struct verb *verb = step->verb;

	if (step__is(step, "device")) {
		if (!*words || strchr(*words, '='))
			return fail(-EINVAL, "'device' needs a name, such as 'device rxe0'");
		step->text = g_strdup(*words++);
	} else if (directive__is_positional(verb)) {
		if (!*words || words[1])
			return fail(-EINVAL, "'%s' takes one value", verb->name);
		return add_operand(step->args, verb->args, *words);
	}
	for (; *words; words++)
		if (parse_assignment(verb, verb->args, step->args, *words))
			return -EINVAL;
	return 0;
}

static int parse_bare_outcome(struct step *step, const char *word)
{
	const struct field *field = verb__outcome_field(step->verb);
	int err;

	if (!g_ascii_strcasecmp(word, "ok") || (!field && !strcmp(word, "0")))
		return 0;
	if (field && (g_ascii_tolower(*word) != 'e' || errno__parse(word, &err)))
		return add_operand(step->reply, field, word);
	return errno__parse(word + (*word == '-'), &step->err);
}

static int parse_outcome(struct step *step, const char *text)
{
	g_auto(GStrv) words = split_words(text);
	char **word = words;

	if (!step__is_call(step))
		return fail(-EINVAL, "'%s' is not a call, so it has no outcome", step->verb->name);
	if (!*word)
		return fail(-EINVAL, "nothing follows '=>' (write an errno such as EINVAL, or ok)");
	if (!strchr(*word, '=') && parse_bare_outcome(step, *word++))
		return -EINVAL;
	if (step->err && *word)
		return fail(-EINVAL, "a call that fails has no reply (remove '%s')", *word);
	for (; *word; word++)
		if (parse_assignment(step->verb, step->verb->reply, step->reply, *word))
			return -EINVAL;
	for_each_operand(operand, step->reply)
		if (operand->field->type == FIELD_OBJECT)
			return fail(-EINVAL, "'%s' is named in front: 'NAME = %s'",
				    operand->field->name, step->verb->name);
	return 0;
}

static int parse_name(struct step *step, const char *name)
{
	bool memory = step__is(step, "memory");

	if (!name)
		return memory ? fail(-EINVAL, "memory needs a name: 'mem1 = memory size=4096'") : 0;
	if (!memory && !step__creates(step))
		return fail(-EINVAL, "this %s makes no object (remove '%s =')", step->verb->name,
			    name);
	if (!g_ascii_strcasecmp(name, "none") || !g_ascii_strcasecmp(name, "null"))
		return fail(-EINVAL, "'%s' means no object (choose another name)", name);
	return name__parse(step->name, name);
}

static int parse_call(struct step **step, char *line)
{
	char *arrow = strstr(line, "=>");
	const char *name = NULL, *word;
	g_auto(GStrv) words = NULL;
	const struct verb *verb;
	char *equals;

	if (arrow)
		*arrow = '\0';
	words = split_words(line);
	word = words[0];
	if (!word)
		return fail(
			-EINVAL,
			"no call comes before '=>' (if the line was wrapped, join it to the line above)");
	equals = strchr(words[0], '=');
	if (equals) {
		*equals = '\0';
		name = word;
		word = equals + 1;
	}
	if (parse_verb(word, name, &verb))
		return -EINVAL;
	*step = step__new(verb);
	if (parse_arguments(*step, words + 1) || (arrow && parse_outcome(*step, arrow + 2)))
		return -EINVAL;
	return step__check_objects(*step) ?: parse_name(*step, name);
}

int step__parse(struct step **step, const char *line)
{
	g_autofree char *copy = g_strstrip(g_strdup(line));
	g_autofree char *first = g_strndup(copy, strcspn(copy, " ="));
	const struct verb *directive = directive__named(first);
	int err;

	*step = NULL;
	if (directive && !directive->args) {
		char *text = g_strstrip(copy + strlen(first));

		if (!*text || *text == '=')
			return fail(-EINVAL, "'%s' must be followed by %s", directive->name,
				    strcmp(directive->name, "fault") ? "the call's name" :
								       "a rule");
		*step = step__new(directive);
		(*step)->text = g_strdup(text);
		return 0;
	}
	err = parse_call(step, copy);
	if (err)
		g_clear_pointer(step, step__free);
	return err;
}
