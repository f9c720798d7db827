/*
 * Attaches the card to QEMU. Its x-pci-proxy-dev sends us the guest's accesses to the card. The
 * proxy's own DMA and interrupts need KVM and shared memory, so ours go over a qtest socket.
 */
#include <errno.h>
#include <glib.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "util/error.h"
#include "vm/mlx5/card.h"

enum proxy_command {
	PROXY_MEMORY_MAP,
	PROXY_REPLY,
	PROXY_CONFIG_WRITE,
	PROXY_CONFIG_READ,
	PROXY_BAR_WRITE,
	PROXY_BAR_READ,
	PROXY_INTERRUPT_FDS,
	PROXY_RESET,
};

/* The proxy's messages are C structures in the host's own layout. */
struct proxy_header {
	int command;
	size_t size;
};

union proxy_body {
	struct {
		uint32_t offset, value, size;
	} config;
	struct {
		uint64_t address, value;
		uint32_t size;
	} bar;
	char longest[256];
};

/* QEMU blocks when too many of its answers lie unread. */
#define MOST_UNANSWERED 32

struct transport {
	const struct mlx5_config *config;
	struct card *card;
	int proxy, qtest;
	FILE *answers;
	GString *requests;
	unsigned int unanswered;
	char *answer;
	size_t answer_room;
	bool closed;
	int err;
};

char **mlx5__qemu_arguments(int proxy_fd, int qtest_fd)
{
	g_autofree char *words = g_strdup_printf("-device x-pci-proxy-dev,id=mlx5,addr=0x10,fd=%d "
						 "-chardev socket,id=mlx5-dma,fd=%d "
						 "-object qtest,id=qtest,chardev=mlx5-dma,log=none",
						 proxy_fd, qtest_fd);

	return g_strsplit(words, " ", 0);
}

static bool is_up(const struct transport *transport)
{
	return !transport->closed && !transport->err;
}

static void send_all(struct transport *transport, int fd, const void *data, size_t size)
{
	for (size_t done = 0; done < size && is_up(transport);) {
		ssize_t sent = TEMP_FAILURE_RETRY(
			send(fd, (const char *)data + done, size - done, MSG_NOSIGNAL));

		if (sent < 0)
			transport->closed = true;
		else
			done += sent;
	}
}

static void receive_all(struct transport *transport, void *data, size_t size)
{
	for (size_t done = 0; done < size && is_up(transport);) {
		ssize_t got = TEMP_FAILURE_RETRY(
			read(transport->proxy, (char *)data + done, size - done));

		if (got <= 0)
			transport->closed = true;
		else
			done += got;
	}
}

/* Sends the queued qtest requests and waits until all are done. The last answer is kept. */
static void settle(struct transport *transport)
{
	send_all(transport, transport->qtest, transport->requests->str, transport->requests->len);
	g_string_truncate(transport->requests, 0);
	for (; transport->unanswered && is_up(transport); transport->unanswered--) {
		if (getline(&transport->answer, &transport->answer_room, transport->answers) < 0)
			transport->closed = true;
		else if (!g_str_has_prefix(transport->answer, "OK"))
			transport->err = fail(-EPROTO, "this QEMU refused the mlx5 model's DMA: %s",
					      g_strchomp(transport->answer));
	}
}

static void read_memory(void *context, uint64_t address, void *to, size_t size)
{
	struct transport *transport = context;
	g_autofree unsigned char *data = NULL;
	size_t got = 0;

	g_string_append_printf(transport->requests, "b64read %#" PRIx64 " %zu\n", address, size);
	transport->unanswered++;
	settle(transport);
	if (is_up(transport))
		data = g_base64_decode(transport->answer + strlen("OK"), &got);
	if (data && got == size)
		memcpy(to, data, size);
	else
		memset(to, 0, size);
}

static void write_memory(void *context, uint64_t address, const void *from, size_t size)
{
	g_autofree char *data = g_base64_encode(from, size);
	struct transport *transport = context;

	g_string_append_printf(transport->requests, "b64write %#" PRIx64 " %zu %s\n", address, size,
			       data);
	if (++transport->unanswered >= MOST_UNANSWERED)
		settle(transport);
}

static void power_on(struct transport *transport)
{
	if (transport->card)
		card__free(transport->card);
	transport->card = card__new(transport->config,
				    &(struct card_bus){ read_memory, write_memory, transport });
}

/* Returns whether QEMU waits for a reply. */
static bool obey(struct transport *transport, int command, const union proxy_body *body,
		 uint64_t *reply)
{
	/* QEMU gives a bus address, and a BAR is aligned to its size. */
	uint32_t offset = body->bar.address % CARD_BAR_SIZE;
	struct card *card = transport->card;

	switch (command) {
	case PROXY_CONFIG_READ:
		*reply = card__read_config(card, body->config.offset, body->config.size);
		return true;
	case PROXY_CONFIG_WRITE:
		card__write_config(card, body->config.offset, body->config.size,
				   body->config.value);
		return true;
	case PROXY_BAR_READ:
		*reply = card__read_bar(card, offset, body->bar.size);
		return true;
	case PROXY_BAR_WRITE:
		card__write_bar(card, offset, body->bar.size, body->bar.value);
		return true;
	case PROXY_RESET:
		power_on(transport);
		return true;
	case PROXY_MEMORY_MAP:
	case PROXY_INTERRUPT_FDS:
		return false;
	default:
		transport->err = fail(
			-EPROTO,
			"this QEMU cannot run the mlx5 model: its PCI proxy sent the unknown message %d",
			command);
		return false;
	}
}

/* The guest's CPU waits for the reply, and QEMU serves qtest meanwhile. */
static void serve_message(struct transport *transport)
{
	struct proxy_header header = { 0 };
	union proxy_body body = { .longest = { 0 } };
	struct {
		struct proxy_header header;
		uint64_t value;
	} reply;

	memset(&reply, 0, sizeof(reply));
	reply.header.command = PROXY_REPLY;
	reply.header.size = sizeof(reply.value);
	receive_all(transport, &header, sizeof(header));
	if (is_up(transport) && header.size > sizeof(body))
		transport->err = fail(
			-EPROTO,
			"this QEMU cannot run the mlx5 model: its PCI proxy sent a message of %zu bytes",
			header.size);
	receive_all(transport, &body, header.size);
	if (is_up(transport) && obey(transport, header.command, &body, &reply.value)) {
		settle(transport);
		send_all(transport, transport->proxy, &reply, sizeof(reply));
	}
}

int mlx5__serve(const struct mlx5_config *config, int proxy_fd, int qtest_fd)
{
	struct transport transport = { .config = config, .proxy = proxy_fd, .qtest = qtest_fd };
	int copy = dup(qtest_fd);

	transport.answers = copy < 0 ? NULL : fdopen(copy, "r");
	if (!transport.answers)
		return fail_errno(-errno, "cannot start the mlx5 model");
	transport.requests = g_string_new(NULL);
	power_on(&transport);
	while (is_up(&transport)) {
		struct pollfd proxy = { proxy_fd, POLLIN };
		int ready = poll(&proxy, 1, card__patience(transport.card));

		card__advance(transport.card, g_get_monotonic_time());
		settle(&transport);
		if (ready > 0)
			serve_message(&transport);
	}
	card__free(transport.card);
	g_string_free(transport.requests, TRUE);
	free(transport.answer);
	fclose(transport.answers);
	return transport.err;
}
