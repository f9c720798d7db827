/* The messages that the host and the agent in the guest exchange over one serial port. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define MESSAGE_MAX 32768

enum message_type {
	/* From the host. */
	MESSAGE_START, /* with a struct winsize if CMD is to have a terminal */
	MESSAGE_STDIN, /* empty at the end of input; the next waits for MESSAGE_WANT_STDIN */
	MESSAGE_SIGNAL, /* one byte */
	/* From the agent. */
	MESSAGE_READY,
	MESSAGE_WANT_STDIN,
	MESSAGE_STDOUT,
	MESSAGE_STDERR,
	MESSAGE_EXIT, /* one byte */
};

struct message {
	uint32_t type;
	uint32_t size;
	unsigned char data[MESSAGE_MAX];
};

/* These return 0 or a negative errno, and set no message: a closed channel is -EPIPE. */
int channel__send(int fd, enum message_type type, const void *data, size_t size);
int channel__receive(int fd, struct message *message);

/* Reads up to a newline, which it drops. Returns NULL at the end. The caller frees the line. */
char *channel__read_line(int fd);
