//go:build fabric

/* A messaging library's operations, on libfabric endpoints that share one completion queue. */
#include <errno.h>

#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>

#include "ofi.h"
#include "verbs_status.h"

_Static_assert(sizeof(((struct ms_request *)0)->scratch) >= sizeof(struct fi_context2),
	       "a request is its operation's context");

struct ofi_exports ofi;

static bool is_disconnection(int error)
{
	return error == FI_ECANCELED || error == FI_ENOTCONN || error == FI_ECONNRESET || error == FI_ECONNABORTED ||
	       error == FI_ESHUTDOWN || error == EPIPE;
}

static int outcome(ssize_t result)
{
	return result && is_disconnection((int)-result) ? -EPIPE : (int)result;
}

static ssize_t send_reported(bool tagged, struct fid_ep *ep, const struct ms_route *route,
			     const struct ms_message *message, void *context)
{
	bool reads = message->op == RP_READ;
	struct iovec local = {reads ? route->base.sink : route->base.source, message->size};
	struct fi_rma_iov remote = {reads ? route->remote_source : route->remote_sink, message->size, route->remote_key};
	void *descriptor = route->descriptor;
	fi_addr_t peer = route->peer;
	uint64_t flags = FI_COMPLETION | (message->until_delivered ? FI_DELIVERY_COMPLETE : 0);

	if (message->op == RP_SEND && tagged)
		return fi_tsendmsg(ep, &(struct fi_msg_tagged){&local, &descriptor, 1, peer, message->tag, 0, context, 0},
				   flags);
	if (message->op == RP_SEND)
		return fi_sendmsg(ep, &(struct fi_msg){&local, &descriptor, 1, peer, context, 0}, flags);
	if (message->op == RP_WRITE)
		return fi_writemsg(ep, &(struct fi_msg_rma){&local, &descriptor, 1, peer, &remote, 1, context, 0}, flags);
	return fi_readmsg(ep, &(struct fi_msg_rma){&local, &descriptor, 1, peer, &remote, 1, context, 0}, FI_COMPLETION);
}

static int send_message(struct ms_library *base, void *queue, const struct ms_route *route,
			const struct ms_message *message, struct ms_request *request)
{
	bool tagged = ((struct ofi_rail *)base)->tagged;
	ssize_t result;

	if (!message->may_copy)
		return outcome(send_reported(tagged, queue, route, message, request));
	if (tagged)
		result = fi_tinject(queue, route->base.source, message->size, route->peer, message->tag);
	else
		result = fi_inject(queue, route->base.source, message->size, route->peer);
	return result ? outcome(result) : MS_COPIED;
}

static int receive(struct ms_library *base, void *queue, const struct ms_route *route, struct ms_request *request)
{
	if (((struct ofi_rail *)base)->tagged)
		return outcome(fi_trecv(queue, route->base.sink, route->size, route->descriptor, FI_ADDR_UNSPEC,
					route->own_tag, route->ignored, request));
	return outcome(fi_recv(queue, route->base.sink, route->size, route->descriptor, FI_ADDR_UNSPEC, request));
}

static void cancel(struct ms_library *base, void *queue, struct ms_request *request)
{
	(void)base;
	fi_cancel(&((struct fid_ep *)queue)->fid, request);
}

static enum rp_status status_of(int error)
{
	switch (error) {
	case FI_ETIMEDOUT:
	case FI_EHOSTUNREACH:
	case FI_ENETUNREACH:
		return RP_RETRY_EXCEEDED;
	case FI_ENORX:
		return RP_RNR_RETRY_EXCEEDED;
	case FI_EACCES:
	case FI_ENOKEY:
	case FI_EKEYREJECTED:
		return RP_REMOTE_ACCESS;
	case FI_ETRUNC:
	case FI_EREMOTEIO:
		return RP_REMOTE_ERROR;
	default:
		return is_disconnection(error) ? RP_DISCONNECTED : RP_LOCAL_ERROR;
	}
}

/*
 * EFA gives up on a silent peer as on an aborted connection. libfabric 1.17 calls
 * every failure FI_EIO, and only passes on the device's status.
 */
static bool efa_got_no_answer(const struct fi_cq_err_entry *failure)
{
	enum { UNRESPONSIVE_REMOTE = 13, UNREACHABLE_REMOTE = 15 };

	return abs(failure->err) == FI_ECONNABORTED || failure->prov_errno == UNRESPONSIVE_REMOTE ||
	       failure->prov_errno == UNREACHABLE_REMOTE;
}

static int reap_failure(struct ofi_rail *rail, struct ms_report *out)
{
	struct fi_cq_err_entry failure = {0};
	ssize_t result = fi_cq_readerr(rail->cq, &failure, 0);

	if (result <= 0)
		return result == -FI_EAGAIN ? 0 : (int)result;
	*out = (struct ms_report){failure.op_context, 0, status_of(abs(failure.err)), ofi_strerror(abs(failure.err))};
	if (rail->on_verbs && failure.prov_errno > 0) {
		out->status = rp_status_of((enum ibv_wc_status)failure.prov_errno);
		out->detail = ibv_wc_status_str((enum ibv_wc_status)failure.prov_errno);
	}
	if (rail->on_efa && efa_got_no_answer(&failure)) {
		out->status = RP_RETRY_EXCEEDED;
		out->detail = "the peer's device does not answer";
	}
	/* A cancelled receive loses nothing, and nor does a message to an endpoint that has closed. */
	if (rail->on_efa && out->status != RP_DISCONNECTED)
		__atomic_store_n(&rail->efa_failures, rail->efa_failures + 1, __ATOMIC_RELAXED);
	return failure.op_context != NULL; /* a failure without a context belongs to no request */
}

static int reap(struct ms_library *base, struct ms_report *out, int room)
{
	struct ofi_rail *rail = (struct ofi_rail *)base;
	union {
		struct fi_cq_entry plain[RP_POLL_BATCH];
		struct fi_cq_tagged_entry tagged[RP_POLL_BATCH];
	} entries;
	ssize_t read = fi_cq_read(rail->cq, &entries, (size_t)room);
	int count = 0;

	if (read == -FI_EAGAIN)
		return 0;
	if (read < 0)
		return read == -FI_EAVAIL ? reap_failure(rail, out) : (int)read;
	for (ssize_t i = 0; i < read; i++) {
		if (rail->tagged)
			out[count] = (struct ms_report){.request = entries.tagged[i].op_context, .tag = entries.tagged[i].tag};
		else
			out[count] = (struct ms_report){.request = entries.plain[i].op_context};
		count += out[count].request != NULL;
	}
	return count;
}

static int arm(struct ms_library *base)
{
	struct ofi_rail *rail = (struct ofi_rail *)base;
	struct fid *queue = &rail->cq->fid;

	return fi_trywait(rail->fabric, &queue, 1);
}

struct ofi_rail *ofi_rail_new(bool tagged, bool on_verbs, bool waitable)
{
	struct ofi_rail *rail = malloc(sizeof(*rail));

	if (rail)
		*rail = (struct ofi_rail){
			.base = {send_message, receive, cancel, reap, waitable ? arm : NULL},
			.tagged = tagged,
			.on_verbs = on_verbs,
		};
	return rail;
}
