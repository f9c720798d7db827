/* mlx5's private methods, DEVX among them. struct driver says what the functions do. */
#pragma once

#include "drivers/driver.h"

extern const struct verb mlx5_methods[];

const struct verb *mlx5__identify(const struct raw_call *call);
void mlx5__sum_up(const struct raw_call *call, struct digest *digest);
bool mlx5__is_probing_method(const struct raw_call *failed);
