/* Runs a cmocka test in an empty directory of its own, and collects the notices that it causes. */
#pragma once

/* It declares fail(), which cmocka then hides behind a macro. */
#include "util/error.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <ftw.h>
#include <stdio.h>
#include <unistd.h>

static GString *notices;

static inline void keep_notice(const char *text)
{
	g_string_append_printf(notices, "%s\n", text);
}

static inline int enter_scratch(void **state)
{
	notices = g_string_new(NULL);
	notice__set_sink(keep_notice);
	g_unsetenv("SUDO_UID");
	*state = g_dir_make_tmp("verbtrace-test-XXXXXX", NULL);
	return *state ? chdir(*state) : -1;
}

static inline int remove_entry(const char *path, G_GNUC_UNUSED const struct stat *status,
			       G_GNUC_UNUSED int type, G_GNUC_UNUSED struct FTW *walk)
{
	return remove(path);
}

static inline int leave_scratch(void **state)
{
	g_autofree char *directory = *state;

	notice__set_sink(NULL);
	g_string_free(notices, TRUE);
	return chdir("/") || nftw(directory, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

#define SCRATCH_TEST(name) cmocka_unit_test_setup_teardown(name, enter_scratch, leave_scratch)
#define UNUSED_STATE G_GNUC_UNUSED void **state

#define assert_contains(text, part)                              \
	do {                                                     \
		if (!strstr(text, part))                         \
			fail_msg("'%s' lacks '%s'", text, part); \
	} while (0)
