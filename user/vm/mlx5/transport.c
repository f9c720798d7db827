/*
 * Attaches the card to QEMU. The guest's accesses to the card come from the device x-pci-proxy-dev
 * or, where that crashes, from vfio-user-pci. The card reaches the guest's memory over a qtest
 * socket, which needs neither KVM nor shared memory.
 */
#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <inttypes.h>
#include <linux/vfio.h>
#include <poll.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include "util/error.h"
#include "vm/mlx5/card.h"

/* By way of its directory's descriptor, since a socket's path must be short. */
#define SOCKET_PATH "/proc/self/fd/%d/card"
#define PROXY_DEVICE "x-pci-proxy-dev,id=mlx5,addr=0x10,fd=%d"
#define VFIO_DEVICE                                                                               \
	"{'driver':'vfio-user-pci','addr':'0x10','x-msg-timeout':600000,'socket':{'type':'unix'," \
	"'path':'" SOCKET_PATH "'}}"

/* QEMU blocks when too many of its answers lie unread. */
#define MOST_UNANSWERED 32
#define MOST_POSTED_WRITES 65536

/* The messages of both protocols are C structures in the host's own layout. */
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

struct proxy_message {
	int command;
	size_t size; /* of the body */
	union {
		struct {
			uint32_t offset, value, size;
		} config;
		struct {
			uint64_t address, value;
			uint32_t size;
		} bar;
		uint64_t reply;
		char longest[256];
	} body;
};

enum vfio_command {
	USER_VERSION = 1,
	USER_DMA_MAP,
	USER_DMA_UNMAP,
	USER_DEVICE_INFO,
	USER_REGION_INFO,
	USER_IRQ_INFO = 7,
	USER_SET_IRQS,
	USER_REGION_READ,
	USER_REGION_WRITE,
};

enum vfio_flag {
	USER_REPLY = 0x1,
	USER_WANTS_NO_REPLY = 0x10,
	USER_ERROR = 0x20,
};

struct region_access {
	uint64_t offset;
	uint32_t region, size;
	uint64_t value; /* the first of @size bytes */
};

struct vfio_message {
	uint16_t id, command;
	uint32_t size, flags, error; /* the size is of the whole message */
	union {
		struct {
			uint16_t major, minor;
			char capabilities[1020];
		} version;
		struct vfio_device_info device;
		struct vfio_region_info region;
		struct vfio_irq_info irq;
		struct {
			uint32_t size, flags, index, start, count;
		} irqs;
		struct region_access access;
	} body;
};

struct transport {
	const struct mlx5_config *config;
	enum mlx5_protocol protocol;
	struct card *card;
	int device, qtest;
	bool closed;
	int err;

	GString *requests, *answers;
	unsigned int unanswered;
	char *last_answer;

	/* Only for vfio-user. */
	GQueue posted_writes;
	int vector_fds[CARD_VECTORS];
	uint32_t raised_vectors;
};

static bool is_up(const struct transport *transport)
{
	return !transport->closed && !transport->err;
}

static void give_up(struct transport *transport, const char *what)
{
	transport->err = fail(-EPROTO, "this QEMU cannot run the mlx5 model: it sent %s", what);
}

static void send_all(struct transport *transport, int fd, const void *data, size_t size)
{
	if (size && is_up(transport) &&
	    TEMP_FAILURE_RETRY(send(fd, data, size, MSG_NOSIGNAL)) != (ssize_t)size)
		transport->closed = true;
}

/* Returns the descriptor that came with the bytes, or -1. The kernel closes any further ones. */
static int receive(struct transport *transport, void *data, size_t size)
{
	union {
		struct cmsghdr header;
		char room[CMSG_SPACE(sizeof(int))];
	} control;
	struct iovec part = { data, size };
	struct msghdr message = { .msg_iov = &part,
				  .msg_iovlen = 1,
				  .msg_control = &control,
				  .msg_controllen = CMSG_LEN(sizeof(int)) };
	int fd = -1;

	if (!size || !is_up(transport))
		return -1;
	if (TEMP_FAILURE_RETRY(recvmsg(transport->device, &message, MSG_WAITALL)) != (ssize_t)size)
		transport->closed = true;
	else if (message.msg_controllen)
		memcpy(&fd, CMSG_DATA(&control.header), sizeof(fd));
	return fd;
}

