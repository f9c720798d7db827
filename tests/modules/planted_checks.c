/*
 * Checks that tests/long/test_planted_checks.py plants in a copy of rxe: the helpers go before
 * rxe_qp_chk_init(), and the checks at its start. A comment "ARGUMENTS: TEXT" marks the line that
 * refuses a create_qp with those capacities, and gives words that its check must have.
 */
/* clang-format off */
static unsigned int planted_limit = 700;
module_param(planted_limit, uint, 0644);

noinline bool planted_is_even(const struct ib_qp_cap *asked);
noinline bool planted_is_even(const struct ib_qp_cap *asked)
{
	return !(asked->max_recv_wr & 1); /* max_send_wr=101 max_recv_wr=9: asked->max_recv_wr (0x9) has bit 0x1 */
}

static noinline int planted_clone(struct rxe_dev *rxe, struct ib_qp_cap *asked, int slack)
{
	if (asked->max_recv_sge + slack > rxe->attr.max_recv_sge) { /* max_send_wr=102 max_recv_sge=30: max_recv_sge (32) */
		pr_err("planted: too many entries\n");
		return -E2BIG;
	}
	return 0;
}

static __always_inline int planted_inline(const struct ib_qp_cap *asked)
{
	if (asked->max_inline_data == 77) /* max_inline_data=77: asked->max_inline_data (77) == 77 */
		return -ERANGE;
	return 0;
}

noinline int planted_without_branch(u32 entries);
noinline int planted_without_branch(u32 entries)
{
	return entries > 20 ? -EDOM : 0; /* max_send_wr=103 max_send_sge=21: entries (21) > */
}

noinline int planted_switch(struct rxe_dev *rxe, u32 entries);
noinline int planted_switch(struct rxe_dev *rxe, u32 entries)
{
	switch (entries) { /* max_send_wr=104 max_send_sge=3: entries (3) */
	case 0: pr_info("planted: none\n"); break;
	case 1: schedule(); break;
	case 2: pr_info("planted: two %u\n", planted_limit); break;
	case 3: return -ENOTSUPP;
	case 4: cond_resched(); break;
	case 5: return -EACCES;
	case 6: pr_info("planted: six %u\n", rxe->max_inline_data); break;
	}
	return 0;
}

/* THE CHECKS */
	{
		void *scratch;
		int err = planted_inline(cap);

		if (!err && cap->max_send_wr == 102)
			err = planted_clone(rxe, cap, 4);
		if (!err && cap->max_send_wr == 103)
			err = planted_without_branch(cap->max_send_sge);
		if (!err && cap->max_send_wr == 104)
			err = planted_switch(rxe, cap->max_send_sge);
		if (err)
			return err;
		if (cap->max_send_wr == 101 && !planted_is_even(cap))
			return -EINVAL;
		if (cap->max_recv_wr >= 300 && cap->max_recv_wr <= 310) /* max_recv_wr=305: max_recv_wr (305) is within 300..310 */
			return -EINVAL;

		scratch = kmalloc(16, GFP_KERNEL);
		if (cap->max_send_wr > planted_limit) { /* max_send_wr=701: max_send_wr (701) > planted_limit (700) */
			if (printk_ratelimit())
				pr_err("planted: over the limit\n");
			err = -EINVAL;
		}
		if (scratch)
			kfree(scratch);
		if (err)
			return err;
	}
