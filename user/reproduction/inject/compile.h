/* Translates a rule into the offsets and numbers that the BPF programs match. */
#pragma once

#include "reproduction/rule/rule.h"

/* With @by_module the rule acts in the driver operation; otherwise BPF does all of it. */
void rule__compile(const struct rule *rule, bool by_module, struct inject_rule *compiled);
