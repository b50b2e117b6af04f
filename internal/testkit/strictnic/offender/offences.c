/*
 * offender OFFENCE 0|1 goes up to the edge of one rule of the strict NIC, and
 * with 1 a step beyond it. It prints "ok", or the first failure.
 */
#include <errno.h>
#include <netinet/in.h>
#include <rdma/rdma_cma.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "loop.h"

static struct loop loop;
static int beyond; /* 0 or 1 */

static int limit(const char *variable)
{
	const char *text = getenv(variable);

	check(variable, text ? 0 : ENOENT);
	return atoi(text);
}

static void complete(struct ibv_send_wr request)
{
	loop_post(&loop, request);
	loop_poll(&loop);
}

static void open_and_complete(enum ibv_wr_opcode opcode)
{
	loop_open(&loop);
	complete(loop_request(&loop, opcode));
}

/* Two rounds show that the poll frees the slots. */
static void unsignalled_sends(void)
{
	loop_open(&loop);
	for (int round = 0; round < 2; round++) {
		struct ibv_send_wr request = loop_request(&loop, IBV_WR_RDMA_WRITE);

		request.send_flags = 0;
		for (uint32_t i = 0; i < loop.cap.max_send_wr - 1 + beyond; i++)
			loop_post(&loop, request);
		complete(loop_request(&loop, IBV_WR_RDMA_WRITE));
	}
}

static void unpolled_send(void)
{
	struct ibv_cq *cq;
	void *owner;

	loop.cap.max_send_wr = 1;
	loop_open(&loop);
	check("ibv_req_notify_cq", ibv_req_notify_cq(loop.cq, 0));
	loop_post(&loop, loop_request(&loop, IBV_WR_RDMA_WRITE));
	check("ibv_get_cq_event", ibv_get_cq_event(loop.channel, &cq, &owner));
	ibv_ack_cq_events(cq, 1);
	if (!beyond)
		loop_poll(&loop);
	complete(loop_request(&loop, IBV_WR_RDMA_WRITE));
}

static void many_receives(void)
{
	loop_open(&loop);
	for (uint32_t i = 0; i < loop.cap.max_recv_wr + beyond; i++)
		loop_post_receive(&loop);
}

static void small_cq(void)
{
	loop.cq_depth = 4;
	loop_open(&loop);
	for (int i = 0; i < loop.cq_depth - 1 + beyond; i++)
		loop_post_receive(&loop);
	complete(loop_request(&loop, IBV_WR_RDMA_WRITE));
}

static void deep_reads_in(void)
{
	loop.attr.max_dest_rd_atomic = limit("STRICT_NIC_READS") + beyond;
	loop_open(&loop);
}

static void deep_reads_out(void)
{
	loop.attr.max_rd_atomic = limit("STRICT_NIC_READS") + beyond;
	loop_open(&loop);
}

static void read_without_depth(void)
{
	loop.attr.max_rd_atomic = !beyond;
	open_and_complete(IBV_WR_RDMA_READ);
}

static void reads_beyond_peer(void)
{
	loop.attr.max_dest_rd_atomic = limit("STRICT_NIC_READS");
	loop.attr.max_rd_atomic = limit("STRICT_NIC_PEER_READS") + beyond;
	loop_open(&loop);
	for (int i = 0; i <= limit("STRICT_NIC_PEER_READS"); i++)
		loop_post(&loop, loop_request(&loop, IBV_WR_RDMA_READ));
	for (int i = 0; i <= limit("STRICT_NIC_PEER_READS"); i++)
		loop_poll(&loop);
}

static void large_inline_queue(void)
{
	loop.cap.max_inline_data = limit("STRICT_NIC_INLINE") + beyond;
	loop_open(&loop);
}

static void complete_with_flags(enum ibv_wr_opcode opcode, unsigned int flags)
{
	struct ibv_send_wr request;

	loop.cap.max_inline_data = limit("STRICT_NIC_INLINE");
	loop_open(&loop);
	request = loop_request(&loop, opcode);
	request.send_flags |= flags;
	complete(request);
}

static void large_inline_write(void)
{
	loop.buffer.length = limit("STRICT_NIC_INLINE") + beyond;
	complete_with_flags(IBV_WR_RDMA_WRITE, IBV_SEND_INLINE);
}

static void inline_read(void)
{
	complete_with_flags(IBV_WR_RDMA_READ, beyond ? IBV_SEND_INLINE : 0);
}

static void large_mtu(void)
{
	while (128 << loop.attr.path_mtu < limit("STRICT_NIC_MTU") << beyond)
		loop.attr.path_mtu++;
	loop_open(&loop);
}

static void atomic_unasked(void)
{
	struct ibv_device_attr device;

	loop_open(&loop);
	check("ibv_query_device", ibv_query_device(loop.context, &device));
	if (beyond || device.atomic_cap != IBV_ATOMIC_NONE)
		complete(loop_request(&loop, IBV_WR_ATOMIC_FETCH_AND_ADD));
}

static void misaligned_atomic(void)
{
	struct ibv_send_wr request;

	loop_open(&loop);
	request = loop_request(&loop, IBV_WR_ATOMIC_FETCH_AND_ADD);
	request.wr.atomic.remote_addr += beyond;
	complete(request);
}

