/* The subcommands of verbtrace, one in each cmd_*.c. */
#pragma once

#include "cli/cli.h"

extern const struct command record_command;
extern const struct command trace_command;
extern const struct command report_command;
extern const struct command explain_command;
extern const struct command extract_command;
extern const struct command replay_command;
extern const struct command diff_command;
extern const struct command inject_command;
extern const struct command sweep_command;
extern const struct command doctor_command;
