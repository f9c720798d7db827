/* Brings a guest to the point where guest/init waits to hear about the run. */
#pragma once

#include "vm/qemu.h"

/* Restores a snapshot, saving one first if need be, or else boots. qemu__stop() is always due. */
int boot__guest(struct qemu *qemu, const struct machine *machine);