static void open_with_mask_flipped(enum ibv_qp_state state, int attribute)
{
	loop.masks[state] ^= beyond ? attribute : 0;
	loop_open(&loop);
}

static void init_without_pkey(void) { open_with_mask_flipped(IBV_QPS_INIT, IBV_QP_PKEY_INDEX); }
static void rtr_without_rnr_timer(void) { open_with_mask_flipped(IBV_QPS_RTR, IBV_QP_MIN_RNR_TIMER); }
static void rts_without_timeout(void) { open_with_mask_flipped(IBV_QPS_RTS, IBV_QP_TIMEOUT); }
static void rts_with_mtu(void) { open_with_mask_flipped(IBV_QPS_RTS, IBV_QP_PATH_MTU); }

static void remote_write_alone(void)
{
	loop.memory_access = IBV_ACCESS_REMOTE_WRITE | (beyond ? 0 : IBV_ACCESS_LOCAL_WRITE);
	loop_open(&loop);
}

static void memory_flag_on_qp(void)
{
	loop.attr.qp_access_flags |= beyond ? IBV_ACCESS_RELAXED_ORDERING : 0;
	loop_open(&loop);
}

static void read_into_read_only(void)
{
	loop.memory_access = IBV_ACCESS_REMOTE_READ | (beyond ? 0 : IBV_ACCESS_LOCAL_WRITE);
	open_and_complete(IBV_WR_RDMA_READ);
}

static void write_without_right(void)
{
	loop.memory_access = IBV_ACCESS_LOCAL_WRITE | (beyond ? 0 : IBV_ACCESS_REMOTE_WRITE);
	open_and_complete(IBV_WR_RDMA_WRITE);
}

static void kept_cq_event(void)
{
	struct ibv_cq *cq;
	void *owner;

	loop_open(&loop);
	check("ibv_req_notify_cq", ibv_req_notify_cq(loop.cq, 0));
	complete(loop_request(&loop, IBV_WR_RDMA_WRITE));
	check("ibv_get_cq_event", ibv_get_cq_event(loop.channel, &cq, &owner));
	if (!beyond)
		ibv_ack_cq_events(cq, 1);
}

/* An address that comes and goes raises GID_CHANGE. */
static void kept_async_event(void)
{
	struct ibv_async_event event;

	loop_open(&loop);
	check("ip address add", system("ip address add 192.0.2.200/32 dev rail0") ? EIO : 0);
	check("ibv_get_async_event", ibv_get_async_event(loop.context, &event));
	check("ip address del", system("ip address del 192.0.2.200/32 dev rail0") ? EIO : 0);
	if (!beyond)
		ibv_ack_async_event(&event);
}

static void kept_cm_event(void)
{
	struct rdma_event_channel *channel = rdma_create_event_channel();
	struct sockaddr_in self = {.sin_family = AF_INET};
	struct rdma_cm_event *event;
	struct rdma_cm_id *id;

	check("rdma_create_event_channel", channel ? 0 : -1);
	loop_open(&loop);
	memcpy(&self.sin_addr, loop.attr.ah_attr.grh.dgid.raw + 12, sizeof(self.sin_addr));
	check("rdma_create_id", rdma_create_id(channel, &id, NULL, RDMA_PS_TCP));
	check("rdma_resolve_addr", rdma_resolve_addr(id, NULL, (struct sockaddr *)&self, 5000));
	check("rdma_get_cm_event", rdma_get_cm_event(channel, &event));
	if (!beyond)
		check("rdma_ack_cm_event", rdma_ack_cm_event(event));
	check("rdma_destroy_id", rdma_destroy_id(id));
}

#define OFFENCE(name) {#name, name}

static const struct {
	const char *name;
	void (*commit)(void);
} offences[] = {
	OFFENCE(unsignalled_sends), OFFENCE(unpolled_send), OFFENCE(many_receives), OFFENCE(small_cq),
	OFFENCE(deep_reads_in), OFFENCE(deep_reads_out), OFFENCE(read_without_depth), OFFENCE(reads_beyond_peer),
	OFFENCE(large_inline_queue), OFFENCE(large_inline_write), OFFENCE(inline_read), OFFENCE(large_mtu),
	OFFENCE(atomic_unasked), OFFENCE(misaligned_atomic),
	OFFENCE(init_without_pkey), OFFENCE(rtr_without_rnr_timer), OFFENCE(rts_without_timeout), OFFENCE(rts_with_mtu),
	OFFENCE(remote_write_alone), OFFENCE(memory_flag_on_qp), OFFENCE(read_into_read_only), OFFENCE(write_without_right),
	OFFENCE(kept_cq_event), OFFENCE(kept_async_event), OFFENCE(kept_cm_event),
};

int main(int argc, char **argv)
{
	for (size_t i = 0; argc == 3 && i < sizeof(offences) / sizeof(*offences); i++) {
		if (strcmp(argv[1], offences[i].name))
			continue;
		beyond = !strcmp(argv[2], "1");
		loop = loop_defaults();
		offences[i].commit();
		loop_close(&loop);
		puts("ok");
		return 0;
	}
	fputs("usage: offender OFFENCE 0|1\n", stderr);
	return 2;
}
