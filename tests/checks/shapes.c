/*
 * Checks in the shapes that compilers give them. tests/host/test_check_shapes.py builds this in
 * several ways. A comment "NAME: TEXT" marks the line that decides case_NAME(), and gives the
 * check.
 */
/* clang-format off */
#include <stdbool.h>

#define EPERM 1
#define ENOENT 2
#define ENOMEM 12
#define EINVAL 22
#define EOPNOTSUPP 95

#ifdef __clang__
#define apart __attribute__((noinline))
#else
#define apart __attribute__((noipa))
#endif
#define inlined static inline __attribute__((always_inline))

/* The request comes from memory, so that no compiler can work out the answer. */
#define CASE(name, ...)							\
	struct request request_##name = { __VA_ARGS__ };		\
	int case_##name(void) { return name(&device, &request_##name); }
#define CHECK(name) apart int name(struct device *dev, struct request *req)

enum access { ACCESS_READ = 1, ACCESS_WRITE = 2, ACCESS_BIND = 0x400, ACCESS_HUGE = 0x10000 };
enum kind { KIND_A, KIND_B, KIND_C, KIND_D, KIND_E, KIND_F, KIND_G };

struct port { unsigned mtu; int table_length; };
struct device {
	long padding[3];
	struct { unsigned max_size; unsigned max_depth; } limits;
	enum access allowed, required;
	unsigned a_bit : 1, can_resize : 1;
	struct port *ports;
	int users, logged;
	void *cache;
};
struct request {
	unsigned size, depth;
	int index;
	enum access access;
	enum kind kind;
	unsigned char type, port;
	unsigned long start, length;
	struct request *next;
	struct bundle *bundle;
	struct card *card;
	struct ib_port_data *port_data;
};

struct port ports[] = { { 1024, 16 }, { 4096, 32 } };
struct device device = { .limits = { 512, 64 }, .allowed = 3, .required = 0x401, .a_bit = 1, .ports = ports, .users = 1 };
unsigned global_limit = 9;
volatile int sink;

apart void work(int number) { sink = number; }
apart __attribute__((cold)) void complain(int number) { sink = -number; }

CHECK(merged_exits)
{
	if (req->depth > dev->limits.max_depth)
		goto refuse;
	if (req->size > dev->limits.max_size) /* merged_exits: req->size (513) > dev->limits.max_size (512) */
		goto refuse;
	work(1);
	return 0;
refuse:
	work(2);
	return -EINVAL;
}
CASE(merged_exits, .size = 513)

CHECK(clean_up)
{
	int err = 0;

	dev->users++;
	work(1);
	if (req->depth > dev->limits.max_depth) { /* clean_up: req->depth (65) > dev->limits.max_depth (64) */
		if (dev->logged < 100)
			complain(dev->logged++);
		err = -EINVAL;
		goto out;
	}
	work(2);
out:
	for (int i = 0; i < req->index; i++)
		work(i);
	if (--dev->users == 0)
		work(3);
	if (err)
		work(4);
	return err;
}
CASE(clean_up, .depth = 65, .index = 20)

CHECK(no_branch)
{
	return req->size > dev->limits.max_size ? -EINVAL : 0; /* no_branch: req->size (600) > dev->limits.max_size (512) */
}
CASE(no_branch, .size = 600)

CHECK(last_check)
{
	if (req->size < 2 * req->depth) /* last_check: (req->depth * 2) (8) */
		return -EINVAL;
	return 0;
}
CASE(last_check, .size = 7, .depth = 4)

CHECK(modulo)
{
	if (req->size % 12 == 5) /* modulo: == 5 */
		return -EINVAL;
	work(dev->users);
	return 0;
}
CASE(modulo, .size = 29)

CHECK(quotient)
{
	if (req->size / 3 > dev->limits.max_depth) /* quotient: (100) > dev->limits.max_depth (64) */
		return -EINVAL;
	work(1);
	return 0;
}
CASE(quotient, .size = 300)

CHECK(chosen_early)
{
	int err = req->depth == 0 ? -ENOMEM : 0; /* chosen_early: req->depth (0) == 0 */

	work(1);
	if (req->size)
		work(2);
	return err;
}
CASE(chosen_early, .size = 1)

CHECK(spread_bit)
{
	return req->access & ACCESS_WRITE ? -EPERM : 0; /* spread_bit: req->access (0x3) has bit 0x2 (ACCESS_WRITE) */
}
CASE(spread_bit, .access = 3)

CHECK(range)
{
	if (req->type < 3 || req->type > 9) /* range: req->type (11) is outside 3..9 */
		return -EINVAL;
	work(1);
	return 0;
}
CASE(range, .type = 11)

