/* Writes queued lines from a thread. */
#include "live/spooler.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

struct spooler {
	int fd;
	int err; /* these two are atomic */
	int backlog;
	GAsyncQueue *queue; /* of GString; an empty one ends the thread */
	GThread *thread;
};

/* The traced command may share the pipe, which keeps a write of up to PIPE_BUF in one piece. */
static size_t whole_lines(const char *text, size_t size)
{
	const char *last = memrchr(text, '\n', MIN(size, PIPE_BUF));

	return last ? (size_t)(last + 1 - text) : strcspn(text, "\n") + 1;
}

static void write_lines(struct spooler *spooler, const GString *lines)
{
	for (size_t done = 0; done < lines->len && !g_atomic_int_get(&spooler->err);) {
		const char *rest = lines->str + done;
		ssize_t written = write(spooler->fd, rest, whole_lines(rest, lines->len - done));

		if (written >= 0) {
			done += (size_t)written;
			g_atomic_int_add(&spooler->backlog, -(int)written);
		} else if (errno == EAGAIN) {
			/* The command may have made the shared file non-blocking. */
			poll(&(struct pollfd){ spooler->fd, POLLOUT, 0 }, 1, -1);
		} else if (errno != EINTR) {
			g_atomic_int_set(&spooler->err, -errno);
		}
	}
}

static void *keep_writing(void *data)
{
	struct spooler *spooler = data;

	for (;;) {
		g_autoptr(GString) lines = g_async_queue_pop(spooler->queue);

		if (!lines->len)
			return NULL;
		write_lines(spooler, lines);
	}
}

/* The thread takes no signal: a closed pipe gives it an error, and the rest are the recorder's. */
struct spooler *spooler__new(int fd)
{
	struct spooler *spooler = g_new0(struct spooler, 1);
	sigset_t all, before;

	spooler->fd = fd;
	spooler->queue = g_async_queue_new();
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	spooler->thread = g_thread_new("spooler", keep_writing, spooler);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return spooler;
}

void spooler__add(struct spooler *spooler, const GString *lines)
{
	if (!lines->len)
		return;
	g_atomic_int_add(&spooler->backlog, (int)lines->len);
	g_async_queue_push(spooler->queue, g_string_new_len(lines->str, (gssize)lines->len));
}

size_t spooler__backlog(const struct spooler *spooler)
{
	return (size_t)g_atomic_int_get(&spooler->backlog);
}

int spooler__error(const struct spooler *spooler)
{
	struct pollfd out = { spooler->fd, 0, 0 };

	poll(&out, 1, 0);
	return out.revents & (POLLERR | POLLHUP) ? -EPIPE : g_atomic_int_get(&spooler->err);
}

int spooler__close(struct spooler *spooler, bool impatient)
{
	size_t left = spooler__backlog(spooler);
	int err;

	g_async_queue_push(spooler->queue, g_string_new(NULL));
	for (int idle_ms = 0; impatient && left && !spooler__error(spooler); idle_ms += 10) {
		/* The thread is stuck in write(), so it keeps @spooler until the process exits. */
		if (idle_ms >= 1000)
			return -ETIMEDOUT;
		g_usleep(10000);
		idle_ms = spooler__backlog(spooler) < left ? 0 : idle_ms;
		left = spooler__backlog(spooler);
	}
	g_thread_join(spooler->thread);
	err = spooler->err;
	g_async_queue_unref(spooler->queue);
	g_free(spooler);
	return err;
}