static bool receive_proxy_message(struct transport *transport, struct proxy_message *message)
{
	memset(message, 0, sizeof(*message));
	close(receive(transport, message, offsetof(struct proxy_message, body)));
	if (message->size > sizeof(message->body))
		give_up(transport, "too long a message");
	receive(transport, &message->body, message->size);
	return is_up(transport);
}

static uint32_t access_region(struct transport *transport, struct vfio_message *message)
{
	struct region_access *access = &message->body.access;
	bool config = access->region == VFIO_PCI_CONFIG_REGION_INDEX;
	size_t header_size = offsetof(struct vfio_message, body.access.value);
	bool reads = message->command == USER_REGION_READ;

	/* QEMU reads all of configuration space at once. */
	if (access->size > (config && reads ? CARD_CONFIG_SIZE : sizeof(access->value)))
		return EINVAL;
	message->size = header_size + (reads ? access->size : 0);
	if (config && reads)
		for (uint32_t i = 0; i < access->size; i++)
			((uint8_t *)message)[header_size + i] =
				card__read_config(transport->card, access->offset + i, 1);
	else if (config)
		card__write_config(transport->card, access->offset, access->size, access->value);
	else if (reads)
		access->value = card__read_bar(transport->card, access->offset, access->size);
	else if (transport->posted_writes.length < MOST_POSTED_WRITES)
		g_queue_push_tail(&transport->posted_writes, g_memdup2(access, sizeof(*access)));
	return 0;
}

/* QEMU keeps the MSI-X table, and gives us an eventfd for each vector in use. */
static void set_vectors(struct transport *transport, const struct vfio_message *message, int *fd)
{
	if (message->body.irqs.index != VFIO_PCI_MSIX_IRQ_INDEX)
		return;
	for (uint32_t i = 0; i < CARD_VECTORS; i++) {
		/* A count of 0 turns all off. */
		if (!message->body.irqs.count || i == message->body.irqs.start) {
			close(transport->vector_fds[i]);
			transport->vector_fds[i] = *fd;
			*fd = -1;
		}
	}
}

/* Makes the message its own reply, and returns an errno. */
static uint32_t obey_vfio(struct transport *transport, struct vfio_message *message, int *fd)
{
	static const char capabilities[] = "{\"capabilities\":{\"max_msg_fds\":1}}";
	struct vfio_region_info *region = &message->body.region;
	struct vfio_irq_info *irq = &message->body.irq;

	switch (message->command) {
	case USER_VERSION:
		memcpy(message->body.version.capabilities, capabilities, sizeof(capabilities));
		message->size = offsetof(struct vfio_message, body.version.capabilities) +
				sizeof(capabilities);
		return 0;
	case USER_DEVICE_INFO:
		message->body.device.flags = VFIO_DEVICE_FLAGS_PCI;
		message->body.device.num_regions = VFIO_PCI_NUM_REGIONS;
		message->body.device.num_irqs = VFIO_PCI_NUM_IRQS;
		return 0;
	case USER_REGION_INFO:
		if (region->index == VFIO_PCI_BAR0_REGION_INDEX)
			region->size = CARD_BAR_SIZE;
		else if (region->index == VFIO_PCI_CONFIG_REGION_INDEX)
			region->size = CARD_CONFIG_SIZE;
		region->flags = VFIO_REGION_INFO_FLAG_READ | VFIO_REGION_INFO_FLAG_WRITE;
		return 0;
	case USER_IRQ_INFO:
		irq->flags = VFIO_IRQ_INFO_EVENTFD;
		irq->count = irq->index == VFIO_PCI_MSIX_IRQ_INDEX ? CARD_VECTORS : 0;
		return 0;
	case USER_SET_IRQS:
		set_vectors(transport, message, fd);
		G_GNUC_FALLTHROUGH;
	case USER_DMA_MAP:
		message->size = offsetof(struct vfio_message, body);
		return 0;
	case USER_DMA_UNMAP:
		return 0;
	case USER_REGION_READ:
	case USER_REGION_WRITE:
		return access_region(transport, message);
	default:
		return EOPNOTSUPP;
	}
}

