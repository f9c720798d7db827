/* A sweep's trials for a terminal and as JSON. */
#include "render/sweep.h"

#include "render/failure.h"
#include "util/json.h"
#include "util/text.h"

const char *outcome__name(enum outcome outcome)
{
	static const char *const names[] = {
		[OUTCOME_KERNEL_WARNING] = "kernel_warning",
		[OUTCOME_CRASH] = "crash",
		[OUTCOME_HANG] = "hang",
		[OUTCOME_LEAK] = "leak",
		[OUTCOME_IGNORED] = "ignored",
		[OUTCOME_HANDLED] = "handled",
		[OUTCOME_RECOVERED] = "recovered",
		[OUTCOME_TOLERATED] = "tolerated",
		[OUTCOME_NOT_REACHED] = "not_reached",
	};

	return names[outcome];
}

static void append_word(GString *command, const char *word)
{
	g_autofree char *quoted = text__shell_word(word);

	g_string_append_printf(command, " %s", quoted);
}

static char *repeating_command(const struct trial *trial, const struct sweep_options *options)
{
	GString *command = g_string_new("verbtrace inject");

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

void trial__print(FILE *out, const struct trial *trial, const struct sweep_options *options)
{
	g_autofree char *command = repeating_command(trial, options);
	text_writer_auto writer = text_writer__for(out);

	text_writer__add(&writer, TONE_BAD, "%s", outcome__name(trial->outcome));
	text_writer__add(&writer, TONE_STRONG, " when %s fails with %s", trial->verb->name,
			 errno__name(options->err));
	text_writer__line(&writer, TONE_PLAIN, " (injected, %s)", backend__name(trial->backend));
	text_writer__row(&writer, "seen", trial->detail);
	failure__add_callers(&writer, trial->call_site);
	text_writer__row(&writer, "repeat", command);
	text_writer__flush(&writer, out);
}

void trial__print_json(FILE *out, const struct trial *trial, const struct sweep_options *options)
{
	g_autofree char *command = repeating_command(trial, options);
	json_t *object =
		json_pack("{ss ss ss ss sb ss si}", "kind", "trial", "verb", trial->verb->name,
			  "rule", trial->rule, "outcome", outcome__name(trial->outcome), "finding",
			  trial->outcome < OUTCOME_FIRST_HARMLESS, "backend",
			  backend__name(trial->backend), "exit_status", trial->run.status);

	json__put(object, "detail", json__string(trial->detail));
	json__put(object, "call_site", json_incref(trial->call_site));
	json__put(object, "command", json__string(command));
	json_dumpf(object, out, JSON_COMPACT);
	fputc('\n', out);
	json_decref(object);
}
