/* The module's view of what verbs allocate: the stacks that did so, and what is not yet freed. */
#include "reproduction/inject/inside.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "drivers/driver.h"
#include "reproduction/inject/module.h"
#include "util/backtrace.h"
#include "util/clock.h"
#include "util/error.h"
#include "util/json.h"
#include "util/sysfs.h"

#define DEVICE_PATH "/dev/" INSIDE_DEVICE
#define LONGEST_WAIT (10 * NS_PER_S)

/* The code of probes, and the functions through which every firmware command passes. */
#define PLUMBING \
	"^(bpf_trampoline|ftrace_|kprobe_|aggr_pre_handler|\\w*rethook|\\w*kretprobe|return_to_handler|(mlx5_)?cmd_(exec|do)\\b)"

bool inside__may_crash;

struct inside {
	int fd;
	GHashTable *sites; /* by number and kind */
	struct inside_block *blocks;
	bool has_missed;
};

bool inside__is_guest(void)
{
	return g_getenv("VERBTRACE_VM") && sysfs__exists("/run/verbtrace-vm");
}

int inside__check_consent(void)
{
	if (inside__may_crash || inside__is_guest())
		return 0;
	return fail(
		-EPERM,
		"a fault inside the kernel can crash a buggy driver, and this machine with it (run it under verbtrace-vm, or add --may-crash)");
}

/* The process that removes an earlier run's probes may hold the device a little longer. */
static int open_device(void)
{
	uint64_t deadline = clock__now() + LONGEST_WAIT;
	int fd;

	while ((fd = open(DEVICE_PATH, O_RDONLY | O_CLOEXEC)) < 0 && errno == EBUSY &&
	       clock__now() < deadline)
		g_usleep(G_USEC_PER_SEC / 10);
	return fd;
}

int inside__open(struct inside **result)
{
	int err = module__load();
	int fd = err ? -1 : open_device();

	if (err)
		return err;
	if (fd < 0 && errno == EBUSY)
		return fail(-EBUSY, "another verbtrace is already failing allocations");
	if (fd < 0 && errno == EOPNOTSUPP)
		return fail(-EOPNOTSUPP,
			    "allocations cannot be failed in a kernel that is built with CFI");
	if (fd < 0)
		return fail_errno(-errno,
				  "cannot probe the kernel's allocators through " DEVICE_PATH);
	*result = g_new(struct inside, 1);
	**result = (struct inside){ fd, g_hash_table_new_full(NULL, NULL, NULL, site__free),
				    g_new(struct inside_block, INSIDE_MAX_BLOCKS) };
	return 0;
}

void inside__close(struct inside *inside)
{
	if (!inside)
		return;
	close(inside->fd);
	g_hash_table_unref(inside->sites);
	g_free(inside->blocks);
	g_free(inside);
}

/* Without its offset, and the suffix of a clone or a cold part. */
static char *function_of(const char *frame)
{
	return g_strndup(frame, strcspn(frame, ".+"));
}

static bool is_same_function(const char *frame, const char *other)
{
	return !strncmp(frame, other, strcspn(frame, "+") + 1);
}

static char *module_of(const char *frame)
{
	const char *start = strchr(frame, '[');

	return start ? g_strndup(start + 1, strcspn(start + 1, " ]")) : NULL;
}

static char *name_step(enum step_kind kind, const struct inside_site *description)
{
	char *allocator;

	if (kind == STEP_FIRMWARE)
		return g_strdup(firmware__command_name(mlx5_driver.firmware, description->opcode));
	allocator = g_strdup(*description->allocator ? description->allocator : "an allocator");
	if (g_str_has_suffix(allocator, "_noprof"))
		*strrchr(allocator, '_') = '\0';
	return allocator;
}

struct site *site__parse(enum step_kind kind, const struct inside_site *description)
{
	g_autoptr(GRegex) plumbing = g_regex_new(PLUMBING, G_REGEX_RAW, 0, NULL);
	g_auto(GStrv) lines = backtrace__lines(description->frames);
	GPtrArray *frames = g_ptr_array_new_with_free_func(g_free);
	struct site *site = g_new0(struct site, 1);
	guint first = 0, end = 0;

	for (char **line = lines; *line; line++) {
		if (!**line || g_regex_match(plumbing, *line, 0, NULL))
			continue;
		g_ptr_array_add(frames, g_strdup(*line));
		if (!strchr(*line, '['))
			continue;
		first = end ? first : frames->len - 1;
		end = frames->len;
	}
	/* Beyond the last module lies the system call's entry. A hook may have doubled a frame. */
	if (end > 1 && is_same_function(frames->pdata[end - 2], frames->pdata[end - 1]))
		end--;
	if (end)
		g_ptr_array_set_size(frames, (gint)end);
	site->kind = kind;
	site->step = name_step(kind, description);
	site->function = function_of(frames->len ? frames->pdata[first] : "unknown");
	site->module = end ? module_of(frames->pdata[first]) : NULL;
	site->is_direct = end && !first;
	g_ptr_array_add(frames, NULL);
	site->frames = (char **)g_ptr_array_free(frames, FALSE);
	return site;
}

