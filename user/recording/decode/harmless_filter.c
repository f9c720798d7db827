/* Tells the failures that healthy programs produce from real ones. */
#include "recording/decode/harmless_filter.h"

#include <errno.h>
#include <infiniband/ib.h>
#include <string.h>

#include "drivers/driver.h"
#include "util/quick_table.h"
#include "verbs/abi.h"
#include "verbs/sockaddr.h"

#define MOST_RETRIES 64
#define MOST_THREADS 1024

/* Two in a row could be a test of a limit's two sides. More is a search for the limit. */
#define SEARCH_TRIALS 3

/* A thread's run of objects that were made only to be destroyed at once. */
struct trials {
	uint32_t pid;
	struct event *made; /* by its latest call, or NULL */
	struct event *spent[SEARCH_TRIALS]; /* the latest first */
	unsigned count;
	bool found_address; /* it has bound an IP address with no port */
};

struct harmless_filter {
	struct quick_table threads; /* tid -> struct trials */
};

static void free_trials(gpointer data)
{
	struct trials *trials = data;

	event__unref(trials->made);
	for (unsigned i = 0; i < SEARCH_TRIALS; i++)
		event__unref(trials->spent[i]);
	g_free(trials);
}

struct harmless_filter *harmless_filter__new(void)
{
	struct harmless_filter *filter = g_new0(struct harmless_filter, 1);

	filter->threads = quick_table__make(free_trials);
	return filter;
}

void harmless_filter__free(struct harmless_filter *filter)
{
	quick_table__free(&filter->threads);
	g_free(filter);
}

void harmless_filter__forget_process(struct harmless_filter *filter, uint32_t pid)
{
	g_autoptr(GList) threads = g_hash_table_get_keys(filter->threads.values);

	for (const GList *tid = threads; tid; tid = tid->next)
		if (((struct trials *)quick_table__get(&filter->threads, (uintptr_t)tid->data))
			    ->pid == pid)
			quick_table__remove(&filter->threads, (uintptr_t)tid->data);
}

static bool means_unsupported(int err)
{
	return err == ENOTTY || err == EPROTONOSUPPORT;
}

/* libibverbs learns whether ioctls work from how a QUERY_DEVICE with no buffers fails. */
static bool is_ioctl_probe(const struct event *call)
{
	return call->call.route == ROUTE_IOCTL &&
	       !wire__part(&call->call, PART_REQUEST, DIRECTION_IN) &&
	       (call->call.err == ENOSPC || means_unsupported(call->call.err));
}

/* librdmacm learns whether AF_IB works by binding the empty address with this service id. */
static bool is_af_ib_probe(const struct event *call)
{
	struct sockaddr_ib probe = {
		.sib_family = AF_IB,
		.sib_sid = GUINT64_TO_BE(RDMA_IB_IP_PS_TCP),
		.sib_sid_mask = GUINT64_TO_BE(RDMA_IB_IP_PS_MASK),
	};
	struct value address, expected = { 0 };

	memcpy(expected.bytes, &probe, sizeof(probe));
	return event__arg(call, fields__named(call->verb->args, "addr"), &address) &&
	       !memcmp(&address, &expected, sizeof(address));
}

bool call__is_expected_failure(const struct event *call)
{
	int err = call->call.err;

	if (event__is(call, "query_device"))
		return is_ioctl_probe(call) ||
		       (call->form == FORM_EXTENDED && (err == EOPNOTSUPP || err == ENOSYS));
	/* An empty entry, or a kernel without the method: the library then reads sysfs. */
	if (event__is(call, "query_gid"))
		return err == ENODATA || means_unsupported(err);
	if (event__is(call, "query_gid_table"))
		return means_unsupported(err);
	/* UCX and NCCL learn whether dma-bufs work from the errno for one that is none. */
	if (event__is(call, "reg_dmabuf_mr"))
		return (int64_t)event__arg_number(call, "fd", 0) == -1;
	if (event__is(call, "rdma_get_cm_event"))
		return err == EAGAIN || err == EINTR;
	return event__is(call, "rdma_bind_addr") && is_af_ib_probe(call);
}

