/* Reads from a recording which device to model, and which of its firmware's answers to repeat. */
#include "vm/like.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "drivers/driver.h"
#include "drivers/mlx5_interface.h"
#include "recording/decode/decoder.h"
#include "recording/decode/remarks.h"
#include "util/error.h"
#include "util/text.h"
#include "vm/mlx5/model.h"

#define MOST_REFUSALS 64
/* RoCE's headers take less than this of a frame. */
#define ROCE_HEADERS 104

#define QP_FIELD(field) ((field) + BYTES(REQUEST_QP_CONTEXT, 0))
#define CQ_LOG_SIZE BITS(0xe3, 5)
#define RMP_LOG_SIZE BITS(0x39b, 5)

enum coding {
	AS_IS,
	AS_SERVICE,
	AS_REMOTE_WRITE,
	AS_LOG, /* kernels differ in the way they round */
	AS_LOG_WITH_SPARE, /* the queue has one more entry */
	AS_SENDS,
	AS_RECEIVES,
};

/*
 * What makes a request the same one: the arguments that reach the firmware, and do not depend on
 * the host or the run as addresses, PSNs and the numbers of objects do.
 */
static const struct trait {
	enum mlx5_opcode opcode;
	const char *argument;
	unsigned int field;
	enum coding coding;
} traits[] = {
	{ MLX5_CREATE_CQ, "cqe", CQ_LOG_SIZE, AS_LOG_WITH_SPARE },
	{ MLX5_CREATE_RMP, "attr.max_wr", RMP_LOG_SIZE, AS_LOG_WITH_SPARE },
	{ MLX5_CREATE_QP, "qp_type", QP_FIELD(QP_SERVICE), AS_SERVICE },
	{ MLX5_CREATE_QP, "cap.max_send_wr", QP_FIELD(QP_LOG_SENDS), AS_SENDS },
	{ MLX5_CREATE_QP, "cap.max_recv_wr", QP_FIELD(QP_LOG_RECEIVES), AS_RECEIVES },
	{ MLX5_CREATE_QP, "cap.max_recv_sge", QP_FIELD(QP_LOG_RECEIVE_STRIDE), AS_RECEIVES },
	{ MLX5_RST2INIT_QP, "qp_access_flags", QP_FIELD(QP_ALLOWS_WRITES), AS_REMOTE_WRITE },
	{ MLX5_RST2INIT_QP, "pkey_index", QP_FIELD(PATH_PKEY_INDEX) },
	{ MLX5_INIT2RTR_QP, "path_mtu", QP_FIELD(QP_MTU) },
	{ MLX5_INIT2RTR_QP, "max_dest_rd_atomic", QP_FIELD(QP_LOG_READS_SERVED), AS_LOG },
	{ MLX5_INIT2RTR_QP, "min_rnr_timer", QP_FIELD(QP_RNR_TIMER) },
	{ MLX5_RTR2RTS_QP, "max_rd_atomic", QP_FIELD(QP_LOG_READS_SENT), AS_LOG },
	{ MLX5_RTR2RTS_QP, "timeout", QP_FIELD(PATH_ACK_TIMEOUT) },
	{ MLX5_RTR2RTS_QP, "retry_cnt", QP_FIELD(QP_RETRIES) },
	{ MLX5_RTR2RTS_QP, "rnr_retry", QP_FIELD(QP_RNR_RETRIES) },
	{ MLX5_RTS2RTS_QP, "min_rnr_timer", QP_FIELD(QP_RNR_TIMER) },
	{ 0, "op_mod", REQUEST_MODIFIER },
};

struct reading {
	struct event *first; /* the first failure that has a device, or else the first call */
	GArray *refusals; /* struct mlx5_refusal, of all devices */
	GPtrArray *refused; /* the call of each */
	uint64_t left_out;
};

static unsigned int log_above(uint64_t value)
{
	return value > 1 ? g_bit_storage(value - 1) : 0;
}

static uint64_t sent(const struct event *call, const char *name)
{
	return event__sent(call, fields__named(call->verb->args, name));
}

/* The queue is counted in blocks of 64 bytes, and libmlx5 gives a send from 16 to 192 of headers.
 */
static unsigned int log_of_sends(const struct event *call, uint64_t count, unsigned int headers)
{
	uint64_t size =
		MAX(sent(call, "cap.max_inline_data") + 4, sent(call, "cap.max_send_sge") * 16);

	return log_above(count * ((size + headers + 63) / 64));
}

