/* The guest's side of verbtrace-vm. */
#pragma once

/* The first argument with which guest/init runs verbtrace-vm as the guest's process 1. */
#define AGENT_ARGUMENT "--guest-agent"

/* Runs the command left in @run_directory, starting in @share. It returns only on failure. */
int agent__run(const char *run_directory, const char *share);
