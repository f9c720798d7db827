/* Finds and loads verbtrace.ko. */
#pragma once

/*
 * Makes sure that the module is loaded, and leaves it so: without an injector it does nothing. It
 * tries $VERBTRACE_MODULE, then what `make module` left beside the program, then modprobe.
 */
int module__load(void);
