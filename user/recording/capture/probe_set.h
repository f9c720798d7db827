/* The attached probes of one instrument, which are removed together. */
#pragma once

#include <bpf/libbpf.h>
#include <glib.h>

/* Removes the probes in @links, an array of struct bpf_link, in the background, and frees it. */
void probe_set__remove(GPtrArray *links);
