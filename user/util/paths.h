/* Finds the sibling programs and the shipped data, relative to the running program. */
#pragma once

/* The path of a sibling program such as "rdmatest". The caller frees it. */
char *paths__program(const char *name);

/*
 * The path of shipped data, named as in the source tree ("scenarios", "user/vm/guest/init"):
 * under ../share/verbtrace when installed, else in the tree that holds the build directory.
 * The caller frees it.
 */
char *paths__data(const char *relative);