static bool is_provider_probe(const struct event *call, const struct event *next)
{
	const struct driver *driver = driver__of(host__device(call->host, call->device));

	return driver->is_probe && driver->is_probe(&call->call, next ? &next->call : NULL);
}

/* A provider asked this to test an argument. The failure is that of the program's own call. */
static bool is_inside_refusal(const struct event *call, const struct event *next)
{
	return call->verb->flags & VERB_QUERY && next && next->call.route == ROUTE_LIBRARY &&
	       next->time_ns < call->time_ns;
}

static bool falls_back(const struct event *call, const struct event *next)
{
	return means_unsupported(call->call.err) && next && next->verb == call->verb &&
	       (next->form != call->form || next->call.route != call->call.route);
}

/*
 * Whether @retry wants the same thing as @failed, or less of it, or the same from another address.
 */
static bool asks_no_more(const struct field *field, const struct value *failed,
			 const struct value *retry)
{
	if (field->role == ROLE_GID_INDEX || field->type == FIELD_GID ||
	    field->type == FIELD_SOCKADDR)
		return true;
	if (field->type == FIELD_MASK)
		return !(retry->number & ~failed->number);
	if (field->role == ROLE_PLAIN && (field->type == FIELD_UINT || field->type == FIELD_INT))
		return retry->number <= failed->number;
	return retry->number == failed->number;
}

/* How many arguments of @modest differ from @greedy's, or -1 if it is no retry of it with less. */
static int count_concessions(const struct event *greedy, const struct event *modest)
{
	int count = 0;

	if (greedy->verb != modest->verb || greedy->call.file != modest->call.file)
		return -1;
	for_each_field(field, greedy->verb->args) {
		struct value more = { 0 }, less = { 0 };

		event__arg(greedy, field, &more);
		event__arg(modest, field, &less);
		if (!asks_no_more(field, &more, &less))
			return -1;
		count += !!memcmp(&more, &less, sizeof(more));
	}
	return count;
}

static bool is_retried(const struct event *call, const struct lookahead *later)
{
	for (unsigned i = 0; i < MOST_RETRIES; i++) {
		const struct event *next = later->peek(later->context, call, i);

		if (!next || next->verb != call->verb)
			return false;
		if (!next->failed)
			return count_concessions(call, next) >= 0;
	}
	return false;
}

/* A search for a limit may end on a failure: the answer is then an earlier attempt. */
static bool ends_search(const struct event *call, const struct trials *trials)
{
	if (trials->count < SEARCH_TRIALS)
		return false;
	for (unsigned i = 0; i < SEARCH_TRIALS; i++)
		if (count_concessions(i ? trials->spent[i - 1] : call, trials->spent[i]) <= 0)
			return false;
	return true;
}

static bool tries_address(const struct event *call)
{
	struct value address;

	return event__is(call, "rdma_bind_addr") &&
	       event__arg(call, fields__named(call->verb->args, "addr"), &address) &&
	       (sockaddr__family(&address) == AF_INET || sockaddr__family(&address) == AF_INET6) &&
	       !sockaddr__port(&address);
}

/* libfabric binds each address of the host in turn, to learn which have an RDMA device. */
static bool surveys_addresses(const struct event *call, const struct trials *trials,
			      const struct lookahead *later)
{
	const struct event *next;

	if ((call->call.err != ENODEV && call->call.err != EADDRNOTAVAIL) || !tries_address(call))
		return false;
	next = later->peek(later->context, call, 0);
	if (!next || !event__is(next, "rdma_destroy_id"))
		return false;
	for (unsigned i = 1; i < MOST_RETRIES && (next = later->peek(later->context, call, i)); i++)
		if (!next->failed && tries_address(next))
			return true;
	return trials->found_address;
}

