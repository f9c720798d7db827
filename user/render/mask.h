/* Hides addresses and host names in a report, without breaking the scenario in it. */
#pragma once

#include <glib.h>

/*
 * Returns @text with each distinct IP address, GID, GUID, MAC address and each of the
 * NULL-terminated @hosts replaced by a stand-in of the same kind. IPv4 addresses of one /24 stay
 * in one. Multicast, loopback and unspecified addresses are kept. The caller frees the result.
 */
char *mask__apply(const char *text, const char *const *hosts);