CHECK(negative)
{
	if (req->index < 0 || req->index > 10) /* negative: req->index (-4) is outside 0..10 */
		return -EINVAL;
	work(1);
	return 0;
}
CASE(negative, .index = -4)

CHECK(high_bit)
{
	if (req->access & ACCESS_HUGE) /* high_bit: req->access (0x10001) has bit 0x10000 (ACCESS_HUGE) */
		return -EOPNOTSUPP;
	work(1);
	return 0;
}
CASE(high_bit, .access = 0x10001)

CHECK(unknown_bits)
{
	if (req->access & ~(ACCESS_WRITE | ACCESS_BIND)) /* unknown_bits: req->access (0x401) has bit 0x1 (ACCESS_READ) outside 0x402 */
		return -EINVAL;
	work(1);
	return 0;
}
CASE(unknown_bits, .access = 0x401)

CHECK(not_allowed)
{
	if (req->access & ~dev->allowed) /* not_allowed: req->access (0x402) has bit 0x400 (ACCESS_BIND) outside dev->allowed (0x3) */
		return -EPERM;
	work(1);
	return 0;
}
CASE(not_allowed, .access = 0x402)

CHECK(numbered_bit)
{
	if (!(dev->allowed & 1U << req->type)) /* numbered_bit: dev->allowed (0x3) lacks bit 0x400 */
		return -EOPNOTSUPP;
	work(1);
	return 0;
}
CASE(numbered_bit, .type = 10)

CHECK(all_three)
{
	unsigned size = req->size, depth = req->depth;
	int index = req->index;

	if (size > 4 && depth == 2 && index != 9) /* all_three: req->index (3) != 9 */
		return -EINVAL;
	work(size + depth + index);
	return 0;
}
CASE(all_three, .size = 5, .depth = 2, .index = 3)

CHECK(bit_field)
{
	if (!dev->can_resize) /* bit_field: dev->can_resize (0) == 0 */
		return -EOPNOTSUPP;
	work(req->size);
	return 0;
}
CASE(bit_field)

CHECK(both)
{
	if (req->kind == KIND_C && req->size > global_limit) /* both: req->kind (2, KIND_C) == KIND_C (2) && req->size (10) > global_limit (9) */
		return -EINVAL;
	work(1);
	return 0;
}
CASE(both, .kind = KIND_C, .size = 10)

CHECK(either)
{
	if (req->depth == 7 ||
	    req->index == 9) /* either: req->index (9) == 9 */
		return -EINVAL;
	work(1);
	return 0;
}
CASE(either, .index = 9)

CHECK(neighbours)
{
	if (req->size == 7 && req->depth == 9) /* neighbours: req->size (7) == 7 && req->depth (9) == 9 */
		return -EINVAL;
	work(1);
	return 0;
}
CASE(neighbours, .size = 7, .depth = 9)

CHECK(sum)
{
	if (req->size + req->depth > dev->limits.max_size) /* sum: dev->limits.max_size (512), with */
		return -EINVAL;
	work(1);
	return 0;
}
CASE(sum, .size = 500, .depth = 20)

CHECK(element)
{
	if (req->size > dev->ports[req->port].mtu) /* element: req->size (5000) > dev->ports[req->port].mtu (4096) */
		return -EINVAL;
	work(1);
	return 0;
}
CASE(element, .size = 5000, .port = 1)

CHECK(null_pointer)
{
	if (!dev->cache) /* null_pointer: dev->cache (NULL) == NULL */
		return -ENOENT;
	work(req->size);
	return 0;
}
CASE(null_pointer)

CHECK(table)
{
	switch (req->kind) { /* table: req->kind (3, KIND_D) */
	case KIND_A: work(10); work(1); break;
	case KIND_B: work(sink); break;
	case KIND_C: dev->users += 2; break;
	case KIND_D: return -EOPNOTSUPP;
	case KIND_E: dev->logged = 0; break;
	case KIND_F: return -EPERM;
	case KIND_G: work(req->size); work(3); break;
	}
	return 0;
}
CASE(table, .kind = KIND_D)

CHECK(set)
{
	switch (req->type) { /* set: req->type (5) */
	case 1: case 4: case 9: case 17: case 30:
		work(1);
		return 0;
	}
	return -EINVAL;
}
CASE(set, .type = 5)

apart bool is_complete(enum access given, enum access required)
{
	return (given & required) == required; /* predicate: given (0x3) lacks bit 0x400 (ACCESS_BIND) of required (0x401) */
}

