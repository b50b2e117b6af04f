#ifndef RC_DATAPATH_H
#define RC_DATAPATH_H

#include <infiniband/verbs.h>
#include <stdlib.h>

#include "transport.h"

struct rc_endpoint {
	struct rp_endpoint base;
	struct ibv_cq *cq;
};

struct rc_conn {
	struct rp_conn base;
	uint32_t size; /* of source, and of sink */
	uint32_t inline_limit;
	bool confirms;	       /* a read must confirm each delivery */
	uint32_t confirm_size; /* of that read: 0 or 1 */
	uint32_t local_key, remote_key;
	uint64_t remote_source, remote_sink;
	struct ibv_qp **qps; /* one for each lane */
	struct ibv_send_wr *chain;
};

/* Each returns NULL if memory is short, and else a block for free(). */
struct rc_endpoint *rc_endpoint_new(struct ibv_cq *cq, bool iwarp);
struct rc_conn *rc_conn_new(uint32_t lanes, uint32_t longest_chain);

#endif
