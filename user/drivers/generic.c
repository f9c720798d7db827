/* Any driver that has no file of its own: hardware, whose queues only the program sees. */
#include "drivers/driver.h"

const struct driver generic_driver = { .name = "generic" };
