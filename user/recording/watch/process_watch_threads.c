/* Finds the threads that stand still, and reads their stacks without stopping or waking them. */
#include <stdio.h>
#include <sys/uio.h>

#include "model/kernel_function.h"
#include "recording/watch/process_watch_private.h"
#include "util/backtrace.h"
#include "util/intern.h"
#include "util/json.h"
#include "util/process.h"
#include "util/sysfs.h"

/* Unwinding is costly, and most waits are shorter. */
#define WORTH_A_STACK (500 * NS_PER_MS)
#define MOST_KERNEL_FRAMES 16

static char *read_proc(const struct watched *it, const char *name)
{
	g_autofree char *path = process__path((pid_t)it->number, name);

	return path ? sysfs__read("%s", path) : NULL;
}

/* The kernel leaves the scheduler's own functions out of it. */
struct kernel_stack {
	json_t *names; /* the innermost first, down to @entry */
	const struct kernel_function *entry; /* by which a call entered an RDMA module, or NULL */
	const char *waiter; /* the innermost function of a module, or else of all */
};

static void kernel_stack__clear(struct kernel_stack *stack)
{
	json_decref(stack->names);
}
#define kernel_stack_auto __attribute__((cleanup(kernel_stack__clear))) struct kernel_stack

static struct kernel_stack read_kernel_stack(const struct watched *it)
{
	g_autofree char *text = read_proc(it, "stack");
	g_auto(GStrv) lines = backtrace__lines(text ?: "");
	struct kernel_stack stack = { json_array() };
	char name[128];

	for (char **line = lines;
	     *line && !stack.entry && sscanf(*line, "%*s %127[^+.]", name) == 1; line++) {
		const struct kernel_function *known = kernel_function__named(name);

		if (json_array_size(stack.names) < MOST_KERNEL_FRAMES)
			json_array_append_new(stack.names, json__string(name));
		if (!stack.waiter && g_str_has_suffix(*line, "]"))
			stack.waiter = intern(name);
		if (known && known - kernel_functions <= KERNEL_CM_CLOSE)
			stack.entry = known;
	}
	stack.waiter = stack.waiter ?: intern(json_string_value(json_array_get(stack.names, 0)));
	return stack;
}

/* A provider's function has no name, and libibverbs may have jumped to it without a frame. */
static void note_library_frame(struct thread_wait *thread, const char *name)
{
	g_autofree char *verb = NULL;

	if (!thread->function && g_str_has_prefix(name, "pthread_cond_wait"))
		thread->state = THREAD_ON_CONDITION;
	if (g_str_has_prefix(name, "ibv_cmd_"))
		name = verb = g_strconcat("ibv_", name + strlen("ibv_cmd_"), NULL);
	if (!g_str_has_prefix(name, "ibv_") && !g_str_has_prefix(name, "rdma_"))
		return;
	/* ibv_reg_mr() is a macro for it. */
	thread->called = intern(g_str_equal(name, "ibv_reg_mr_iova2") ? "ibv_reg_mr" : name);
	thread->function = thread->function ?: thread->called;
}

static void read_user_stack(struct process_watch *watch, struct watched *it,
			    const struct thread_sample *sample)
{
	g_autofree struct ring_stack *stack = g_new0(struct ring_stack, 1);
	json_auto_t *library = json_array();

	stack->header.time = watch->now;
	stack->address = sample->stack_pointer;
	memcpy(stack->registers, sample->registers, sizeof(stack->registers));
	/* It stops where the stack ends. */
	process_vm_readv((pid_t)it->pid, &(struct iovec){ stack->bytes, sizeof(stack->bytes) }, 1,
			 &(struct iovec){ GSIZE_TO_POINTER(stack->address), sizeof(stack->bytes) },
			 1, 0);
	json__put(it->details, "call_site",
		  capture__unwind(watch->capture, it->pid, stack, library));
	for_each_json(frame, library)
		note_library_frame(&it->wait.thread, json__text(frame, "function", ""));
}

static void examine(struct process_watch *watch, struct watched *it,
		    const struct thread_sample *sample)
{
	g_autofree char *status = read_proc(it, "stat");
	const char *after_name = status ? strrchr(status, ')') : NULL;
	struct thread_wait *thread = &it->wait.thread;
	kernel_stack_auto kernel = read_kernel_stack(it);
	char state;

	/* One that is ready to run has only been kept waiting for a CPU. */
	if (!after_name || sscanf(after_name, ") %c", &state) != 1 ||
	    (state == 'R' && !sample->in_call))
		return;
	it->thread.examined = true;
	thread->state = THREAD_ASLEEP;
	read_user_stack(watch, it, sample);
	if (state == 'T' || state == 't') {
		thread->state = THREAD_STOPPED;
	} else if (!g_strcmp0(thread->function, "rdma_get_cm_event") ||
		   (state == 'S' && kernel.entry == &kernel_functions[KERNEL_CM_WRITE])) {
		/* No other command of the CM sleeps in a way that a signal can end. */
		thread->function = "rdma_get_cm_event";
		thread->called = thread->called ?: thread->function;
	} else if (kernel.entry || sample->in_call) {
		thread->state = THREAD_IN_VERB;
		thread->kernel_function = kernel.waiter;
		json__put(it->details, "stack", json_incref(kernel.names));
	}
	it->suspect = thread_wait__is_suspect(thread);
}

/* A driver may poll, so a thread that runs can still be in the call that it was in. */
static bool has_moved(const struct watched *it, const struct thread_sample *sample)
{
	kernel_stack_auto kernel = { 0 };

	if (sample->call_start != it->thread.call_start)
		return true;
	if (sample->runtime == it->thread.runtime || sample->in_call)
		return false;
	/* A call that began before the recording shows only on the kernel's stack. */
	if (it->older && !sample->call_start)
		kernel = read_kernel_stack(it);
	return !kernel.entry;
}

static void take_sample(struct process_watch *watch, const struct thread_sample *sample)
{
	struct watched *it = process_watch__find(watch, sample->pid, NULL, sample->tid);
	bool moved = it && has_moved(it, sample);

	if (!it)
		return;
	process_watch__saw(watch, it, moved);
	if (moved) {
		it->wait.thread = (struct thread_wait){ THREAD_ACTIVE };
		it->thread.examined = it->thread.returned = false;
	}
	it->thread.runtime = sample->runtime;
	it->thread.call_start = sample->call_start;
	if (sample->in_call && sample->call_start < it->seen)
		it->wait.still_ns = it->seen - sample->call_start;
	if (!it->thread.examined && it->wait.still_ns >= WORTH_A_STACK)
		examine(watch, it, sample);
}

void process_watch__look_at_threads(struct process_watch *watch)
{
	FILE *samples = hooks__list_threads(capture__hooks(watch->capture));
	struct thread_sample sample;

	while (samples && fread(&sample, sizeof(sample), 1, samples))
		take_sample(watch, &sample);
	if (samples)
		fclose(samples);
}
