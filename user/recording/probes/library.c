/* Attaches the probes in the libraries, and stores the completions that they see. */
#include "recording/probes/library.h"

#include <errno.h>
#include <fcntl.h>
#include <infiniband/verbs.h>
#include <unistd.h>

#include "recording/capture/probe_set.h"
#include "recording/host/bpf_compat.h"
#include "recording/host/features.h"
#include "recording/probes/completion.h"
#include "recording/probes/library_calls.h"
#include "util/error.h"
#include "util/intern.h"
#include "util/json.h"
#include "util/process.h"
#include "verbs/value.h"

#include "library.skel.h"

struct library_probes {
	struct library_context context;
	struct library_bpf *bpf;
	GArray *sites;
	struct probe_set *attached;
	struct library_calls *calls;
	GHashTable *files; /* path -> descriptor, for register_place() */
	char *own_library; /* from mapped_library() */
	GHashTable *polled; /* pid -> the statuses that it was seen to poll, a bit each */
};

struct program_pair {
	struct bpf_program *entry;
	struct bpf_program *exit;
};

static struct program_pair programs_for(const struct library_bpf *bpf, enum site_role role)
{
	const struct program_pair pairs[] = {
		[SITE_CONTROL] = { bpf->progs.function_entry, bpf->progs.function_return },
		[SITE_STATUS_STR] = { bpf->progs.status_in_words, NULL },
		[SITE_ERROR_ENTRY] = { bpf->progs.mlx5_error_entry, NULL },
		[SITE_POST_SEND] = { bpf->progs.post_send, bpf->progs.function_return },
		[SITE_POST_RECV] = { bpf->progs.post_recv, bpf->progs.function_return },
		[SITE_BUILD] = { bpf->progs.build_request, NULL },
		[SITE_SET_SGE] = { bpf->progs.set_sge, NULL },
		[SITE_POLL] = { bpf->progs.function_entry, bpf->progs.poll_return },
		[SITE_POLL_EX] = { bpf->progs.function_entry, bpf->progs.poll_ex_return },
	};

	return pairs[role];
}

static const struct library_site *site_at(const struct library_probes *probes, guint index)
{
	return &g_array_index(probes->sites, struct library_site, index);
}

static int load(struct library_probes *probes)
{
	struct library_bpf *bpf = probes->bpf = library_bpf__open();
	struct bpf_program *program;
	int err;

	if (!bpf)
		return fail_errno(-errno, "cannot open the BPF programs for the libraries");
	bpf_object__for_each_program(program, bpf->obj)
		bpf_program__set_autoload(program, false);
	for (guint i = 0; i < probes->sites->len; i++) {
		struct program_pair pair = programs_for(bpf, site_at(probes, i)->function->role);

		bpf_program__set_autoload(pair.entry, true);
		if (pair.exit)
			bpf_program__set_autoload(pair.exit, true);
	}
	bpf->rodata->abi = (struct library_layout){
		.device_name = offsetof(struct ibv_device, name),
		.context_fd = offsetof(struct ibv_context, cmd_fd),
		.wc_size = sizeof(struct ibv_wc),
		.cq_ex_current = offsetof(struct ibv_cq_ex, comp_mask),
		.qp_ex_wr_id = offsetof(struct ibv_qp_ex, wr_id),
		.qp_ex_wr_flags = offsetof(struct ibv_qp_ex, wr_flags),
	};
	err = capture__share_maps(probes->context.capture, bpf->obj);
	if (err)
		return err;
	err = library_bpf__load(bpf);
	return err ? fail_errno(err, "cannot load the BPF programs for the libraries") : 0;
}

/* Without cookies a probe is known by its offset and its path, so each file gets a short path. */
static const char *register_place(struct library_probes *probes, guint index)
{
	const struct library_site *site = site_at(probes, index);
	struct uprobe_key key = { .offset = site->offset };
	void *fd;

	if (!g_hash_table_lookup_extended(probes->files, site->path, NULL, &fd)) {
		fd = GINT_TO_POINTER(open(site->path, O_PATH | O_CLOEXEC));
		g_hash_table_insert(probes->files, (void *)site->path, fd);
	}
	g_snprintf(key.path, sizeof(key.path), "/proc/self/fd/%d", GPOINTER_TO_INT(fd));
	bpf_map__update_elem(probes->bpf->maps.places, &key, sizeof(key), &index, sizeof(index),
			     BPF_ANY);
	return intern(key.path);
}

