/* An instrument that records the verbs and CM steps of the kernel's own RDMA users. */
#pragma once

#include "recording/capture/instrument.h"

/*
 * It goes after the origin probes, so that its probes see a call's stack before theirs change it.
 * Unless it is @required, a failure to arm it is only reported. The caller g_free()s it.
 */
struct instrument *consumer_probes__new(bool required);
