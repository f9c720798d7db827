/* The list of drivers, and the choice among them by the kernel's driver id. */
#include "drivers/driver.h"

static const struct driver *const drivers[] = {
	&rxe_driver, &siw_driver, &mlx5_driver, &mlx4_driver, &qedr_driver, &rdmavt_driver, NULL,
};

const struct driver *driver__next(const struct driver *driver)
{
	for (size_t i = 0; driver && drivers[i]; i++)
		if (drivers[i] == driver)
			return drivers[i + 1];
	return driver ? NULL : drivers[0];
}

const struct driver *driver__with_id(enum rdma_driver_id id)
{
	for (size_t i = 0; id && drivers[i]; i++)
		for (size_t j = 0; j < G_N_ELEMENTS(drivers[i]->ids); j++)
			if (drivers[i]->ids[j] == id)
				return drivers[i];
	return &generic_driver;
}

const struct driver *driver__of(const struct device *device)
{
	return driver__with_id(device ? device->driver_id : RDMA_DRIVER_UNKNOWN);
}

const struct driver *driver__called(const struct raw_call *call)
{
	static const struct field id = { .at = { { PART_DRIVER_ID, 0, sizeof(uint32_t) } } };

	return driver__with_id(call->route == ROUTE_IOCTL ? wire__number(call, FORM_PLAIN, &id) :
							    0);
}

const struct verb *call__identify(const struct raw_call *call, enum form *form)
{
	const struct verb *verb = wire__identify(call, form);

	return verb || !driver__called(call)->identify ? verb :
							 driver__called(call)->identify(call);
}

bool driver__overwrites(const struct driver *driver, const struct verb *verb,
			const struct field *reply)
{
	g_autofree char *key = g_strjoin(" ", verb->name, reply->name, NULL);

	return driver->overwritten && g_strv_contains(driver->overwritten, key);
}

enum ibv_wc_status driver__counted_status(const struct driver *driver, const char *counter)
{
	for (const struct status_counter *known = driver->counters; known && known->name; known++)
		if (g_str_equal(known->name, counter))
			return known->status;
	return IBV_WC_SUCCESS;
}
