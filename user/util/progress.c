/* Draws the line of progress from a thread, since the slowest stages are single system calls. */
#include "util/progress.h"

#include <inttypes.h>
#include <pthread.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "util/clock.h"
#include "util/text.h"

#define PATIENCE NS_PER_S
#define MICROSECONDS_BETWEEN_DRAWINGS 250000
#define ERASE_LINE "\r\033[K"

struct progress {
	char *text; /* printable; NULL for a pause */
	int percent; /* or -1 */
};

static bool enabled, drawing, shown;
static GMutex lock;
static GQueue stages;
static uint64_t silent_since;

/* Not through stdio, whose lock a forked child could inherit. */
static void put(const char *text)
{
	enabled &= write(STDERR_FILENO, text, strlen(text)) >= 0;
}

static void erase(void)
{
	if (shown)
		put(ERASE_LINE);
	shown = false;
}

static bool is_wanted(void)
{
	pid_t foreground = tcgetpgrp(STDERR_FILENO);

	for (const GList *link = stages.head; link; link = link->next)
		if (!((struct progress *)link->data)->text)
			return false;
	return stages.length && clock__now() - silent_since >= PATIENCE &&
	       (foreground < 0 || foreground == getpgrp());
}

/* The outermost stage and the innermost. A line that wrapped could not be erased. */
static void draw(void)
{
	const struct progress *first = stages.head->data, *last = stages.tail->data;
	g_autoptr(GString) line = g_string_new(NULL);
	struct winsize window = { 0 };

	g_string_printf(line, "%s: %s", g_get_prgname(), first->text);
	if (first != last)
		g_string_append_printf(line, ": %s", last->text);
	if (last->percent >= 0)
		g_string_append_printf(line, ", %d%%", last->percent);
	g_string_append_printf(line, " (%" PRIu64 " s)", (clock__now() - silent_since) / NS_PER_S);
	ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
	g_string_truncate(line, (window.ws_col ?: 80) - 1);
	g_string_prepend(line, ERASE_LINE);
	put(line->str);
	shown = true;
}

static void *keep_drawing(void *unused G_GNUC_UNUSED)
{
	while (enabled) {
		g_usleep(MICROSECONDS_BETWEEN_DRAWINGS);
		g_mutex_lock(&lock);
		if (is_wanted())
			draw();
		g_mutex_unlock(&lock);
	}
	return NULL;
}

/* The thread must take no signal: the recorder waits for them with a signalfd. */
static void start_drawing(void)
{
	sigset_t all, before;
	pthread_t thread;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	drawing = !pthread_create(&thread, NULL, keep_drawing, NULL) && !pthread_detach(thread);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
}

/* A child must not inherit a lock that the thread holds inside GLib. */
static void before_fork(void)
{
	g_mutex_lock(&lock);
}

static void after_fork(void)
{
	g_mutex_unlock(&lock);
}

static void in_child(void)
{
	after_fork();
	enabled = false;
}

void progress__enable(void)
{
	enabled = isatty(STDERR_FILENO) && g_strcmp0(g_getenv("TERM"), "dumb") != 0;
	silent_since = clock__now();
	if (enabled)
		pthread_atfork(before_fork, after_fork, in_child);
}

/* Takes @text. */
static struct progress *add_stage(char *text)
{
	struct progress *stage = g_memdup2(&(struct progress){ text, -1 }, sizeof(*stage));

	g_mutex_lock(&lock);
	g_queue_push_tail(&stages, stage);
	if (!text)
		erase();
	else if (!drawing)
		start_drawing();
	g_mutex_unlock(&lock);
	return stage;
}

struct progress *progress__start(const char *format, ...)
{
	g_autofree char *text = enabled ? FORMAT_ARGUMENTS(format) : NULL;

	return text ? add_stage(text__printable(text)) : NULL;
}

struct progress *progress__pause(void)
{
	return enabled ? add_stage(NULL) : NULL;
}

struct progress *progress__pause_for(FILE *out)
{
	struct stat status;

	return !fstat(fileno(out), &status) && S_ISREG(status.st_mode) ? NULL : progress__pause();
}

void progress__advance(struct progress *stage, uint64_t done, uint64_t total)
{
	if (stage && total)
		g_atomic_int_set(&stage->percent, (int)(100.0 * MIN(done, total) / total));
}

void progress__end(struct progress **variable)
{
	struct progress *stage = g_steal_pointer(variable);

	if (!stage || !enabled)
		return;
	g_mutex_lock(&lock);
	g_queue_remove(&stages, stage);
	if (!stage->text)
		silent_since = clock__now();
	if (!stages.length)
		erase();
	g_mutex_unlock(&lock);
	g_free(stage->text);
	g_free(stage);
}
