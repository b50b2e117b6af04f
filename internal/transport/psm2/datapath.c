//go:build psm2

/* A messaging library's operations, on a PSM2 matched queue. */
#include "datapath.h"

#include <errno.h>

static psm2_mq_req_t *handle_of(struct ms_request *request)
{
	return (psm2_mq_req_t *)&request->scratch[0];
}

/* Even a small message is not sent by the blocking call, which may wait for a peer that is gone. */
static int send_message(struct ms_library *base, void *queue, const struct ms_route *route,
			const struct ms_message *message, struct ms_request *request)
{
	uint32_t flags = message->until_delivered ? PSM2_MQ_FLAG_SENDSYNC : 0;
	psm2_error_t error = psm.mq_isend(queue, (psm2_epaddr_t)(uintptr_t)route->peer, flags, message->tag,
					  route->base.source, message->size, request, handle_of(request));

	(void)base;
	return error ? -EIO : 0;
}

static int receive(struct ms_library *base, void *queue, const struct ms_route *route, struct ms_request *request)
{
	psm2_error_t error = psm.mq_irecv(queue, route->own_tag, ~route->ignored, 0, route->base.sink, route->size,
					  request, handle_of(request));

	(void)base;
	return error ? -EIO : 0;
}

static void cancel(struct ms_library *base, void *queue, struct ms_request *request)
{
	psm2_mq_req_t handle = *handle_of(request);

	(void)base, (void)queue;
	psm.mq_cancel(&handle);
}

/* It takes one report at a time: looking for a second would delay our reply to the first. */
static int reap(struct ms_library *base, struct ms_report *out, int room)
{
	psm2_mq_status_t status;
	psm2_mq_req_t handle;

	(void)room;
	if (psm.mq_ipeek(((struct psm_rail *)base)->mq, &handle, NULL) != PSM2_OK ||
	    psm.mq_test(&handle, &status) != PSM2_OK)
		return 0;
	*out = (struct ms_report){.request = status.context, .tag = status.msg_tag};
	if (status.error_code) {
		out->status = status.error_code == PSM2_MQ_TRUNCATION ? RP_REMOTE_ERROR : RP_LOCAL_ERROR;
		out->detail = psm_describe(status.error_code);
	}
	return 1;
}

const struct ms_library psm_library = {send_message, receive, cancel, reap, NULL};