/* QEMU serves no qtest while it waits for the reply, so writes to the BAR are left for later. */
static void serve_vfio_message(struct transport *transport)
{
	const size_t header_size = offsetof(struct vfio_message, body);
	struct vfio_message message = { .body.version = { 0 } };
	int fd = receive(transport, &message, header_size);

	if (is_up(transport) && (message.size < header_size || message.size > sizeof(message)))
		give_up(transport, "too long a message");
	receive(transport, &message.body, message.size - header_size);
	if (is_up(transport))
		message.error = obey_vfio(transport, &message, &fd);
	close(fd);
	if (message.flags & USER_WANTS_NO_REPLY)
		return;
	message.flags = USER_REPLY | (message.error ? USER_ERROR : 0);
	message.size = message.error ? header_size : message.size;
	send_all(transport, transport->device, &message, message.size);
}

static void receive_answers(struct transport *transport)
{
	struct pollfd fds[] = { { transport->qtest, POLLIN }, { transport->device, POLLIN } };
	char text[4096];
	ssize_t size;

	if (transport->protocol == MLX5_VFIO_USER) {
		if (poll(fds, G_N_ELEMENTS(fds), -1) > 0 && fds[1].revents)
			serve_vfio_message(transport);
		if (!fds[0].revents)
			return;
	}
	size = TEMP_FAILURE_RETRY(read(transport->qtest, text, sizeof(text)));
	if (size > 0)
		g_string_append_len(transport->answers, text, size);
	else
		transport->closed = true;
}

