/* Decides, as a call enters the kernel, which rules hit it. Both back ends act on that decision. */
#pragma once

#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/ib_user_verbs.h>

#include "inject_rules.h"
#include "numbering.h"
#include "rdma_search.h"

#define INVOKE_WRITE (UVERBS_OBJECT_DEVICE << 16 | UVERBS_METHOD_INVOKE_WRITE)
#define IOCTL_HEADER_BYTES 24
#define COMMAND_HEADER_BYTES 8
#define EXTENDED_HEADER_BYTES 24

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct ib_uverbs_device___inject {
	void *ib_dev;
};

struct ib_uverbs_async_event_file___inject {
	struct {
		void *device;
	} event_handler;
};

struct ib_uverbs_file___inject {
	struct ib_uverbs_device___inject *device;
	struct ib_uverbs_async_event_file___inject *default_async_file;
};

#pragma clang attribute pop

/* Bytes in the program's memory. */
struct span {
	__u64 address;
	__u64 size;
};

/* A thread's present call. Each set of rules has a bit for each. */
struct decision {
	__u32 run;
	__u32 active; /* the call has passed the LSM, and has not returned */
	__u32 route; /* INVOKE_WRITE counts as the write that it carries */
	__u32 command;
	__u32 form;
	__u32 attribute_count;
	__u64 attributes; /* 0 unless it is an ioctl */
	struct span request;
	__u64 file;
	__u64 private_data;
	__u64 consumer_call; /* the address of a kernel consumer's record, which holds @request; or
				0 */

	__u32 hit;
	__u32 before_operation; /* hit, and left for the module to do */
	__u32 after_operation;
	__u32 asked; /* 1 + the rule whose effects the module is causing */
	__u32 acted;
	__u32 refusers;
	__u32 refusal; /* the errno that the LSM is to return */
	__u32 steps[STEP_KINDS]; /* how many it has taken */
	__u32 in_allocator;
	struct inject_question question; /* of the module, while the rules answer it */

	/* What the helpers below found last. */
	struct span part;
	__u64 number;
};

TASK_MAP(decisions, struct decision);

/*
 * A function that is called in a loop gets the decision from here. It then takes no pointer, so
 * Linux 5.10 verifies it once, and not for each turn.
 */
static __always_inline struct decision *current_decision(void)
{
	struct decision *decision = own_value(&decisions);

	return decision && decision->run == control.run ? decision : NULL;
}

/* User space writes these between runs. */
__u32 rule_count;
struct inject_rule rules[INJECT_MAX_RULES];
struct inject_counts counts[INJECT_MAX_RULES];

#define for_each_rule(index) \
	for (__u32 index = 0; index < INJECT_MAX_RULES && index < rule_count; index++)

/* @number if it is below @limit, else 0. In C the compiler may check one copy and use another. */
#define below(number, limit)                        \
	({                                          \
		__u64 checked = (number);           \
		asm volatile("if %0 < %1 goto +1\n" \
			     "%0 = 0"               \
			     : "+r"(checked)        \
			     : "i"(limit));         \
		checked;                            \
	})

static __always_inline struct inject_rule *rule_at(__u32 index)
{
	return &rules[below(index, INJECT_MAX_RULES)];
}

static __always_inline struct inject_counts *counts_at(__u32 index)
{
	return &counts[below(index, INJECT_MAX_RULES)];
}

static __always_inline bool read_user(void *to, __u32 size, __u64 address)
{
	return !bpf_probe_read_user(to, size, (const void *)address);
}

/* Sets decision->part to an ioctl's attribute. An input of up to 8 bytes lies in the attribute. */
__noinline int find_attribute(__u32 id, int is_output)
{
	struct decision *decision = current_decision();
	struct {
		__u16 id, length;
		__u32 flags;
		__u64 data;
	} attribute;

	for (__u32 i = 0; decision && i < decision->attribute_count && i < RING_CALL_ATTRIBUTES;
	     i++) {
		__u64 address = decision->attributes + i * sizeof(attribute);

		if (!read_user(&attribute, sizeof(attribute), address) || attribute.id != id)
			continue;
		decision->part.size = attribute.length;
		decision->part.address = attribute.data;
		if (!is_output && attribute.length <= sizeof(attribute.data))
			decision->part.address =
				address + sizeof(attribute) - sizeof(attribute.data);
		return true;
	}
	return false;
}

