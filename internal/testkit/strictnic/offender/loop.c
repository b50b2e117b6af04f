#define _GNU_SOURCE
#include "loop.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define REMOTE_ACCESS (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC)

static _Alignas(64) char memory[4096];

void check(const char *call, int result)
{
	if (!result)
		return;
	printf("%s: %s\n", call, strerrorname_np(result == -1 ? errno : abs(result)));
	exit(1);
}

static void *made(const char *call, void *object)
{
	check(call, object ? 0 : -1);
	return object;
}

struct loop loop_defaults(void)
{
	return (struct loop){
		.cq_depth = 64,
		.cap = {.max_send_wr = 16, .max_recv_wr = 16, .max_send_sge = 1, .max_recv_sge = 1},
		.memory_access = IBV_ACCESS_LOCAL_WRITE | REMOTE_ACCESS,
		.attr = {
			.port_num = 1, .qp_access_flags = REMOTE_ACCESS, .path_mtu = IBV_MTU_256,
			.max_dest_rd_atomic = 1, .max_rd_atomic = 1, .min_rnr_timer = 12, .timeout = 18, .retry_cnt = 6,
			.ah_attr = {.port_num = 1, .is_global = 1, .grh = {.hop_limit = 1}},
		},
		.masks = {
			[IBV_QPS_INIT] = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
			[IBV_QPS_RTR] = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
					IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
			[IBV_QPS_RTS] = IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN |
				IBV_QP_MAX_QP_RD_ATOMIC,
		},
		.buffer = {.addr = (uintptr_t)memory, .length = 8},
	};
}

static struct ibv_context *open_rxe0(void)
{
	struct ibv_device **list = made("ibv_get_device_list", ibv_get_device_list(NULL)), **device = list;
	struct ibv_context *context;

	while (*device && strcmp(ibv_get_device_name(*device), "rxe0"))
		device++;
	check("find rxe0", *device ? 0 : ENODEV);
	context = made("ibv_open_device", ibv_open_device(*device));
	ibv_free_device_list(list);
	return context;
}

static void choose_ipv4_gid(struct ibv_context *context, struct ibv_global_route *route)
{
	struct ibv_gid_entry entries[16];
	ssize_t count = ibv_query_gid_table(context, entries, 16, 0);

	for (ssize_t i = 0; i < count; i++) {
		if (!entries[i].gid.global.subnet_prefix) {
			route->sgid_index = entries[i].gid_index;
			route->dgid = entries[i].gid;
			return;
		}
	}
	check("find an IPv4 GID", ENODATA);
}

static void connect_to(struct loop *loop, struct ibv_qp *qp, const struct ibv_qp *peer)
{
	loop->attr.dest_qp_num = peer->qp_num;
	for (enum ibv_qp_state state = IBV_QPS_INIT; state <= IBV_QPS_RTS; state++) {
		loop->attr.qp_state = state;
		check("ibv_modify_qp", ibv_modify_qp(qp, &loop->attr, IBV_QP_STATE | loop->masks[state]));
	}
}

void loop_open(struct loop *loop)
{
	struct ibv_qp_init_attr init = {.qp_type = IBV_QPT_RC, .cap = loop->cap};

	loop->context = open_rxe0();
	loop->channel = made("ibv_create_comp_channel", ibv_create_comp_channel(loop->context));
	loop->cq = made("ibv_create_cq", ibv_create_cq(loop->context, loop->cq_depth, NULL, loop->channel, 0));
	loop->pd = made("ibv_alloc_pd", ibv_alloc_pd(loop->context));
	loop->mr = made("ibv_reg_mr", ibv_reg_mr(loop->pd, memory, sizeof(memory), loop->memory_access));
	loop->buffer.lkey = loop->mr->lkey;
	init.send_cq = init.recv_cq = loop->cq;
	loop->qp = made("ibv_create_qp", ibv_create_qp(loop->pd, &init));
	loop->responder = made("ibv_create_qp", ibv_create_qp(loop->pd, &init));

	choose_ipv4_gid(loop->context, &loop->attr.ah_attr.grh);
	connect_to(loop, loop->qp, loop->responder);
	connect_to(loop, loop->responder, loop->qp);
}

struct ibv_send_wr loop_request(struct loop *loop, enum ibv_wr_opcode opcode)
{
	struct ibv_send_wr request = {
		.opcode = opcode, .send_flags = IBV_SEND_SIGNALED, .sg_list = &loop->buffer, .num_sge = 1,
	};
	uint64_t far_half = (uintptr_t)memory + sizeof(memory) / 2;

	if (opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
		request.wr.atomic.remote_addr = far_half;
		request.wr.atomic.rkey = loop->mr->rkey;
	} else {
		request.wr.rdma.remote_addr = far_half;
		request.wr.rdma.rkey = loop->mr->rkey;
	}
	return request;
}

void loop_post(struct loop *loop, struct ibv_send_wr request)
{
	struct ibv_send_wr *bad;

	check("ibv_post_send", ibv_post_send(loop->qp, &request, &bad));
}

void loop_post_receive(struct loop *loop)
{
	struct ibv_recv_wr request = {.sg_list = &loop->buffer, .num_sge = 1}, *bad;

	check("ibv_post_recv", ibv_post_recv(loop->qp, &request, &bad));
}

void loop_poll(struct loop *loop)
{
	struct ibv_wc entry;
	int count;

	while (!(count = ibv_poll_cq(loop->cq, 1, &entry)))
		usleep(1000);
	check("ibv_poll_cq", count < 0 ? count : 0);
	if (entry.status != IBV_WC_SUCCESS) {
		printf("completion: %s\n", ibv_wc_status_str(entry.status));
		exit(1);
	}
}

void loop_close(struct loop *loop)
{
	check("ibv_destroy_qp", ibv_destroy_qp(loop->qp));
	check("ibv_destroy_qp", ibv_destroy_qp(loop->responder));
	check("ibv_dereg_mr", ibv_dereg_mr(loop->mr));
	check("ibv_dealloc_pd", ibv_dealloc_pd(loop->pd));
	check("ibv_destroy_cq", ibv_destroy_cq(loop->cq));
	check("ibv_destroy_comp_channel", ibv_destroy_comp_channel(loop->channel));
	check("ibv_close_device", ibv_close_device(loop->context));
}
