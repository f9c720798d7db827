/* The process beside QEMU that plays an mlx5 card. */
#pragma once

#include <sys/types.h>

#include "vm/options.h"

/* Gives QEMU's ends of the proxy's and of qtest's sockets in @theirs. The caller closes them. */
int card_process__start(pid_t *pid, const struct vm_options *options, int theirs[2]);

/* Does nothing if *@pid is 0, which it is afterwards. */
void card_process__stop(pid_t *pid);