/* How many bytes of @place lie in @part. One number may be narrower than its place. */
static __always_inline __u32 bytes_present(const struct span *part,
					   const struct inject_place *place)
{
	if (place->offset + place->size <= part->size)
		return place->size;
	return place->offset ? 0 : part->size;
}

/* Sets decision->number to an argument of the call. */
__noinline int read_argument(struct decision *decision, const struct inject_place *place)
{
	const void *from;
	__u64 size;

	if (!decision || !place || !place->size)
		return false;
	decision->part = decision->request;
	if (decision->attributes ? !find_attribute(place->part, false) : place->part)
		return false;
	size = bytes_present(&decision->part, place);
	decision->number = 0;
	from = (void *)decision->part.address + place->offset;
	size = below(size, sizeof(__u64) + 1);
	if (!size ||
	    (decision->consumer_call ? bpf_probe_read_kernel(&decision->number, size, from) :
				       bpf_probe_read_user(&decision->number, size, from)))
		return false;
	if (place->bits)
		decision->number = place->bits & (place->bits - 1) ?
					   decision->number & place->bits :
					   !!(decision->number & place->bits);
	return true;
}

__noinline int passes(struct decision *decision, const struct inject_term *test)
{
	const struct inject_place *place;
	__u64 left, right;

	if (!decision || !test)
		return false;
	place = &test->at[below(decision->form, INJECT_FORMS)];
	if (!read_argument(decision, place))
		return false;
	left = decision->number;
	right = test->value;
	if (test->is_signed) {
		__u32 spare = 64 - 8 * place->size;

		/* With the sign bit flipped, signed numbers order as unsigned ones do. */
		left = (__s64)(left << spare) >> spare;
		if (test->comparison != COMPARE_ANY_BIT) {
			left ^= 1ull << 63;
			right ^= 1ull << 63;
		}
	}
	switch (test->comparison) {
	case COMPARE_EQUAL:
		return left == right;
	case COMPARE_UNEQUAL:
		return left != right;
	case COMPARE_AT_MOST:
		return left <= right;
	case COMPARE_AT_LEAST:
		return left >= right;
	case COMPARE_LESS:
		return left < right;
	case COMPARE_GREATER:
		return left > right;
	default:
		return (left & right) != 0;
	}
}

#define HAS_UVERBS_TYPES bpf_core_type_exists(struct ib_uverbs_async_event_file___inject)

/* A struct ib_uverbs_device has its struct ib_device and a number just before the node's cdev. */
static __always_inline __u64 device_of(const struct decision *decision)
{
	struct ib_uverbs_file___inject *uverbs = (void *)decision->private_data;
	struct file___vt *file = (void *)decision->file;

	if (HAS_UVERBS_TYPES)
		return (__u64)BPF_CORE_READ(uverbs, device, ib_dev);
	return word_at((__u64)BPF_CORE_READ(file, f_inode, i_cdev) - 2 * WORD, 0);
}

/* The same file's user objects and its context point back to it, but only the context to @device.
 */
__noinline __u64 find_event_handler(__u64 uverbs, __u64 device)
{
	__u64 events = 0;

	for_each_word(offset, WORD) {
		events = word_at(uverbs, offset);
		if (word_at(events, offsetof(struct uobject_start, file)) == uverbs &&
		    word_at(events, 0) != device)
			break;
		events = 0;
	}
	for_each_word(offset, WORD)
		if (events && word_at(events, offset) == device)
			return events + offset;
	return 0;
}

/* The struct ib_event_handler by which the call's file gets the device's async events. */
static __always_inline __u64 event_handler_of(const struct decision *decision)
{
	struct ib_uverbs_file___inject *uverbs = (void *)decision->private_data;

	if (!HAS_UVERBS_TYPES)
		return find_event_handler(decision->private_data, device_of(decision));
	return (__u64)BPF_CORE_READ(uverbs, default_async_file) +
	       bpf_core_field_offset(struct ib_uverbs_async_event_file___inject, event_handler);
}