/* UCX asks for device memory and for functions that a provider may lack, and does without them. */
static bool does_without(const struct event *call, const struct lookahead *later)
{
	const struct event *next;
	bool is_optional = call->call.route == ROUTE_LIBRARY ||
			   event__arg_number(call, "qp_type", 0) == IBV_QPT_DRIVER;

	if (!event__is(call, "alloc_dm") && (!is_optional || call->call.err != EOPNOTSUPP))
		return false;
	for (unsigned i = 0; i < MOST_RETRIES && (next = later->peek(later->context, call, i)); i++)
		if (!next->failed && next->verb && verb__creates(next->verb))
			return true;
	return false;
}

static void note_trial(struct trials *trials, struct event *call)
{
	const struct verb *verb = call->verb;

	if (call->failed || (verb && verb->flags & VERB_INTERNAL))
		return;
	trials->found_address |= tries_address(call);
	if (verb && verb->flags & VERB_DESTROYS && trials->made &&
	    trials->made->object == call->object) {
		event__unref(trials->spent[SEARCH_TRIALS - 1]);
		for (unsigned i = SEARCH_TRIALS - 1; i > 0; i--)
			trials->spent[i] = trials->spent[i - 1];
		trials->spent[0] = g_steal_pointer(&trials->made);
		trials->count++;
		return;
	}
	if (trials->made || !verb || !verb__creates(verb))
		trials->count = 0;
	event__clear(&trials->made);
	if (verb && verb__creates(verb))
		trials->made = event__ref(call);
}

static struct trials *trials_of(struct harmless_filter *filter, const struct event *call)
{
	struct trials *trials = quick_table__get(&filter->threads, call->tid);

	if (trials)
		return trials;
	if (g_hash_table_size(filter->threads.values) == MOST_THREADS)
		quick_table__remove_all(&filter->threads);
	trials = g_new0(struct trials, 1);
	trials->pid = call->pid;
	quick_table__put(&filter->threads, call->tid, trials);
	return trials;
}

/* UCX opens an mlx5 device with DEVX, and failing that, once more without. */
static bool opens_again(const struct event *call, const struct lookahead *later)
{
	const struct device *device = host__device(call->host, call->device);
	g_autofree char *path = NULL;
	const struct event *next;

	if (!event__is(call, "get_context") || !device || !device->uverbs)
		return false;
	path = g_build_filename("/dev/infiniband", device->uverbs, NULL);
	for (unsigned i = 0; i < MOST_RETRIES && (next = later->peek(later->context, call, i));
	     i++) {
		const struct raw_part *opened = wire__part(&next->call, PART_REQUEST, DIRECTION_IN);

		if (next->call.route == ROUTE_OPEN &&
		    (!opened || opened->kept != strlen(path) ||
		     memcmp(opened->data, path, opened->kept) != 0))
			return false;
		if (!next->failed && next->verb == call->verb)
			return true;
	}
	return false;
}

/* Only the refused posts of a provider are seen, never those that succeed. */
static bool may_recover(const struct event *call)
{
	return !(call->verb->flags & (VERB_QUERY | VERB_INTERNAL)) &&
	       !(call->call.route == ROUTE_LIBRARY && call->verb->flags & VERB_DATA_PATH);
}

void harmless_filter__call(struct harmless_filter *filter, struct event *call,
			   const struct lookahead *later)
{
	/* A process's files are closed after it has exited, and has been forgotten. */
	struct trials *trials = call->call.route == ROUTE_CLOSE ?
					quick_table__get(&filter->threads, call->tid) :
					trials_of(filter, call);

	if (!trials)
		return;
	if (call->failed && call->verb && !event__is_injected(call)) {
		bool expected = call__is_expected_failure(call);
		const struct event *next = expected ? NULL : later->peek(later->context, call, 0);

		call->harmless = expected || falls_back(call, next) ||
				 is_provider_probe(call, next) || is_inside_refusal(call, next);
		call->recovered =
			!call->harmless && may_recover(call) &&
			(is_retried(call, later) || ends_search(call, trials) ||
			 surveys_addresses(call, trials, later) || does_without(call, later));
		call->recovered |= !call->harmless && opens_again(call, later);
		call->harmless |= call->recovered;
	}
	note_trial(trials, call);
}
