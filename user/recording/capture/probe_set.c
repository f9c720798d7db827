/* Removes an instrument's probes, each of which takes the kernel a grace period or two. */
#include "recording/capture/probe_set.h"

#include <unistd.h>

#include "util/background.h"

void probe_set__remove(GPtrArray *links)
{
	g_autofree int *fds = g_new(int, links->len);
	int gate;

	/* The link holds the perf event, so closing that event's own descriptor frees nothing. */
	for (guint i = 0; i < links->len; i++)
		fds[i] = bpf_link__fd(links->pdata[i]);
	gate = background__hold(fds, links->len);
	for (guint i = 0; i < links->len; i++)
		bpf_link__destroy(links->pdata[i]);
	if (gate >= 0)
		close(gate);
	g_ptr_array_unref(links);
}
