/* The table of device kinds. */
#include "vm/device.h"

#include <errno.h>
#include <string.h>

#include "util/error.h"

static const struct vm_device devices[] = {
	{ "rxe", DEVICE_SOFTWARE, .ethernet = true },
	{ "mlx5", DEVICE_MLX5_MODEL, .ethernet = true },
	{ "mlx5-ib", DEVICE_MLX5_MODEL },
	{ "mlx4", DEVICE_GUEST_MODEL },
	{ "mlx4-sriov", DEVICE_GUEST_MODEL },
	{ "qedr", DEVICE_GUEST_MODEL, .ethernet = true },
	{ "qedr-iwarp", DEVICE_GUEST_MODEL, .ethernet = true },
	{ "hfi1", DEVICE_GUEST_MODEL },
};

int vm_device__find(const char *kind, const struct vm_device **device)
{
	g_autoptr(GString) kinds = g_string_new(NULL);

	for (size_t i = 0; i < G_N_ELEMENTS(devices); i++) {
		*device = &devices[i];
		if (!strcmp(kind, devices[i].kind))
			return 0;
		g_string_append_printf(kinds, "%s%s", i ? ", " : "", devices[i].kind);
	}
	return fail(-EINVAL, "--device takes one of %s, not '%s'", kinds->str, kind);
}