CHECK(predicate)
{
	if (!is_complete(dev->required, dev->required))
		return -EPERM;
	work(1);
	if (!is_complete(req->access, dev->required))
		return -EINVAL;
	work(2);
	return 0;
}
CASE(predicate, .access = 3)

apart int check_depth(unsigned depth, unsigned limit)
{
	if (depth >= limit) /* converted: depth (64) >= limit (64) */
		return -ENOMEM;
	work(1);
	return 0;
}

CHECK(converted)
{
	if (check_depth(req->depth, dev->limits.max_depth) < 0)
		return -EINVAL;
	work(2);
	return 0;
}
CASE(converted, .depth = 64)

CHECK(swallowed)
{
	if (check_depth(req->depth, dev->limits.max_depth))
		work(1);
	if (req->size == 77) /* swallowed: req->size (77) == 77 */
		return -ENOMEM;
	work(2);
	return 0;
}
CASE(swallowed, .depth = 99, .size = 77)

inlined int check_length(const struct request *r)
{
	if (r->length > 4096) /* inline_helper: r->length (5000) > 4096 */
		return -EINVAL;
	return 0;
}

CHECK(inline_helper)
{
	int err = check_length(req);

	if (err)
		return err;
	work(dev->users);
	return 0;
}
CASE(inline_helper, .length = 5000)

static __attribute__((noinline)) int check_slack(struct device *d, struct request *r, int slack)
{
	if (r->depth + slack > d->limits.max_depth) { /* cloned: ->depth (62) */
		complain(1);
		return -ENOMEM;
	}
	return 0;
}

CHECK(cloned)
{
	int err = check_slack(dev, req, 4);

	work(1);
	return err;
}
CASE(cloned, .depth = 62)

apart int refuse(int why)
{
	complain(why);
	return -EPERM;
}

CHECK(helper_fails)
{
	if (req->index != dev->users) /* helper_fails: (-3) */
		return refuse(req->index);
	work(1);
	return 0;
}
CASE(helper_fails, .index = -3)

CHECK(kernel_address)
{
	if (req->start > req->length) /* kernel_address: req->start > req->length (16) */
		return -EINVAL;
	work(dev->users);
	return 0;
}
CASE(kernel_address, .start = 0xffff888012345678, .length = 16)

struct request last = { .size = 3 }, middle = { .size = 8, .next = &last };

CHECK(in_loop)
{
	for (struct request *other = req->next; other; other = other->next)
		if (other->size < 5) /* in_loop: other->size (3) */
			return -EINVAL;
	work(dev->users);
	return 0;
}
CASE(in_loop, .next = &middle)

apart void fill(struct request *copy, const struct request *from) { copy->depth = from->depth; }

CHECK(local_copy)
{
	struct request copy;

	copy.depth = 1;
	fill(&copy, req);
	if (copy.depth > dev->limits.max_depth) /* local_copy: copy.depth (70) > dev->limits.max_depth (64) */
		return -EINVAL;
	work(1);
	return 0;
}
CASE(local_copy, .depth = 70)

struct bundle { long present; struct port attrs[]; } bundle = { 1, { { 1, 2 }, { 3, 4 }, { 5, 66 } } };

CHECK(flexible_array)
{
	if (req->bundle->attrs[2].table_length > 64) /* flexible_array: req->bundle->attrs[2].table_length (66) > 64 */
		return -EINVAL;
	work(dev->users);
	return 0;
}
CASE(flexible_array, .bundle = &bundle)

/* As mlx5 keeps what its firmware reported. */
struct page { unsigned cur[8]; } page = { .cur[5] = 0x0400 };
struct card { struct { struct page *hca[2]; } caps; } card = { { { &page } } };

CHECK(capability_word)
{
	if (!(__builtin_bswap32(req->card->caps.hca[0]->cur[5]) & 0x100)) /* capability_word: a capability of unknown name is not set */
		return -EOPNOTSUPP;
	work(dev->users);
	return 0;
}
CASE(capability_word, .card = &card)

struct ib_port_data { long lock; unsigned core_cap_flags; } port_data[] = { {}, { 0, 0x400008 } };

CHECK(kind_of_port)
{
	if (req->port_data[1].core_cap_flags & 0x400000) /* kind_of_port: the port is iWARP */
		return -EINVAL;
	work(dev->users);
	return 0;
}
CASE(kind_of_port, .port_data = port_data)

/* An error that comes out of memory, untested, was decided by nothing that can be seen. */
CHECK(stored_error)
{
	work(dev->users);
	return req->index;
}
CASE(stored_error, .index = -EINVAL)
