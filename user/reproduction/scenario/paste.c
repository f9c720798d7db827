/* Tells a pasted scenario from its quoting, its code fence and the prose around it. */
#include "reproduction/scenario/paste.h"

#include <errno.h>
#include <string.h>

#include "reproduction/scenario/directive.h"
#include "reproduction/scenario/step.h"
#include "util/error.h"

#define WORD_CHARACTERS G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_."
#define WORDS_OF_A_SENTENCE 4

/* Lines belong together if they are quoted as deeply and lie in the same fence. */
struct block {
	unsigned depth;
	unsigned fence; /* the number of the line that opens it, or 0 */
};

/* A block that holds calls. */
struct candidate {
	struct block block;
	unsigned first, last; /* the indexes of its calls */
	int rank;
};

struct fence {
	unsigned line;
	char mark;
	size_t length;
};

static void drop_front(char *line, size_t length)
{
	g_strchug(memmove(line, line + length, strlen(line + length) + 1));
}

static const char *after_word(const char *text)
{
	text += strspn(text, WORD_CHARACTERS);
	return text + strspn(text, " ");
}

/* Whether it is [NAME =] VERB, and then nothing, a comment, an outcome or a field. */
static bool is_call(const char *line)
{
	const char *rest = after_word(line);
	g_autofree char *word = NULL;

	if (*rest == '=' && rest[1] != '>')
		line = rest + 1 + strspn(rest + 1, " ");
	rest = after_word(line);
	if (*rest && *rest != '#' && *after_word(rest) != '=')
		return false;
	word = g_ascii_strdown(line, strspn(line, WORD_CHARACTERS));
	if (g_str_has_suffix(word, "_ex"))
		word[strlen(word) - strlen("_ex")] = '\0';
	return scenario_call__named(word + (g_str_has_prefix(word, "ibv_") ? strlen("ibv_") : 0));
}

/* What could be a mistyped or a wrapped line is no prose, so that the parser gets to refuse it. */
static bool is_prose(const char *line)
{
	g_autofree char *first = g_strndup(line, strcspn(line, " "));
	const char *end = line + strcspn(line, "#");
	unsigned words = 1;

	if (!*line || *line == '#' || is_call(line) || !g_ascii_strcasecmp(first, "unreplayable"))
		return false;
	for (const char *at = line; at < end - 1; at++)
		words += *at == ' ';
	if (memchr(line, '=', end - line))
		return words >= WORDS_OF_A_SENTENCE && strchr(".,:?!", end[-1]);
	if (directive__named(first) || !g_ascii_strcasecmp(first, "version"))
		return words >= WORDS_OF_A_SENTENCE && !strchr(line, '|');
	return words >= WORDS_OF_A_SENTENCE || strchr(".,:?!", end[-1]) ||
	       (!g_ascii_islower(*line) && !strchr(first, '_'));
}

/* Chat programs let a fence start after other words, and take text right after its marks. */
static void open_fence(struct fence *fence, char *line, unsigned number)
{
	char *marks = g_str_has_prefix(line, "~~~") ? line : strstr(line, "```");

	if (!marks)
		return;
	*fence = (struct fence){ number, *marks, strspn(marks, *marks == '~' ? "~" : "`") };
	drop_front(line, marks + fence->length - line);
	if (!strpbrk(line, " _#"))
		*line = '\0';
}

static void close_fence(struct fence *fence, char *line)
{
	size_t length = strlen(line), marks = 0;

	while (marks < length && line[length - marks - 1] == fence->mark)
		marks++;
	if (marks < fence->length)
		return;
	line[length - marks] = '\0';
	g_strchomp(line);
	*fence = (struct fence){ 0 };
}

static struct block unwrap(char *line, unsigned number, struct fence *fence)
{
	size_t prefix = strspn(line, "> ");
	struct block block = { 0 };

	for (size_t i = 0; i < prefix; i++)
		block.depth += line[i] == '>';
	drop_front(line, prefix);
	if (!fence->mark)
		open_fence(fence, line, number);
	if (!fence->mark)
		return block;
	block.fence = fence->line;
	close_fence(fence, line);
	return block;
}

static bool same_block(struct block a, struct block b)
{
	return a.depth == b.depth && a.fence == b.fence;
}

/*
 * A fence outranks the prose around it. Our reports show calls in other fences too, but only the
 * scenario states a version. A reply may correct what it quotes, so no rank decides between them,
 * and this returns false. *@rival is the line of a call that ties with those chosen, or 0.
 */
static bool offer_call(struct candidate *chosen, unsigned *rival, const struct candidate *call)
{
	bool first = chosen->rank < 0, same_depth = call->block.depth == chosen->block.depth;

	if (!first && same_block(chosen->block, call->block)) {
		chosen->last = call->last;
	} else if (first || (same_depth && call->rank > chosen->rank)) {
		*chosen = *call;
		*rival = 0;
	} else if (!*rival && (!same_depth || call->rank == chosen->rank)) {
		*rival = call->first + 1;
	}
	return same_depth || first;
}

/* The scenario reaches from its calls to the nearest prose on each side. */
static bool drop_prose(GPtrArray *lines, const struct candidate *chosen, const char *source)
{
	unsigned start = chosen->first, end = chosen->last + 1;

	while (start && !is_prose(lines->pdata[start - 1]))
		start--;
	while (end < lines->len && !is_prose(lines->pdata[end]))
		end++;
	if (!start && end == lines->len)
		return false;
	for (unsigned i = 0; i < lines->len; i++)
		if (i < start || i >= end)
			*(char *)lines->pdata[i] = '\0';
	notice("%s: taking lines %u to %u as the scenario, and the rest as prose", source,
	       start + 1, end);
	return true;
}

int paste__isolate(GPtrArray *lines, const char *source)
{
	g_autofree struct block *blocks = g_new(struct block, lines->len);
	struct candidate chosen = { .rank = -1 };
	unsigned rival = 0, versioned_fence = 0;
	struct fence fence = { 0 };
	bool wrapped = false;

	for (unsigned i = 0; i < lines->len; i++) {
		struct block block = blocks[i] = unwrap(lines->pdata[i], i + 1, &fence);
		int rank = block.fence ? 1 + (block.fence == versioned_fence) : 0;

		wrapped |= block.depth || block.fence;
		if (g_str_has_prefix(lines->pdata[i], "version "))
			versioned_fence = block.fence;
		if (is_call(lines->pdata[i]) &&
		    !offer_call(&chosen, &rival, &(struct candidate){ block, i, i, rank }))
			break;
	}
	if (rival)
		return fail(
			-EINVAL,
			"%s:%u: a second scenario starts here, after the one on line %u (keep one of them)",
			source, rival, chosen.first + 1);
	if (chosen.rank < 0)
		return wrapped;
	for (unsigned i = 0; i < lines->len; i++)
		if (!same_block(blocks[i], chosen.block))
			*(char *)lines->pdata[i] = '\0';
	return drop_prose(lines, &chosen, source) || wrapped;
}
