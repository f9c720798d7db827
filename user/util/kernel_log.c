/* Follows /dev/kmsg and sorts its lines. */
#include "util/kernel_log.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "util/error.h"
#include "util/sysfs.h"

/* TAINT_DIE. It stays set, so it shows only a kernel's first oops. */
#define TAINTED_BY_OOPS (1 << 7)

/* read() refuses a buffer that is too small for the next record, and this is the largest. */
#define LONGEST_RECORD 8192

#define ADDRESS_PATTERN "(0x)?[0-9a-fA-F]{12,}"
#define TROUBLE_PATTERN                                                                                 \
	"^(WARNING: (CPU:|at |possible |suspicious |inconsistent |\\S+:\\d+ at )|(watchdog: )?BUG[: ]|" \
	"kernel BUG at |Oops|Internal error: |general protection fault|Unable to handle kernel |"       \
	"Kernel panic|UBSAN: |refcount_t: |list_(add|del) corruption|INFO: task .* blocked for )"
#define FRAME_PATTERN "^(RIP: \\w+:| +)[\\w.]+\\+0x[0-9a-f]+/0x[0-9a-f]+"
#define RDMA_PATTERN                                                                           \
	"(?i)^(?!trace_kprobe|Modules linked in).*(\\b|_)(infiniband|rdma\\w*|roce\\w*|iwarp|" \
	"u?verbs|ib_\\w+|iw_\\w+|ucma|rxe\\d*|siw\\d*|mlx[45]|qedr\\d*|hfi1|bnxt_re\\d*|"      \
	"[ei]rdma\\d*|efa|cxgb4|ocrdma|pvrdma|mthca|qib|usnic)(\\b|_)"

struct kernel_log {
	int fd;
};

struct patterns {
	GRegex *address;
	GRegex *trouble;
	GRegex *frame;
	GRegex *rdma;
};

static void *compile_patterns(G_GNUC_UNUSED void *unused)
{
	static struct patterns patterns;

	patterns.address = g_regex_new(ADDRESS_PATTERN, G_REGEX_RAW, 0, NULL);
	patterns.trouble = g_regex_new(TROUBLE_PATTERN, G_REGEX_RAW, 0, NULL);
	patterns.frame = g_regex_new(FRAME_PATTERN, G_REGEX_RAW, 0, NULL);
	patterns.rdma = g_regex_new(RDMA_PATTERN, G_REGEX_RAW, 0, NULL);
	return &patterns;
}

static enum kernel_line_kind classify(const struct patterns *patterns, const char *text)
{
	if (g_regex_match(patterns->trouble, text, 0, NULL))
		return KERNEL_LINE_TROUBLE;
	if (g_regex_match(patterns->frame, text, 0, NULL))
		return KERNEL_LINE_FRAME;
	/* Other indented lines belong to a stack dump: its registers and its unreliable frames. */
	if (*text != ' ' && g_regex_match(patterns->rdma, text, 0, NULL))
		return KERNEL_LINE_RDMA;
	return KERNEL_LINE_OTHER;
}

/* A record is "priority,sequence,microseconds,flags;text\n", then lines of key=value. */
bool kernel_line__parse(struct kernel_line *line, const char *record)
{
	static GOnce once = G_ONCE_INIT;
	const struct patterns *patterns = g_once(&once, compile_patterns, NULL);
	g_auto(GStrv) fields = g_strsplit(record, ",", 4);
	const char *start = strchr(record, ';');
	g_autofree char *text = NULL;
	g_autofree char *clean = NULL;

	if (!start || g_strv_length(fields) < 4)
		return false;
	text = g_strndup(start + 1, strcspn(start + 1, "\n"));
	clean = g_regex_replace_literal(patterns->address, text, -1, 0, "<address>", 0, NULL);
	if (!clean)
		return false;
	line->kind = classify(patterns, text);
	line->level = (int)(g_ascii_strtoull(fields[0], NULL, 10) & 7);
	line->time_ns = g_ascii_strtoull(fields[2], NULL, 10) * 1000;
	g_strlcpy(line->text, g_strstrip(clean), sizeof(line->text));
	return true;
}

int kernel_log__open(struct kernel_log **log)
{
	int fd = open("/dev/kmsg", O_RDONLY | O_NONBLOCK | O_CLOEXEC);

	if (fd < 0)
		return fail_errno(-errno, "cannot read the kernel's log /dev/kmsg");
	lseek(fd, 0, SEEK_END);
	*log = g_new(struct kernel_log, 1);
	(*log)->fd = fd;
	return 0;
}

bool kernel_log__next(struct kernel_log *log, struct kernel_line *line)
{
	char record[LONGEST_RECORD + 1];

	for (;;) {
		ssize_t size = read(log->fd, record, LONGEST_RECORD);

		/*
		 * EPIPE says that lines were overwritten; the next read gives the oldest one left.
		 */
		if (size < 0 && (errno == EPIPE || errno == EINTR))
			continue;
		if (size <= 0)
			return false;
		record[size] = '\0';
		if (kernel_line__parse(line, record))
			return true;
	}
}

char *kernel_log__trouble(struct kernel_log *log)
{
	struct kernel_line line;
	char *first = NULL;

	while (kernel_log__next(log, &line))
		if (!first && line.kind == KERNEL_LINE_TROUBLE)
			first = g_strdup(line.text);
	return first;
}

void kernel_log__close(struct kernel_log *log)
{
	if (log)
		close(log->fd);
	g_free(log);
}

static uint64_t read_number(const char *path)
{
	g_autofree char *text = sysfs__read("%s", path);

	return text ? g_ascii_strtoull(text, NULL, 10) : 0;
}

/* Anyone can read both. Older kernels have no count. */
uint64_t kernel_log__oopses(void)
{
	return read_number("/sys/kernel/oops_count") +
	       !!(read_number("/proc/sys/kernel/tainted") & TAINTED_BY_OOPS);
}
