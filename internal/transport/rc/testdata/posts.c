/* Prints the requests that the data path posts to a made-up device. The argument is "iwarp" or "roce". */
#include <stdio.h>
#include <string.h>

#include "../datapath.c"

static int print_requests(struct ibv_qp *qp, struct ibv_send_wr *request, struct ibv_send_wr **rejected)
{
	static const char *const names[] = {
		[IBV_WR_RDMA_WRITE] = "write",
		[IBV_WR_RDMA_READ] = "read",
		[IBV_WR_SEND] = "send",
	};

	(void)qp;
	(void)rejected;
	for (; request; request = request->next) {
		if (request->wr_id != 7 || request->num_sge != 1 || !request->sg_list->lkey || !request->wr.rdma.rkey)
			printf(" malformed");
		printf(" %s(%u)", names[request->opcode], request->sg_list->length);
		if (request->send_flags & IBV_SEND_INLINE)
			printf(" inline");
		if (request->send_flags & IBV_SEND_SIGNALED)
			printf(" signalled");
	}
	printf("\n");
	return 0;
}

static void show(struct rc_conn *conn, const char *name, enum rp_op op, uint32_t count, bool until_delivered)
{
	struct rp_work work = {.id = 7, .op = op, .count = count, .size = 64 * count, .until_delivered = until_delivered};

	printf("%s:", name);
	conn->base.ops->post(&conn->base, &work);
}

int main(int argc, char **argv)
{
	bool iwarp = argc > 1 && !strcmp(argv[1], "iwarp");
	struct ibv_context context = {.ops.post_send = print_requests};
	struct ibv_qp qp = {.context = &context};
	struct rc_endpoint *endpoint = rc_endpoint_new(NULL, iwarp);
	struct rc_conn *conn = rc_conn_new(1, 2);

	conn->qps[0] = &qp;
	conn->local_key = 5;
	conn->remote_key = 6;
	conn->inline_limit = 64;
	conn->confirms = iwarp;
	printf("a completion is a delivery: %s\n", endpoint->base.always_until_delivered ? "yes" : "no");
	show(conn, "timed write", RP_WRITE, 1, false);
	show(conn, "write transfer", RP_WRITE, 2, true);
	show(conn, "send transfer", RP_SEND, 2, true);
	show(conn, "read transfer", RP_READ, 2, true);
	show(conn, "ping", RP_SEND, 1, false);
	conn->confirm_size = 1;
	show(conn, "bidirectional", RP_WRITE, 2, true);
	free(conn);
	free(endpoint);
	return 0;
}
