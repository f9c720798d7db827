/* Tells the RDMA code of a kernel that has it built in from the rest of vmlinux. */
#pragma once

#include "locate/binary/image.h"

/* Whether the RDMA core is in vmlinux. It reads no symbols. */
bool built_in__has_rdma(void);

/* "vmlinux" if the RDMA module @name is built in, else @name. */
const char *built_in__home_of(const char *name);

/* Whether @symbol is in vmlinux, and is no function from drivers/infiniband. */
bool symbol__is_rest_of_kernel(const struct symbol *symbol);

/* For a function of vmlinux, the one of ib_core, ib_uverbs and rdma_cm that it belongs to; or NULL.
 */
const char *built_in__module_of(const struct symbol *function);
