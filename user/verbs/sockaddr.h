/*
 * Socket addresses as text: 192.0.2.1:4420, [fe80::1%2]:4420, ib[fe80::1]:0x1060000 for AF_IB with
 * its service id, none for AF_UNSPEC, and family(N) for any other. A port may be left out.
 */
#pragma once

#include "verbs/value.h"

/* Whether binding it needs a capability. */
static inline bool port__is_privileged(uint16_t port)
{
	return port && port < 1024;
}

void sockaddr__format(GString *out, const struct value *value);
int sockaddr__parse(const char *text, struct value *value);

/* Zeroes the bytes that the address's family does not use. */
void sockaddr__trim(struct value *value);

sa_family_t sockaddr__family(const struct value *value);

/* The IP address without its port, or NULL for another family. The caller frees it. */
char *sockaddr__address(const struct value *value);
uint16_t sockaddr__port(const struct value *value);

/* 0.0.0.0 or ::. */
bool sockaddr__is_wildcard(const struct value *value);

/* 127.0.0.1 or ::1. */
bool sockaddr__is_loopback(const struct value *value);

/* Whether it is link-local and does not say on which link, so that no host takes it for its own. */
bool sockaddr__lacks_scope(const struct value *value);