static void close_file(void *fd)
{
	close(GPOINTER_TO_INT(fd));
}

static int attach_program(struct library_probes *probes, guint index, struct bpf_program *program,
			  bool on_return)
{
	bool has_cookie = !bpf_compat__lacks()->attach_cookie;
	LIBBPF_OPTS(bpf_uprobe_opts, options, .bpf_cookie = has_cookie ? index : 0,
		    .retprobe = on_return);
	const struct library_site *site = site_at(probes, index);
	const char *path = has_cookie ? site->path : register_place(probes, index);
	struct bpf_link *link =
		bpf_program__attach_uprobe_opts(program, -1, path, site->offset, &options);

	if (!link)
		return fail_errno(-errno, "cannot probe %s in %s", site->function->name,
				  site->path);
	probe_set__add(probes->attached, link);
	return 0;
}

static int attach_site(struct library_probes *probes, guint index)
{
	const struct library_site *site = site_at(probes, index);
	struct program_pair pair = programs_for(probes->bpf, site->function->role);
	struct library_probe probe = library_site__probe(site);
	int err = bpf_map__update_elem(probes->bpf->maps.probes, &index, sizeof(index), &probe,
				       sizeof(probe), BPF_ANY);

	if (err)
		return fail_errno(err, "cannot describe %s to its probe", site->function->name);
	err = attach_program(probes, index, pair.entry, false);
	return err || !pair.exit ? err : attach_program(probes, index, pair.exit, true);
}

/* The kernel refuses some first instructions, which costs only that one function. */
static int attach_sites(struct library_probes *probes)
{
	g_autofree char *trouble = NULL;
	guint refused = 0;
	int err = 0;

	for (guint i = 0; i < probes->sites->len; i++) {
		int outcome = attach_site(probes, i);

		if (outcome && !refused++) {
			err = outcome;
			trouble = g_strdup(error__text());
		}
	}
	if (refused && refused == probes->sites->len)
		return fail(err, "%s (the kernel needs CONFIG_UPROBE_EVENTS)", trouble);
	if (refused)
		notice("%s; %u library functions in all go unprobed", trouble, refused);
	return 0;
}

/* The device and the inode of the libibverbs that @pid has mapped, or NULL. The caller frees it. */
static char *mapped_library(pid_t pid)
{
	g_autofree char *path = process__path(pid, "maps"), *maps = NULL;
	g_auto(GStrv) parts = NULL;

	if (!path || !g_file_get_contents(path, &maps, NULL, NULL))
		return NULL;
	parts = g_regex_split_simple(" (\\w+:\\w+ \\d+) +/.*/libibverbs\\.so", maps, G_REGEX_RAW,
				     0);
	return g_strv_length(parts) > 1 ? g_strdup(parts[1]) : NULL;
}

void library_probes__report_missing(struct capture *capture, const char *what)
{
	hooks__report_missing(
		capture__hooks(capture),
		&(struct kernel_function){ .names = { "libibverbs" }, .shows = what });
}

/* The probes are in every process that has the library, so only the user may take this risk. */
static void spare_sandboxes(struct library_probes *probes, bool asked)
{
	if (!feature__present(FEATURE_UPROBES) || !feature__require(FEATURE_SAFE_URETPROBES))
		return;
	if (asked) {
		notice("on this kernel %s, which puts other users of RDMA at risk too",
		       error__text());
		return;
	}
	library_probes__report_missing(probes->context.capture, "refusals inside the providers");
	for (guint i = probes->sites->len; i--;)
		if (site_at(probes, i)->function->role == SITE_CONTROL)
			g_array_remove_index(probes->sites, i);
}

int library_probes__arm(struct library_probes **result, const struct site_choice *choice,
			const struct library_context *context)
{
	struct library_probes *probes = g_new0(struct library_probes, 1);
	int err;

	probes->context = *context;
	probes->sites = library_sites__find(choice, context->tracker);
	spare_sandboxes(probes, choice->refusals || choice->data_path);
	probes->attached = probe_set__new();
	probes->calls = library_calls__new(context->capture, probes->sites);
	probes->own_library = mapped_library(getpid());
	probes->files = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, close_file);
	probes->polled = g_hash_table_new(NULL, NULL);
	err = load(probes);
	if (!err)
		err = attach_sites(probes);
	if (err) {
		library_probes__disarm(probes);
		return err;
	}
	probes->bpf->bss->enabled = true;
	*result = probes;
	return 0;
}

