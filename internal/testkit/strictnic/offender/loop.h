/* Two queue pairs on rxe0 that are connected to each other. Any failure ends the program. */
#ifndef OFFENDER_LOOP_H
#define OFFENDER_LOOP_H

#include <infiniband/verbs.h>

/* The settings are read by the steps, so an offence changes them first. */
struct loop {
	int cq_depth;
	struct ibv_qp_cap cap;
	unsigned int memory_access;
	struct ibv_qp_attr attr;
	int masks[IBV_QPS_RTS + 1]; /* of the move to each state */

	struct ibv_context *context;
	struct ibv_comp_channel *channel;
	struct ibv_cq *cq;
	struct ibv_pd *pd;
	struct ibv_mr *mr;
	struct ibv_qp *qp, *responder;
	struct ibv_sge buffer;
};

/* Prints "CALL: ERRNO" and exits with status 1, unless result is 0. -1 stands for errno. */
void check(const char *call, int result);

struct loop loop_defaults(void);
void loop_open(struct loop *loop);
/* Returns a signalled request for the loop's buffer. */
struct ibv_send_wr loop_request(struct loop *loop, enum ibv_wr_opcode opcode);
void loop_post(struct loop *loop, struct ibv_send_wr request);
void loop_post_receive(struct loop *loop);
/* Waits for one successful completion. */
void loop_poll(struct loop *loop);
void loop_close(struct loop *loop);

#endif
