/*
 * Ways in which an error reaches its caller, or does not. One test compiles this alone and reads
 * its instructions; another includes it in a copy of rxe, where create_cq picks a way by its size.
 */
#ifndef __KERNEL__
#include <errno.h>
#endif

#define APART static __attribute__((__noipa__, __used__))

static volatile int sink;
static void *volatile kept;

APART int refuse(int n)
{
	return n > 1000 ? -EINVAL : 0;
}

APART int refuse_too(int n)
{
	return n > 999 ? -EINVAL : 0;
}

APART long refuse_long(int n)
{
	return n > 1000 ? -ENOSPC : n;
}

APART void *refuse_pointer(int n)
{
	return n > 1000 ? (void *)(long)-EBUSY : (void *)&sink;
}

APART __attribute__((__cold__)) void complain(int n)
{
	sink = n;
}

/* It returns with the errno still in the result register. */
APART void leave_junk(int n)
{
	sink = refuse(n);
}

APART int ignores(int n)
{
	refuse(n);
	return n > 1000 ? -EINVAL : 0;
}

APART int tolerates(int n)
{
	if (refuse(n))
		sink++;
	return n > 1000 ? -EINVAL : 0;
}

APART int excuses_one_errno(int n)
{
	int err = refuse(n);

	if (err && err != -EINVAL)
		return err;
	return sink + n > 0 ? -EINVAL : 0;
}

APART int calls_void(int n)
{
	leave_junk(n);
	return n > 1000 ? -EINVAL : 0;
}

APART int checks_then_cleans_up(int n)
{
	if (n <= 1000)
		return 0;
	if (refuse(n))
		sink++;
	return -EINVAL;
}

APART int fails_then_cleans_up(int n)
{
	int err = refuse(n);

	if (err && refuse_too(n))
		sink++;
	return err;
}

APART int falls_back(int n)
{
	return refuse(n) ? refuse_too(n) : 0;
}

APART int translates(int n)
{
	return refuse(n) ? -EPERM : 0;
}

APART int narrows(int n)
{
	long done = refuse_long(n);

	sink++;
	return done < 0 ? done : 0;
}

APART int keeps_pointer(int n)
{
	kept = refuse_pointer(n);
	if ((unsigned long)kept < (unsigned long)-4095)
		return 0;
	complain(n);
	return (long)kept;
}

APART int jumps(int n)
{
	return refuse(n + 1);
}

APART int fails_coldly(int n)
{
	int err;

	if (n <= 1000)
		return 0;
	complain(n);
	err = refuse(n);
	complain(n);
	return err;
}

struct mailbox {
	long token;
	unsigned char status, warned;
};

APART int keeps_status(int n, struct mailbox *box)
{
	int err = refuse(n);

	if (err)
		box->status = err == -EINVAL ? 3 : 1;
	return 0;
}

APART int keeps_a_note(int n, struct mailbox *box)
{
	if (refuse(n))
		box->warned = 1;
	return 0;
}

APART int sets_status_anyway(int n, struct mailbox *box)
{
	if (refuse(n))
		complain(n);
	box->status = 3;
	return 0;
}

APART int reads_status(const struct mailbox *box)
{
	return box->status == 3 ? -EINVAL : box->status ? -EIO : 0;
}

APART int take_error_path(int n)
{
	static int (*const paths[])(int) = {
		ignores,
		tolerates,
		excuses_one_errno,
		calls_void,
		checks_then_cleans_up,
		fails_then_cleans_up,
		falls_back,
		translates,
		narrows,
		keeps_pointer,
		jumps,
		fails_coldly,
	};
	unsigned index = n - 1001;
	int err = index < sizeof(paths) / sizeof(paths[0]) ? paths[index](n) : 0;

	sink++;
	return err;
}