/* A probe is in a file, so it misses a process that has a copy of its own, as in a container. */
static void check_library(const struct library_probes *probes, uint32_t pid)
{
	g_autofree char *theirs = mapped_library((pid_t)pid);

	if (!theirs || !probes->own_library || g_str_equal(theirs, probes->own_library))
		return;
	fail(-ENOENT,
	     "pid %u uses another libibverbs than verbtrace (run verbtrace with the same libraries)",
	     pid);
	library_probes__report_missing(
		probes->context.capture,
		"refusals and error completions inside a program's own rdma-core");
}

void library_probes__on_call(struct library_probes *probes, struct record *call,
			     uint32_t kernel_tid)
{
	if (call->call.route == ROUTE_OPEN && call->call.command == NODE_UVERBS)
		check_library(probes, call->call.pid);
	library_calls__on_call(probes->calls, call, kernel_tid);
}

/* Whether the program's call of ibv_wc_status_str() is the only sign of that completion. */
static bool is_news(const struct library_probes *probes, uint32_t pid, uint32_t status)
{
	guint polled = GPOINTER_TO_UINT(g_hash_table_lookup(probes->polled, GUINT_TO_POINTER(pid)));
	GHashTableIter iter;
	void *device;

	if (!constant_set__name(&wc_statuses, status) || polled & 1U << status)
		return false;
	g_hash_table_iter_init(&iter, qp_tracker__used_devices(probes->context.tracker));
	while (g_hash_table_iter_next(&iter, &device, NULL))
		if (!completion_hooks__cover(probes->context.hooks, device))
			return true;
	return false;
}

static void on_completion(struct library_probes *probes, struct ring_completion *record)
{
	const struct library_context *context = &probes->context;
	const struct driver *driver = driver__with_id(record->driver_id);
	uint64_t count = completion__take_count(record, probes->bpf->maps.flushes);
	struct owned_qp *qp;
	uint32_t pid, tid;
	json_t *event;

	if (!capture__find_thread(context->capture, record->header.tid, &pid, &tid))
		return;
	if (driver->translate_completion)
		driver->translate_completion(record);
	if (record->source != SOURCE_STATUS_STR) {
		void *process = GUINT_TO_POINTER(pid);
		guint polled = GPOINTER_TO_UINT(g_hash_table_lookup(probes->polled, process));

		if (*record->device && completion_hooks__cover(context->hooks, record->device))
			return;
		g_hash_table_insert(probes->polled, process,
				    GUINT_TO_POINTER(polled | 1U << (record->status & 31)));
		qp = *record->device ?
			     qp_tracker__qp(context->tracker, record->device, record->key.qp_num) :
			     qp_poller__failed_qp(context->poller, pid, record->key.qp_num);
	} else if (is_news(probes, pid, record->status)) {
		qp = record->flush ? NULL : qp_poller__failed_qp(context->poller, pid, 0);
	} else {
		return;
	}
	event = completion__event(record, qp, count);
	json__put(event, "pid", json_integer(pid));
	json__put(event, "tid", json_integer(tid));
	if (*record->device)
		json__put(event, "device", json__string(record->device));
	capture__add_event(context->capture, record->header.time, event);
}

void library_probes__on_record(struct library_probes *probes, const struct ring_header *record)
{
	const struct ring_completion *completion = (const void *)record;
	const struct ring_end *end = (const void *)record;

	if (record->type == RING_LIBRARY_REQUEST || record->type == RING_REFUSAL)
		library_calls__on_record(probes->calls, (const void *)record);
	else if (record->type == RING_COMPLETION && completion->source != SOURCE_DRIVER)
		on_completion(probes, (struct ring_completion[]){ *completion });
	else if (record->type == RING_THREAD_EXIT)
		library_calls__forget_thread(probes->calls, record->tid);
	else if (record->type == RING_END && end->stage == END_DONE)
		g_hash_table_remove(probes->polled, GUINT_TO_POINTER(end->pid));
}

void library_probes__disarm(struct library_probes *probes)
{
	if (!probes)
		return;
	if (probes->bpf)
		probes->bpf->bss->enabled = false;
	probe_set__remove(probes->attached);
	library_bpf__destroy(probes->bpf);
	g_hash_table_unref(probes->files);
	g_array_unref(probes->sites);
	library_calls__free(probes->calls);
	g_free(probes->own_library);
	g_hash_table_unref(probes->polled);
	g_free(probes);
}