/* Sends the queued qtest requests and waits until all are done. */
static void settle(struct transport *transport)
{
	GString *answers = transport->answers;

	send_all(transport, transport->qtest, transport->requests->str, transport->requests->len);
	g_string_truncate(transport->requests, 0);
	while (transport->unanswered && is_up(transport)) {
		size_t length = strcspn(answers->str, "\n");

		if (length == answers->len) {
			receive_answers(transport);
			continue;
		}
		g_free(transport->last_answer);
		transport->last_answer = g_strndup(answers->str, length);
		g_string_erase(answers, 0, (gssize)length + 1);
		transport->unanswered--;
		if (!g_str_has_prefix(transport->last_answer, "OK"))
			give_up(transport, transport->last_answer);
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
		data = g_base64_decode(transport->last_answer + strlen("OK"), &got);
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

static void raise_vector(void *context, unsigned int vector)
{
	((struct transport *)context)->raised_vectors |= 1u << vector;
}

/* An interrupt must follow the writes that it announces. */
static void finish_work(struct transport *transport)
{
	settle(transport);
	for (unsigned int i = 0; i < CARD_VECTORS; i++)
		if (transport->raised_vectors >> i & 1 &&
		    !eventfd_write(transport->vector_fds[i], 1))
			transport->raised_vectors &= ~(1u << i);
}

static void power_on(struct transport *transport)
{
	const struct card_bus bus = { read_memory, write_memory,
				      transport->protocol == MLX5_VFIO_USER ? raise_vector : NULL,
				      transport };

	if (transport->card)
		card__free(transport->card);
	transport->card = card__new(transport->config, &bus);
}

/* QEMU serves qtest while the guest's CPU waits for the reply. */
static void serve_proxy_message(struct transport *transport)
{
	struct card *card = transport->card;
	struct proxy_message message;
	uint64_t reply = 0;
	uint32_t offset;

	if (!receive_proxy_message(transport, &message) || message.command == PROXY_MEMORY_MAP ||
	    message.command == PROXY_INTERRUPT_FDS)
		return;
	/* QEMU gives a bus address, and a BAR is aligned to its size. */
	offset = message.body.bar.address % CARD_BAR_SIZE;
	if (message.command == PROXY_CONFIG_READ)
		reply = card__read_config(card, message.body.config.offset,
					  message.body.config.size);
	else if (message.command == PROXY_CONFIG_WRITE)
		card__write_config(card, message.body.config.offset, message.body.config.size,
				   message.body.config.value);
	else if (message.command == PROXY_BAR_READ)
		reply = card__read_bar(card, offset, message.body.bar.size);
	else if (message.command == PROXY_BAR_WRITE)
		card__write_bar(card, offset, message.body.bar.size, message.body.bar.value);
	else if (message.command == PROXY_RESET)
		power_on(transport);
	else
		give_up(transport, "an unknown kind of message");
	settle(transport);
	message.command = PROXY_REPLY;
	message.size = sizeof(reply);
	message.body.reply = reply;
	send_all(transport, transport->device, &message,
		 offsetof(struct proxy_message, body) + sizeof(reply));
}

static void take_turn(struct transport *transport)
{
	g_autofree struct region_access *posted = g_queue_pop_head(&transport->posted_writes);
	struct pollfd device = { transport->device, POLLIN };
	int ready = posted ? 0 : poll(&device, 1, card__patience(transport->card));

	/* First, because waiting for qtest may take the message that was ready. */
	if (ready > 0 && transport->protocol == MLX5_VFIO_USER)
		serve_vfio_message(transport);
	card__advance(transport->card, g_get_monotonic_time());
	if (ready > 0 && transport->protocol == MLX5_PCI_PROXY)
		serve_proxy_message(transport);
	if (posted)
		card__write_bar(transport->card, posted->offset, posted->size, posted->value);
	finish_work(transport);
}

int mlx5__serve(const struct mlx5_config *config, enum mlx5_protocol protocol,
		const int ours[MLX5_FDS])
{
	struct transport transport = { config, protocol, .device = ours[MLX5_FD_DEVICE],
				       .qtest = ours[MLX5_FD_MEMORY] };

	if (protocol == MLX5_VFIO_USER)
		transport.device = TEMP_FAILURE_RETRY(accept(transport.device, NULL, NULL));
	if (transport.device < 0)
		return fail_errno(-errno, "the mlx5 model cannot take QEMU's connection");
	memset(transport.vector_fds, -1, sizeof(transport.vector_fds));
	transport.requests = g_string_new(NULL);
	transport.answers = g_string_new(NULL);
	power_on(&transport);
	while (is_up(&transport))
		take_turn(&transport);
	card__free(transport.card);
	g_queue_clear_full(&transport.posted_writes, g_free);
	g_string_free(transport.requests, TRUE);
	g_string_free(transport.answers, TRUE);
	g_free(transport.last_answer);
	return transport.err;
}

static bool pair(int *ours, int *theirs)
{
	int ends[2] = { -1, -1 };
	bool made = !socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends);

	*ours = ends[0];
	*theirs = ends[1];
	return made;
}

/* vfio-user-pci takes only a path, so QEMU's descriptor is that of the socket's directory. */
static bool listen_in(const char *directory, int *ours, int *theirs)
{
	struct sockaddr_un address = { AF_UNIX };

	*ours = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	*theirs = open(directory, O_PATH | O_CLOEXEC);
	g_snprintf(address.sun_path, sizeof(address.sun_path), SOCKET_PATH, *theirs);
	unlink(address.sun_path);
	return !bind(*ours, (struct sockaddr *)&address, sizeof(address)) && !listen(*ours, 1);
}

int mlx5__open_link(enum mlx5_protocol protocol, const char *directory, int ours[MLX5_FDS],
		    int theirs[MLX5_FDS])
{
	int *our = &ours[MLX5_FD_DEVICE], *their = &theirs[MLX5_FD_DEVICE];
	int err;

	if ((protocol == MLX5_VFIO_USER ? listen_in(directory, our, their) : pair(our, their)) &&
	    pair(&ours[MLX5_FD_MEMORY], &theirs[MLX5_FD_MEMORY]))
		return 0;
	err = fail_errno(-errno, "cannot make a socket for the mlx5 model");
	close(*our);
	close(*their);
	return err;
}

char **mlx5__qemu_arguments(enum mlx5_protocol protocol, int first_fd)
{
	g_autofree char *words = g_strdup_printf(
		protocol == MLX5_VFIO_USER ? "-device " VFIO_DEVICE : "-device " PROXY_DEVICE,
		first_fd + MLX5_FD_DEVICE);
	g_autofree char *all = g_strdup_printf(
		"%s -chardev socket,id=mlx5,fd=%d -object qtest,id=qtest,chardev=mlx5,log=none",
		words, first_fd + MLX5_FD_MEMORY);

	return g_strsplit(all, " ", 0);
}

static void prepare_for_crash(void *unused G_GNUC_UNUSED)
{
	setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 });
	prctl(PR_SET_PDEATHSIG, SIGKILL);
}

