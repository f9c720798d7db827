/* What `report --leaks` prints. */
#pragma once

#include <stdio.h>

#include "diagnosis/summary/leaks.h"

void leaks__print(FILE *out, const struct leaks *leaks);
void leaks__print_json(FILE *out, const struct leaks *leaks);
