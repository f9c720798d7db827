/* Strings that are kept once each until the process ends, so that structs need not own them. */
#pragma once

/* The one copy of @text, or NULL for NULL. */
const char *intern(const char *text);