void site__free(void *data)
{
	struct site *site = data;

	g_free(site->step);
	g_strfreev(site->frames);
	g_free(site->function);
	g_free(site->module);
	g_free(site);
}

const struct site *inside__site(struct inside *inside, enum step_kind kind, uint32_t number)
{
	gpointer key = GUINT_TO_POINTER(number * STEP_KINDS + kind);
	struct site *site = g_hash_table_lookup(inside->sites, key);

	if (!site) {
		struct inside_site description = { .number = number };

		/* A site for which the module had no room stays without frames. */
		ioctl(inside->fd, INSIDE_GET_SITE, &description);
		site = site__parse(kind, &description);
		g_hash_table_insert(inside->sites, key, site);
	}
	return site;
}

static int compare_sizes(const void *a, const void *b)
{
	const struct leak *x = a, *y = b;

	return (x->bytes < y->bytes) - (x->bytes > y->bytes);
}

static void clear_leak(void *leak)
{
	g_array_unref(((struct leak *)leak)->times);
}

static struct leak *leak_of(GArray *leaks, const struct site *site)
{
	struct leak fresh = { site };

	for (guint i = 0; i < leaks->len; i++)
		if (g_array_index(leaks, struct leak, i).site == site)
			return &g_array_index(leaks, struct leak, i);
	fresh.times = g_array_new(FALSE, FALSE, sizeof(uint64_t));
	g_array_append_val(leaks, fresh);
	return &g_array_index(leaks, struct leak, leaks->len - 1);
}

int inside__unfreed(struct inside *inside, uint64_t since, GArray **leaks)
{
	struct inside_blocks request = { since, (uintptr_t)inside->blocks };

	g_clear_pointer(leaks, g_array_unref);
	if (ioctl(inside->fd, INSIDE_GET_BLOCKS, &request))
		return fail_errno(-errno, "cannot list the kernel's blocks of memory");
	if (request.missed && !inside->has_missed)
		notice("leaks may be missed: the module follows at most %d blocks from %d stacks",
		       INSIDE_MAX_BLOCKS, INSIDE_MAX_SITES);
	inside->has_missed = request.missed;
	*leaks = g_array_new(FALSE, FALSE, sizeof(struct leak));
	g_array_set_clear_func(*leaks, clear_leak);
	for (uint32_t i = 0; i < request.count; i++) {
		const struct inside_block *block = &inside->blocks[i];
		struct leak *leak =
			leak_of(*leaks, inside__site(inside, STEP_ALLOCATION, block->site));

		leak->blocks++;
		leak->bytes += block->size;
		g_array_append_val(leak->times, block->time);
	}
	g_array_sort(*leaks, compare_sizes);
	return 0;
}

bool site__is_within(const struct site *site, const char *name)
{
	for (char **frame = site->frames; *frame; frame++) {
		g_autofree char *function = function_of(*frame);
		g_autofree char *module = module_of(*frame);

		if (!strcmp(function, name) || !g_strcmp0(module, name))
			return true;
	}
	return false;
}

char *site__describe(const struct site *site)
{
	return g_strdup_printf("%s %s %s", site->step, site->is_direct ? "in" : "under",
			       site->function);
}

char *site__callers(const struct site *site)
{
	GString *text = g_string_new(NULL);

	for (char **frame = site->frames; *frame; frame++) {
		g_autofree char *function = function_of(*frame);

		g_string_append_printf(text, "%s%s", text->len ? " < " : "", function);
	}
	return g_string_free(text, FALSE);
}

void site__write(const struct site *site, json_t *json)
{
	json__put(json, "function", json__string(site->function));
	json__put(json, "module", json__string(site->module));
	json__put(json, site->kind == STEP_FIRMWARE ? "firmware_command" : "allocator",
		  json__string(site->step));
	for (char **frame = site->frames; *frame; frame++)
		json__append(json, "stack", json__string(*frame));
}

char *leak__describe(const struct leak *leak)
{
	g_autofree char *site = site__describe(leak->site);
	g_autofree char *bytes = g_strdup_printf(" (%" PRIu64 " bytes)", leak->bytes);

	return g_strdup_printf("%u block%s%s from %s", leak->blocks, leak->blocks == 1 ? "" : "s",
			       leak->bytes ? bytes : "", site);
}