/* In later QEMUs the proxy calls into KVM even under emulation, and dies before its first read. */
static bool proxy_works(const char *qemu, const char *accelerator)
{
	const int target = STDERR_FILENO + 1;
	g_autofree char *device = g_strdup_printf(PROXY_DEVICE, target);
	const char *line[] = { qemu,	 "-nodefaults", "-no-user-config", "-display", "none", "-S",
			       "-accel", accelerator,	"-device",	   device,     NULL };
	struct proxy_message message = { 0 };
	struct transport transport = { 0 };
	int theirs;
	GPid pid = 0;

	if (!pair(&transport.device, &theirs))
		return false;
	g_spawn_async_with_pipes_and_fds(NULL, line, NULL,
					 G_SPAWN_SEARCH_PATH | G_SPAWN_DO_NOT_REAP_CHILD |
						 G_SPAWN_STDOUT_TO_DEV_NULL |
						 G_SPAWN_STDERR_TO_DEV_NULL,
					 prepare_for_crash, NULL, -1, -1, -1, &theirs, &target, 1,
					 &pid, NULL, NULL, NULL, NULL);
	close(theirs);
	while (message.command != PROXY_CONFIG_READ && is_up(&transport))
		receive_proxy_message(&transport, &message);
	if (pid) {
		kill(pid, SIGKILL);
		TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
	}
	close(transport.device);
	return is_up(&transport);
}

int mlx5__choose_protocol(const char *qemu, const char *accelerator, enum mlx5_protocol *protocol)
{
	const char *line[] = { qemu, "-device", "vfio-user-pci,help", NULL };
	g_autoptr(GError) error = NULL;
	g_autofree char *help = NULL;

	*protocol = MLX5_PCI_PROXY;
	if (proxy_works(qemu, accelerator))
		return 0;
	*protocol = MLX5_VFIO_USER;
	if (!g_spawn_sync(NULL, (char **)line, NULL,
			  G_SPAWN_SEARCH_PATH | G_SPAWN_STDERR_TO_DEV_NULL, NULL, NULL, &help, NULL,
			  NULL, &error))
		return fail(-ENOEXEC, "cannot start QEMU: %s", error->message);
	if (strstr(help, "x-msg-timeout"))
		return 0;
	return fail(
		-EOPNOTSUPP,
		"this QEMU cannot run the mlx5 model: its x-pci-proxy-dev does not start and it has no vfio-user-pci (QEMU 7.2 and 11.1 work, 10.0 does not)");
}
