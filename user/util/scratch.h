/* A private directory for files that last only as long as one command. */
#pragma once

/* A new directory of mode 0700, or NULL with a message. Give it to scratch__remove(). */
char *scratch__new(void);

/* Removes *@directory, which may be NULL, with the files in it, and frees the name. */
void scratch__remove(char **directory);

/* For a variable whose directory is removed when it goes out of scope. */
#define scratch_auto __attribute__((cleanup(scratch__remove))) char
