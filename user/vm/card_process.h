/* The process beside QEMU that plays an mlx5 card. */
#pragma once

#include <sys/types.h>

#include "vm/qemu.h"

/* Gives the descriptors that QEMU must inherit in @theirs. The caller closes them. */
int card_process__start(pid_t *pid, const struct machine *machine, int theirs[MLX5_FDS]);

/* Does nothing if *@pid is 0, which it is afterwards. */
void card_process__stop(pid_t *pid);
