#ifndef SIM_DATAPATH_H
#define SIM_DATAPATH_H

#include <stdlib.h>

#include "transport.h"

/* Mirrors Fault in fault.go. Times are nanoseconds. */
struct sim_fault {
	uint64_t delay, pause_in_post, pause_in_poll;
	enum rp_status status;
	int refusal; /* an errno */
	bool corrupt, black_hole, unheard;
};

/* What a connection was granted, and how fast it is. */
struct sim_terms {
	uint32_t ops; /* a bit for each rp_op that it may post */
	uint32_t size, lanes, sends, receives, chain;
	bool inspected, traced;
	uint64_t round_trip;
	double byte_time; /* nanoseconds */
};

struct sim_post {
	uint32_t lane, count, size;
	uint32_t in_flight; /* on the lane, these included */
};

#define SIM_TRACE 256

struct sim_usage {
	uint64_t posts, messages;
	uint32_t most_in_flight;
	const char *violation; /* the first breach of the contract of transport.h, or NULL */
	struct sim_post *trace; /* the first SIM_TRACE, if it is traced */
};

struct sim_endpoint;
struct sim_conn;

/* Any thread may call these. The makers return NULL if memory is short. */

/* The endpoint sets the timerfd alarm, which the caller owns, to end a Wait. */
struct sim_endpoint *sim_endpoint_new(int alarm, bool alone, bool distant);
void sim_endpoint_free(struct sim_endpoint *endpoint);
uint64_t sim_endpoint_polls(struct sim_endpoint *endpoint);
void sim_endpoint_break(struct sim_endpoint *endpoint, int error);

/* Returns a block for free(), which must outlive its own and its peer's endpoint. */
struct sim_conn *sim_conn_new(struct sim_endpoint *endpoint, const struct sim_terms *terms);
void sim_conn_join(struct sim_conn *conn, struct sim_conn *peer);
void sim_conn_close(struct sim_conn *conn);
void sim_conn_inject(struct sim_conn *conn, uint64_t after, struct sim_fault fault);
void sim_conn_release(struct sim_conn *conn);
void sim_conn_usage(struct sim_conn *conn, struct sim_usage *out);

#endif