/* Gives the values that the driver may have made of the argument. False if that is not known. */
static bool encode(const struct trait *trait, const struct event *call, uint32_t value,
		   struct mlx5_condition *condition)
{
	uint64_t type = event__arg_number(call, "qp_type", 0);
	bool is_plain = type >= IBV_QPT_RC && type <= IBV_QPT_UD;
	uint32_t low = value, high = value;
	bool known = true;

	switch (trait->coding) {
	case AS_IS:
		break;
	case AS_SERVICE:
		low = high = value - IBV_QPT_RC + SERVICE_RC;
		known = is_plain;
		break;
	case AS_REMOTE_WRITE:
		low = high = !!(value & IBV_ACCESS_REMOTE_WRITE);
		break;
	case AS_LOG:
		low = g_bit_storage(value) - 1;
		high = log_above(value);
		break;
	case AS_LOG_WITH_SPARE:
		low = high = log_above(value + UINT64_C(1));
		break;
	case AS_SENDS:
		low = log_of_sends(call, value, 16);
		high = log_of_sends(call, value, 192);
		known = is_plain;
		break;
	case AS_RECEIVES:
		low = high = log_above(value);
		/* libmlx5 enlarges a queue of less than 64 bytes. */
		known = is_plain && !event__arg_object(call, "srq") &&
			sent(call, "cap.max_recv_wr") >= 4;
		break;
	}
	*condition = (struct mlx5_condition){ trait->field, low, high };
	return known;
}

static void describe(struct mlx5_refusal *refusal, const struct event *call,
		     const struct firmware_answer *answer)
{
	const struct event *creation = event__is(call, "modify_qp") ? call__creation(call) : NULL;
	g_autofree char *text = firmware_answer__text(answer);
	g_autoptr(GString) request = g_string_new(NULL);
	size_t count = 0;

	*refusal = (struct mlx5_refusal){ answer->refusal.opcode, answer->refusal.status,
					  answer->refusal.syndrome };
	for (const struct trait *trait = traits; trait < traits + G_N_ELEMENTS(traits); trait++) {
		/* The driver repeats a QP's type in each command that moves it towards RTS. */
		bool recalled = creation && trait->coding == AS_SERVICE &&
				refusal->opcode >= MLX5_RST2INIT_QP &&
				refusal->opcode <= MLX5_RTS2RTS_QP;
		const struct event *source = recalled ? creation : call;
		const struct field *field = fields__named(source->verb->args, trait->argument);
		struct mlx5_condition condition;
		struct value value;

		if ((trait->opcode && trait->opcode != refusal->opcode && !recalled) ||
		    !event__arg(source, field, &value) ||
		    !encode(trait, source, event__sent(source, field), &condition))
			continue;
		refusal->conditions[count++] = condition;
		g_string_append_printf(request, " %s=", field->name);
		value__format(request, field, &value);
	}
	g_snprintf(refusal->recorded, sizeof(refusal->recorded), "%s, for %s%s", text,
		   count ? "a request with" : "every such command", request->str);
}

static void take_refusal(struct reading *reading, struct event *call)
{
	struct firmware_answer answer;
	struct mlx5_refusal refusal;

	if (!call->verb || !event__firmware(call, &answer))
		return;
	describe(&refusal, call, &answer);
	for (guint i = 0; i < reading->refusals->len; i++)
		if (((struct event *)reading->refused->pdata[i])->device == call->device &&
		    !strcmp(g_array_index(reading->refusals, struct mlx5_refusal, i).recorded,
			    refusal.recorded))
			return;
	if (reading->refusals->len == MOST_REFUSALS) {
		reading->left_out++;
		return;
	}
	g_array_append_val(reading->refusals, refusal);
	g_ptr_array_add(reading->refused, event__ref(call));
}

static int read_events(struct reading *reading, struct decoder *decoder)
{
	struct event *event;
	int status;

	while ((status = decoder__next(decoder, &event)) > 0) {
		if (event->device && (!reading->first || (event__is_failure(event) &&
							  !event__is_failure(reading->first)))) {
			event__unref(reading->first);
			reading->first = event__ref(event);
		}
		take_refusal(reading, event);
		event__unref(event);
	}
	return status;
}

