/* The data path on reliable-connected queue pairs. */
#include "datapath.h"

#include <endian.h>

#include "verbs_status.h"

static const enum ibv_wr_opcode opcodes[] = {
	[RP_WRITE] = IBV_WR_RDMA_WRITE,
	[RP_READ] = IBV_WR_RDMA_READ,
	[RP_SEND] = IBV_WR_SEND,
	[RP_SEND_IMM] = IBV_WR_SEND_WITH_IMM,
	[RP_WRITE_IMM] = IBV_WR_RDMA_WRITE_WITH_IMM,
	[RP_FETCH_ADD] = IBV_WR_ATOMIC_FETCH_AND_ADD,
	[RP_CMP_SWAP] = IBV_WR_ATOMIC_CMP_AND_SWP,
};

/* Providers disagree on the sign of an errno that they return. */
static int negated(int result)
{
	return -abs(result);
}

/*
 * On iWARP a write or send may complete as soon as the local TCP has its bytes.
 * The peer answers a read only after it has placed all that came before, so a
 * small read ends the chain.
 *
 * Even an empty read has a buffer, since siw would use a stale one otherwise. Its
 * key is never checked, but some devices treat 0 specially.
 */
static struct ibv_send_wr *append_read(const struct rc_conn *conn, struct ibv_send_wr *last, struct ibv_sge *buffer)
{
	*buffer = (struct ibv_sge){(uintptr_t)conn->base.sink, conn->confirm_size, conn->local_key};
	last[1] = (struct ibv_send_wr){
		.wr_id = last->wr_id,
		.opcode = IBV_WR_RDMA_READ,
		.sg_list = buffer,
		.num_sge = 1,
		.wr.rdma = {.remote_addr = conn->remote_source, .rkey = conn->confirm_size ? conn->remote_key : 1},
	};
	last->next = last + 1;
	return last->next;
}

/* Only the last of a chain is signalled; polling it frees the slots of all. */
static int post(struct rp_conn *base, const struct rp_work *work)
{
	struct rc_conn *conn = (struct rc_conn *)base;
	bool atomic = work->op == RP_FETCH_ADD || work->op == RP_CMP_SWAP;
	bool fetches = atomic || work->op == RP_READ;
	struct ibv_sge buffer = {
		.addr = (uintptr_t)(fetches ? base->sink : base->source),
		.length = work->size,
		.lkey = conn->local_key,
	};
	struct ibv_sge read_buffer;
	struct ibv_send_wr *first = conn->chain;
	struct ibv_send_wr *last = first + work->count - 1;
	struct ibv_send_wr *rejected;

	first->wr_id = work->id;
	first->sg_list = &buffer;
	first->num_sge = work->size ? 1 : 0; /* some devices read a length of 0 as 2 GiB */
	first->opcode = opcodes[work->op];
	first->send_flags = !fetches && work->size && work->size <= conn->inline_limit ? IBV_SEND_INLINE : 0;
	first->imm_data = htobe32((uint32_t)work->operand);
	if (atomic) {
		first->wr.atomic.remote_addr = conn->remote_sink;
		first->wr.atomic.rkey = conn->remote_key;
		first->wr.atomic.compare_add = work->operand;
		first->wr.atomic.swap = work->swap;
	} else {
		first->wr.rdma.remote_addr = fetches ? conn->remote_source : conn->remote_sink;
		first->wr.rdma.rkey = conn->remote_key;
	}
	for (struct ibv_send_wr *request = first; request < last; request++) {
		request[1] = *request;
		request->next = request + 1;
	}
	if (conn->confirms && !fetches && (work->op == RP_WRITE || work->until_delivered))
		last = append_read(conn, last, &read_buffer);
	last->next = NULL;
	last->send_flags |= IBV_SEND_SIGNALED;
	return negated(ibv_post_send(conn->qps[work->lane], first, &rejected));
}

static int post_receives(struct rp_conn *base, uint32_t lane, uint32_t count, uint64_t id)
{
	struct rc_conn *conn = (struct rc_conn *)base;
	struct ibv_sge buffer = {.addr = (uintptr_t)base->sink, .length = conn->size, .lkey = conn->local_key};
	struct ibv_recv_wr request = {.wr_id = id, .sg_list = &buffer, .num_sge = 1};
	struct ibv_recv_wr *rejected;
	int result = 0;

	while (count-- && !result)
		result = ibv_post_recv(conn->qps[lane], &request, &rejected);
	return negated(result);
}

static int poll_completions(struct rp_endpoint *base, struct rp_completion *out, int room)
{
	struct ibv_wc entries[RP_POLL_BATCH];
	int count = ibv_poll_cq(((struct rc_endpoint *)base)->cq, room, entries);

	for (int i = 0; i < count; i++) {
		out[i] = (struct rp_completion){.id = entries[i].wr_id};
		if (entries[i].status != IBV_WC_SUCCESS) {
			out[i].status = rp_status_of(entries[i].status);
			out[i].detail = ibv_wc_status_str(entries[i].status);
		}
	}
	return count < 0 ? -EIO : count;
}

static int arm(struct rp_endpoint *base)
{
	return negated(ibv_req_notify_cq(((struct rc_endpoint *)base)->cq, 0));
}

static const struct rp_ops ops = {post, post_receives, poll_completions, arm, NULL};

struct rc_endpoint *rc_endpoint_new(struct ibv_cq *cq, bool iwarp)
{
	struct rc_endpoint *endpoint = malloc(sizeof(*endpoint));

	if (endpoint)
		*endpoint = (struct rc_endpoint){.base = {.ops = &ops, .always_until_delivered = !iwarp}, .cq = cq};
	return endpoint;
}

struct rc_conn *rc_conn_new(uint32_t lanes, uint32_t longest_chain)
{
	size_t requests = (size_t)longest_chain + 1; /* a read may follow */
	struct rc_conn *conn = calloc(1, sizeof(*conn) + requests * sizeof(*conn->chain) + lanes * sizeof(*conn->qps));

	if (!conn)
		return NULL;
	conn->base.ops = &ops;
	conn->chain = (struct ibv_send_wr *)(conn + 1);
	conn->qps = (struct ibv_qp **)(conn->chain + requests);
	return conn;
}