static __always_inline bool is_on_device(const struct decision *decision,
					 const struct inject_rule *rule)
{
	__u64 name[INJECT_DEVICE_WORDS] = {};
	__u64 difference = 0;

	if (!rule->device[0])
		return true;
	if (decision->consumer_call)
		bpf_probe_read_kernel_str(
			name, sizeof(name),
			((struct ring_consumer_call *)decision->consumer_call)->device);
	else
		read_ib_device_name(name, (void *)device_of(decision));
#pragma unroll
	for (int i = 0; i < INJECT_DEVICE_WORDS; i++) {
		difference |= name[i] ^ rule->device[i];
		asm volatile("" : "+r"(difference));
	}
	return !difference;
}

/* Whether the call is of the rule's verb. Sets decision->form if so. */
__noinline int is_of_verb(struct decision *decision, __u32 index)
{
	const struct inject_rule *rule = rule_at(index);

	for (__u32 form = 0; decision && form < INJECT_FORMS; form++) {
		if (rule->forms[form].route == decision->route &&
		    rule->forms[form].command == decision->command) {
			decision->form = form;
			return true;
		}
	}
	return false;
}

__noinline int passes_tests(struct decision *decision, __u32 index)
{
	const struct inject_rule *rule = rule_at(index);

	if (!decision || !is_on_device(decision, rule))
		return false;
	for (__u32 i = 0; i < INJECT_MAX_TESTS && i < rule->test_count; i++)
		if (!passes(decision, &rule->tests[i]))
			return false;
	return true;
}

/* The @nth output of SplitMix64, so that a seed always chooses the same calls. */
static __always_inline __u32 throw_dice(__u64 seed, __u64 nth)
{
	__u64 x = seed + nth * 0x9e3779b97f4a7c15ull;

	x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9ull;
	x = (x ^ (x >> 27)) * 0x94d049bb133111ebull;
	return (x ^ (x >> 31)) >> 32;
}

/* Counts a call of the rule's verb, and says whether the rule hits it. */
__noinline int is_chosen(struct decision *decision, __u32 index)
{
	const struct inject_rule *rule = rule_at(index);
	struct inject_counts *count = counts_at(index);
	__u64 nth;

	__sync_fetch_and_add(&count->calls, 1);
	if (!passes_tests(decision, index))
		return false;
	nth = next_number(&count->matched, index);
	if (nth < rule->first || (nth > rule->last && rule->last != ~0u) ||
	    (nth - rule->first) % rule->step || throw_dice(rule->seed, nth) >= rule->threshold)
		return false;
	__sync_fetch_and_add(&count->chosen, 1);
	return true;
}

/* An empty decision for the call that the current thread begins, or NULL if it is not followed. */
static __always_inline struct decision *new_decision(struct file___vt *file)
{
	struct decision *decision;

	if (!is_followed())
		return NULL;
	decision = new_task_value(&decisions, current_task());
	if (decision)
		*decision = (struct decision){
			.run = control.run,
			.file = (__u64)file,
			.private_data = (__u64)BPF_CORE_READ(file, private_data),
		};
	return decision;
}

/* These leave the route at 0, which no rule has, for a request that makes no sense. */
static __always_inline void identify_ioctl(struct decision *decision, __u64 address)
{
	struct inject_place write_command = { .part = UVERBS_ATTR_WRITE_CMD, .size = 4 };
	struct {
		__u16 length, object, method, attribute_count;
	} header;

	if (!read_user(&header, sizeof(header), address))
		return;
	decision->attributes = address + IOCTL_HEADER_BYTES;
	decision->attribute_count = header.attribute_count;
	decision->command = (__u32)header.object << 16 | header.method;
	if (decision->command != INVOKE_WRITE) {
		decision->route = RING_ROUTE_IOCTL;
		return;
	}
	/* libibverbs probes for this method with a command that has no request and must fail. */
	if (!find_attribute(UVERBS_ATTR_CORE_IN, false) || !read_argument(decision, &write_command))
		return;
	decision->route = RING_ROUTE_WRITE;
	decision->command = decision->number;
}

static __always_inline void identify_write(struct decision *decision, enum ring_route route,
					   __u64 address, __u64 size)
{
	__u64 header_size = COMMAND_HEADER_BYTES;

	if (!read_user(&decision->command, sizeof(decision->command), address))
		return;
	if (route == RING_ROUTE_WRITE && (decision->command & IB_USER_VERBS_CMD_FLAG_EXTENDED))
		header_size = EXTENDED_HEADER_BYTES;
	if (size < header_size)
		return;
	decision->route = route;
	decision->request = (struct span){ address + header_size, size - header_size };
}
