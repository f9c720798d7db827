/* Chooses who carries out a rule. */
#pragma once

#include "reproduction/rule/rule.h"

enum backend {
	BACKEND_AUTO, /* for each rule the module if it can act and load, else the LSM */
	BACKEND_MODULE,
	BACKEND_LSM, /* BPF alone: the LSM refuses calls, and other programs change replies */
};

/* "auto", "module" or "lsm". */
const char *backend__name(enum backend backend);
int backend__parse(const char *name, enum backend *backend);

/* Fails with the reason if @wanted could not carry out @rule on any host. Touches nothing. */
int backend__check(enum backend wanted, const struct rule *rule);

/* Settles @wanted for a rule that passed that check, by what this host has. May load the module. */
int backend__choose(enum backend wanted, const struct rule *rule, enum backend *chosen);
