/* Posts and polls, with the accounts that hardware keeps of its queues. */
#include <string.h>

#include "shim.h"

static bool is_atomic(const struct ibv_send_wr *request)
{
	return request->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD || request->opcode == IBV_WR_ATOMIC_CMP_AND_SWP;
}

static bool fetches(const struct ibv_send_wr *request)
{
	return is_atomic(request) || request->opcode == IBV_WR_RDMA_READ;
}

static uint32_t length_of(const struct ibv_send_wr *request)
{
	uint32_t length = 0;

	for (int i = 0; i < request->num_sge; i++)
		length += request->sg_list[i].length;
	return length;
}

/* Overwrites, because a second flip of the same bits would mend them. */
static void corrupt(const struct ibv_sge *buffer)
{
	const uint32_t spoiled = 8;

	if (nic.corrupts && buffer->length >= spoiled)
		memset((char *)(uintptr_t)buffer->addr + buffer->length - spoiled, 0xa5, spoiled);
}

/* Any request may be flushed, signalled or not, so each needs room for a completion. */
static void owe_completion(struct completion_queue *queue)
{
	if (++queue->owed > queue->cq->cqe && !queue->dead) {
		queue->dead = true;
		violation(EIO, "cq_overrun", "%d requests are outstanding on a queue of %d entries",
				queue->owed, queue->cq->cqe);
	}
}

static int check_send(const struct queue_pair *pair, const struct ibv_send_wr *request)
{
	uint32_t length = length_of(request);

	if (pair->sends == pair->cap.max_send_wr)
		return violation(ENOMEM, "send_slots", "all %u slots await the poll of a signalled completion", pair->sends);
	if (is_atomic(request) && !nic.atomics)
		return violation(EINVAL, "atomics", "the device has none");
	if (is_atomic(request) && (length != 8 || request->wr.atomic.remote_addr % 8))
		return violation(EINVAL, "atomics", "the operand must be eight bytes, eight-aligned");
	if (fetches(request) && !pair->reads_out)
		return violation(EINVAL, "read_depth", "max_rd_atomic is 0");
	if (!(request->send_flags & IBV_SEND_INLINE))
		check_buffers(pair->qp->pd, request->sg_list, request->num_sge, fetches(request) ? IBV_ACCESS_LOCAL_WRITE : 0);
	else if (fetches(request))
		return violation(EINVAL, "inline", "only sends and writes can be inline");
	else if (length > pair->cap.max_inline_data)
		return violation(ENOMEM, "inline", "%u bytes exceed the queue pair's %u", length, pair->cap.max_inline_data);
	return 0;
}

static void take_slot(struct queue_pair *pair, const struct ibv_send_wr *request)
{
	struct slot *slot = &pair->slots[(pair->oldest + pair->sends++) % pair->cap.max_send_wr];

	*slot = (struct slot){.signalled = pair->signals_all || request->send_flags & IBV_SEND_SIGNALED,
				.fetches = fetches(request)};
	if (request->num_sge)
		slot->buffer = request->sg_list[0];
	owe_completion(pair->send_cq);
	/* A NIC holds back what exceeds its own max_rd_atomic, and the peer refuses what exceeds its depth. */
	if (slot->fetches && least(++pair->fetches, pair->reads_out) > nic.peer_reads) {
		slot->refused = true;
		violation(EIO, "read_depth", "more reads are in flight than the %d that the peer serves", nic.peer_reads);
	}
}

/* The chain goes down a request at a time, so that it stops where a NIC would stop it. */
int strict_post_send(struct ibv_qp *qp, struct ibv_send_wr *first, struct ibv_send_wr **bad)
{
	LOCKED;
	struct queue_pair *pair = find_qp(qp->context, qp->qp_num);

	for (struct ibv_send_wr *request = first; request; request = request->next) {
		struct ibv_send_wr alone = *request;
		int result = check_send(pair, request);

		alone.next = NULL;
		if (!result && !fetches(request) && request->num_sge)
			corrupt(request->sg_list);
		if (result || (result = provider.post_send(qp, &alone, bad))) {
			*bad = request;
			return result;
		}
		take_slot(pair, request);
	}
	return 0;
}

int strict_post_recv(struct ibv_qp *qp, struct ibv_recv_wr *first, struct ibv_recv_wr **bad)
{
	LOCKED;
	struct queue_pair *pair = find_qp(qp->context, qp->qp_num);

	for (struct ibv_recv_wr *request = first; request; request = request->next) {
		struct ibv_recv_wr alone = *request;
		int result;

		alone.next = NULL;
		check_buffers(qp->pd, request->sg_list, request->num_sge, IBV_ACCESS_LOCAL_WRITE);
		if (pair->receives == pair->cap.max_recv_wr)
			result = violation(ENOMEM, "receive_slots", "all %u slots are taken", pair->receives);
		else
			result = provider.post_recv(qp, &alone, bad);
		if (result) {
			*bad = request;
			return result;
		}
		pair->receives++;
		owe_completion(pair->recv_cq);
	}
	return 0;
}

static struct slot free_slot(struct queue_pair *pair)
{
	struct slot slot = pair->slots[pair->oldest];

	pair->oldest = (pair->oldest + 1) % pair->cap.max_send_wr;
	pair->sends--;
	pair->fetches -= slot.fetches;
	pair->send_cq->owed--;
	return slot;
}

static void free_receive(struct queue_pair *pair)
{
	pair->receives--;
	pair->recv_cq->owed--;
}

/* A signalled completion frees its own slot and those before it. */
static void complete_sends(struct queue_pair *pair, struct ibv_wc *entry)
{
	while (pair->sends) {
		struct slot slot = free_slot(pair);

		if (slot.fetches)
			corrupt(&slot.buffer);
		if (slot.refused)
			entry->status = IBV_WC_REM_INV_REQ_ERR;
		if (slot.signalled)
			break;
	}
	if (entry->status != IBV_WC_SUCCESS)
		VERBS(ibv_modify_qp)(pair->qp, &(struct ibv_qp_attr){.qp_state = IBV_QPS_ERR}, IBV_QP_STATE);
}

/* A failed entry does not say which queue it is from. Both are being flushed, so either will do. */
static void complete_failed(struct queue_pair *pair, const struct ibv_wc *entry)
{
	if (entry->status == IBV_WC_REM_ACCESS_ERR)
		violation(EACCES, "access", "the peer's key does not allow the request");
	if (pair->sends)
		free_slot(pair);
	else if (pair->receives)
		free_receive(pair);
}

int strict_poll_cq(struct ibv_cq *cq, int room, struct ibv_wc *entries)
{
	LOCKED;
	int count = find_cq(cq)->dead ? -EIO : provider.poll_cq(cq, room, entries);

	for (int i = 0; i < count; i++) {
		struct ibv_wc *entry = &entries[i];
		struct queue_pair *pair = find_qp(cq->context, entry->qp_num);

		if (!pair) /* destroyed since */
			continue;
		if (entry->status != IBV_WC_SUCCESS)
			complete_failed(pair, entry);
		else if (entry->opcode & IBV_WC_RECV)
			free_receive(pair);
		else
			complete_sends(pair, entry);
	}
	return count;
}
