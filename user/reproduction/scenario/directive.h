/* The lines of a scenario that are not RDMA calls. They are described as verbs are. */
#pragma once

#include "model/device.h"
#include "verbs/verb.h"

/* Zero is the default of each. */
enum protection {
	PROTECTION_READ_WRITE,
	PROTECTION_READ,
	PROTECTION_WRITE,
	PROTECTION_NONE,
};

enum backing {
	BACKING_ANONYMOUS,
	BACKING_FILE,
	BACKING_HUGETLB,
	BACKING_UNMAPPED,
};

extern const struct constant_set memory_protections, rdma_capabilities;
extern const struct verb directives[]; /* ends with a NULL name */

/* The directive of this name in any letter case, or NULL. */
const struct verb *directive__named(const char *name);

/* Whether its one field is written without a name, as in "user 65534". */
bool directive__is_positional(const struct verb *directive);