/* The port that the failure names, or the first. */
static const struct port *port_of(const struct device *device, const struct event *event)
{
	uint64_t number = event__arg_number(event, "port_num", event__recall(event, "port_num", 1));

	return device__port(device, (int64_t)number) ?: device__port(device, 1);
}

static const char *kind_of(const struct device *device, const struct port *port)
{
	bool ethernet = port && !strcmp(port->link_layer, "Ethernet");

	switch (device->driver_id) {
	case RDMA_DRIVER_RXE:
	case RDMA_DRIVER_SIW:
		return "rxe";
	case RDMA_DRIVER_MLX5:
		return ethernet ? "mlx5" : "mlx5-ib";
	case RDMA_DRIVER_MLX4:
		if (ethernet)
			notice("--like: the mlx4 model has no Ethernet port, so its port is InfiniBand");
		return g_ascii_strtoull(device->sriov_vfs ?: "", NULL, 10) ? "mlx4-sriov" : "mlx4";
	case RDMA_DRIVER_QEDR:
		return device->transport == TRANSPORT_IWARP ? "qedr-iwarp" : "qedr";
	case RDMA_DRIVER_HFI1:
		return "hfi1";
	default:
		return NULL;
	}
}

static void take_firmware(struct vm_options *options, const struct reading *reading)
{
	bool playable = options->device->backing == DEVICE_MLX5_MODEL;

	/* Those of --firmware-error come later, and so prevail. */
	for (guint i = 0; i < reading->refusals->len; i++) {
		const struct event *call = reading->refused->pdata[i];
		const struct mlx5_refusal *refusal =
			&g_array_index(reading->refusals, struct mlx5_refusal, i);

		if (call->device != reading->first->device)
			continue;
		notice("--like: %s play back the firmware's answer to call %" PRIu64 ", %s",
		       playable ? "will" : "this model cannot", call->seq, refusal->recorded);
		if (playable)
			g_array_prepend_vals(options->firmware_errors, refusal, 1);
	}
	if (reading->left_out)
		notice("--like: %" PRIu64 " refusals after the first %d kinds are left out",
		       reading->left_out, MOST_REFUSALS);
}

static int take_device(struct vm_options *options, const struct reading *reading)
{
	const struct event *first = reading->first;
	const struct device *device = first ? host__device(first->host, first->device) : NULL;
	const struct port *port = device ? port_of(device, first) : NULL;
	const char *kind = device ? kind_of(device, port) : NULL;
	g_autofree char *name = device ? text__printable(device->name) : NULL;
	unsigned int mtu = port ? port->active_mtu : 0;

	if (!device)
		return fail(-ENODEV, "the recording has no call on a known device");
	if (!kind)
		return fail(-ENODEV, "there is no model for %s, a device of %s", name,
			    driver_id__module(device->driver_id) ?: "an unknown driver");
	vm_device__find(kind, &options->device);
	options->siw |= device->driver_id == RDMA_DRIVER_SIW;
	/* Ethernet's usual frame gives 1024, and IPv6 needs one that does. */
	if (options->device->ethernet && (mtu == 2048 || mtu == 4096))
		options->netdev_mtu = mtu + ROCE_HEADERS;
	else if (!options->device->ethernet && mtu >= 256 && mtu <= 4096 && !(mtu & (mtu - 1)))
		options->ib_mtu = mtu;
	if (device->limits && options->device->backing != DEVICE_SOFTWARE)
		options->limits = *device->limits;
	notice("--like: %s becomes --device %s%s, with %s limits", name, kind,
	       device->driver_id == RDMA_DRIVER_SIW ? " --siw" : "",
	       options->limits.phys_port_cnt ? "the recorded" : "the guest's own");
	take_firmware(options, reading);
	return 0;
}

int like__read(struct vm_options *options, const char *path)
{
	g_autoptr(GArray) refusals = g_array_new(FALSE, FALSE, sizeof(struct mlx5_refusal));
	g_autoptr(GPtrArray) refused = events__new();
	struct reading reading = { NULL, refusals, refused };
	decoder_autoptr *decoder = NULL;
	int err = decoder__open(&decoder, path);

	err = err ?: read_events(&reading, decoder);
	err = err ?: take_device(options, &reading);
	event__unref(reading.first);
	return err ? fail_context(err, "--like") : 0;
}
