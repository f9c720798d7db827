/* Tells a pasted scenario from its quoting, its code fence and the prose around it. */
#include "reproduction/scenario/paste.h"

#include <errno.h>
#include <string.h>

#include "reproduction/scenario/action.h"
#include "reproduction/scenario/directive.h"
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
	bool has_version;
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
	return action__named(word + (g_str_has_prefix(word, "ibv_") ? strlen("ibv_") : 0));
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

/* Our reports show calls in other fences too, but only the scenario states a version. */
static int rank(const struct candidate *candidate)
{
	return candidate->block.fence ? 1 + candidate->has_version : 0;
}

static void note_line(GHashTable *candidates, struct block block, const char *line, unsigned index)
{
	bool version = !g_ascii_strncasecmp(line, "version ", strlen("version "));
	g_autofree char *key = NULL;
	struct candidate *candidate;

	if (version ? is_prose(line) : !is_call(line))
		return;
	key = g_strdup_printf("%u %u", block.depth, block.fence);
	candidate = g_hash_table_lookup(candidates, key);
	if (!candidate) {
		candidate = g_new(struct candidate, 1);
		*candidate = (struct candidate){ .block = block, .first = G_MAXUINT };
		g_hash_table_insert(candidates, g_steal_pointer(&key), candidate);
	}
	candidate->has_version |= version;
	if (!version) {
		candidate->first = MIN(candidate->first, index);
		candidate->last = index;
	}
}

static int compare_candidates(const void *left, const void *right)
{
	const struct candidate *a = left, *b = right;

	if ((a->first == G_MAXUINT) != (b->first == G_MAXUINT))
		return a->first == G_MAXUINT ? 1 : -1;
	return rank(b) - rank(a) ?: (a->first > b->first) - (a->first < b->first);
}

/* Returns 1 with *@chosen, or 0 if no line is a call. A reply may correct what it quotes. */
static int choose(GHashTable *candidates, struct candidate *chosen, const char *source)
{
	g_autoptr(GList) sorted =
		g_list_sort(g_hash_table_get_values(candidates), compare_candidates);

	if (!sorted || ((struct candidate *)sorted->data)->first == G_MAXUINT)
		return 0;
	*chosen = *(struct candidate *)sorted->data;
	for (const GList *link = sorted->next; link; link = link->next) {
		const struct candidate *other = link->data;

		if (other->first != G_MAXUINT &&
		    (rank(other) == rank(chosen) || other->block.depth != chosen->block.depth))
			return fail(
				-EINVAL,
				"%s:%u: a second scenario starts here, after the one on line %u (keep one of them)",
				source, MAX(other->first, chosen->first) + 1,
				MIN(other->first, chosen->first) + 1);
	}
	return 1;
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
	g_autoptr(GHashTable) candidates =
		g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
	g_autofree struct block *blocks = g_new(struct block, lines->len);
	struct candidate chosen;
	struct fence fence = { 0 };
	bool wrapped = false;
	int found;

	for (unsigned i = 0; i < lines->len; i++) {
		blocks[i] = unwrap(lines->pdata[i], i + 1, &fence);
		note_line(candidates, blocks[i], lines->pdata[i], i);
		wrapped |= blocks[i].depth || blocks[i].fence;
	}
	found = choose(candidates, &chosen, source);
	if (found <= 0)
		return found ?: wrapped;
	for (unsigned i = 0; i < lines->len; i++)
		if (blocks[i].depth != chosen.block.depth || blocks[i].fence != chosen.block.fence)
			*(char *)lines->pdata[i] = '\0';
	return drop_prose(lines, &chosen, source) || wrapped;
}
