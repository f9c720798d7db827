/*
 * Shapes of calls that could mislead a tracer. A test includes this in a copy of rxe, after
 * error_paths.c, and create_cq picks one by its size.
 */
#include <linux/interrupt.h>
#include <linux/irq_work.h>

APART int counts_down(int n)
{
	int below = n ? counts_down(n - 1) : 0;

	sink++;
	return below + 1;
}

APART void interrupts(struct irq_work *work)
{
	sink = refuse(2000);
}

APART void interrupts_softly(struct tasklet_struct *tasklet)
{
	sink = refuse(2000);
}

APART int is_interrupted(void)
{
	static DEFINE_IRQ_WORK(work, interrupts);
	static DECLARE_TASKLET(tasklet, interrupts_softly);

	irq_work_queue(&work);
	irq_work_sync(&work);
	local_bh_disable();
	tasklet_schedule(&tasklet);
	local_bh_enable();
	sink = refuse(0);
	return 0;
}

APART int loops(int n)
{
	for (int i = 0; i < n; i++)
		sink = refuse(0);
	return 0;
}

APART int take_shape(int n)
{
	if (n == 2)
		sink = counts_down(2);
	if (n == 3)
		sink = is_interrupted();
	if (n == 4)
		sink = loops(100);
	/* More than the tracer's buffer holds. */
	if (n == 5)
		sink = loops(700000);
	return take_error_path(n);
}
