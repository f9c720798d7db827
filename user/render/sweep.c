/* A sweep's trials for a terminal and as JSON. */
#include "render/sweep.h"

#include "render/failure.h"
#include "util/json.h"
#include "util/text.h"

#define MOST_LEAKS 4

const char *outcome__name(enum outcome outcome)
{
	static const char *const names[] = {
		[OUTCOME_KERNEL_CRASH] = "kernel_crash",
		[OUTCOME_KERNEL_WARNING] = "kernel_warning",
		[OUTCOME_CRASH] = "crash",
		[OUTCOME_HANG] = "hang",
		[OUTCOME_LEAK] = "leak",
		[OUTCOME_WRONG_ERRNO] = "wrong_errno",
		[OUTCOME_IGNORED] = "ignored",
		[OUTCOME_HANDLED] = "handled",
		[OUTCOME_RECOVERED] = "recovered",
		[OUTCOME_TOLERATED] = "tolerated",
		[OUTCOME_NOT_REACHED] = "not_reached",
		[OUTCOME_UNFINISHED] = "unfinished",
	};

	return names[outcome];
}

/* Inside the kernel, one fault often has several outcomes, as in "kernel_warning+leak". */
static char *outcome_text(const struct trial *trial, const struct sweep_options *options)
{
	GString *text = g_string_new(outcome__name(trial->outcome));

	for (enum outcome it = trial->outcome + 1; options->inside && it < OUTCOME_FIRST_HARMLESS;
	     it++)
		if (trial->findings & 1u << it)
			g_string_append_printf(text, "+%s", outcome__name(it));
	return g_string_free(text, FALSE);
}

static void append_word(GString *command, const char *word)
{
	g_autofree char *quoted = text__shell_word(word);

	g_string_append_printf(command, " %s", quoted);
}

static char *repeating_command(const struct trial *trial, const struct sweep_options *options)
{
	GString *command;

	if (!trial->number)
		return NULL;
	command = g_string_new("verbtrace inject");
	if (inside__may_crash)
		append_word(command, "--may-crash");
	if (options->backend != BACKEND_AUTO)
		g_string_append_printf(command, " --backend=%s", backend__name(options->backend));
	if (options->workload.user) {
		append_word(command, "-u");
		append_word(command, options->workload.user);
	}
	append_word(command, "-e");
	append_word(command, trial->rule);
	append_word(command, "--");
	for (char **word = options->workload.argv; *word; word++)
		append_word(command, *word);
	return g_string_free(command, FALSE);
}

static void add_heading(struct text_writer *writer, const struct trial *trial,
			const struct sweep_options *options)
{
	g_autofree char *outcome = outcome_text(trial, options);
	g_autofree char *step = trial->site ? site__describe(trial->site) : NULL;

	text_writer__add(writer, TONE_BAD, "%s", outcome);
	if (!trial->number) {
		text_writer__line(writer, TONE_STRONG, " without any fault");
		return;
	}
	if (step)
		text_writer__add(writer, TONE_STRONG, " when %s fails inside %s", step,
				 trial->verb->name);
	else
		text_writer__add(writer, TONE_STRONG, " when %s fails with %s", trial->verb->name,
				 errno__name(options->err));
	text_writer__line(writer, TONE_PLAIN, " (injected, %s)", backend__name(trial->backend));
}

static void add_callers(struct text_writer *writer, const char *label, const struct site *site)
{
	g_autofree char *callers = site__callers(site);

	text_writer__row(writer, label, callers);
}

static void add_leaks(struct text_writer *writer, const GArray *leaks)
{
	for (guint i = 0; i < MIN(leaks->len, MOST_LEAKS); i++) {
		const struct leak *leak = &g_array_index(leaks, struct leak, i);
		g_autofree char *text = leak__describe(leak);

		text_writer__row(writer, "leaked", text);
		add_callers(writer, "", leak->site);
	}
	if (leaks->len > MOST_LEAKS) {
		text_writer__start_row(writer, "leaked");
		text_writer__line(writer, TONE_PLAIN, " memory from %u more stacks (see --json)",
				  leaks->len - MOST_LEAKS);
	}
}

void trial__print(FILE *out, const struct trial *trial, const struct sweep_options *options)
{
	g_autofree char *command = repeating_command(trial, options);
	text_writer_auto writer = text_writer__for(out);

	add_heading(&writer, trial, options);
	text_writer__row(&writer, "seen", trial->detail);
	if (trial->site && trial->number)
		add_callers(&writer, "failed", trial->site);
	if (trial->leaks)
		add_leaks(&writer, trial->leaks);
	for (guint i = 0; trial->kernel_lines && i < trial->kernel_lines->len; i++)
		text_writer__row(&writer, i ? "" : "kernel", trial->kernel_lines->pdata[i]);
	failure__add_callers(&writer, trial->call_site);
	text_writer__row(&writer, "repeat", command);
	text_writer__flush(&writer, out);
}

static void write_inside(const struct trial *trial, json_t *object)
{
	json__put(object, "number", json_integer((json_int_t)trial->number));
	json__put(object, "errno", trial->err ? json_string(errno__name(trial->err)) : json_null());
	if (trial->site)
		site__write(trial->site, object);
	for (guint i = 0; trial->leaks && i < trial->leaks->len; i++) {
		const struct leak *leak = &g_array_index(trial->leaks, struct leak, i);
		json_t *item = json_pack("{si sI}", "blocks", leak->blocks, "bytes",
					 (json_int_t)leak->bytes);

		site__write(leak->site, item);
		json__append(object, "leaks", item);
	}
	for (guint i = 0; trial->kernel_lines && i < trial->kernel_lines->len; i++)
		json__append(object, "kernel_stack", json__string(trial->kernel_lines->pdata[i]));
}

char *trial__json_line(const struct trial *trial, const struct sweep_options *options)
{
	g_autofree char *command = repeating_command(trial, options);
	g_autofree char *outcome = outcome_text(trial, options);
	json_auto_t *object =
		json_pack("{ss ss ss ss sb ss si}", "kind", "trial", "verb",
			  trial->verb ? trial->verb->name : "", "rule", trial->rule, "outcome",
			  outcome, "finding", trial->findings != 0, "backend",
			  backend__name(trial->backend), "exit_status", trial->run.status);
	g_autofree char *text = NULL;

	json__put(object, "detail", json__string(trial->detail));
	json__put(object, "call_site", json_incref(trial->call_site));
	if (options->inside)
		write_inside(trial, object);
	json__put(object, "command", json__string(command));
	text = json_dumps(object, JSON_COMPACT);
	return g_strconcat(text, "\n", NULL);
}
