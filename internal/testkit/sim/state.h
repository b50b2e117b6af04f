/* What the simulated connections (conn.c) and completion queues (queue.c) share. */
#ifndef SIM_STATE_H
#define SIM_STATE_H

#include <sched.h>

#include "datapath.h"

#define SIM_NEVER UINT64_MAX

struct sim_lane {
	uint32_t in_flight; /* until polled, as on hardware */
	uint32_t receives;
	uint64_t receive_id;
	uint64_t unmatched; /* messages that wait for a receive */
};

struct sim_conn {
	struct rp_conn base;
	struct sim_endpoint *endpoint;
	struct sim_conn *peer;
	struct sim_terms terms;
	struct sim_usage usage;
	struct sim_fault fault;
	uint64_t fault_at; /* the post that it strikes, or SIM_NEVER */
	bool closed, black_hole, unheard;
	uint64_t wire_free_at, last_due;
	struct sim_lane lanes[];
};

/* A completion to come. */
struct sim_event {
	struct sim_event *prev, *next;
	uint64_t due; /* 0 needs no look at the clock */
	struct sim_conn *conn;
	uint64_t id;
	uint32_t lane;
	uint32_t count; /* 0 for a message that arrives */
	enum rp_status status;
};

struct sim_endpoint {
	struct rp_endpoint base;
	struct sim_event queue; /* heads a ring, earliest first */
	struct sim_event *spare;
	int alarm;
	uint64_t alarm_at; /* 0 unless armed */
	uint64_t polls, pause;
	int error;
	bool *lock; /* own_lock, or the one of all devices that deliver to each other. Nobody holds it for long */
	bool own_lock;
	bool alone; /* post and poll go without the lock */
};

extern const struct rp_ops sim_ops;

static inline void sim_lock(struct sim_endpoint *endpoint)
{
	while (__atomic_test_and_set(endpoint->lock, __ATOMIC_ACQUIRE))
		sched_yield();
}

static inline void sim_unlock(struct sim_endpoint *endpoint) { __atomic_clear(endpoint->lock, __ATOMIC_RELEASE); }

/* Queues a successful completion on conn's endpoint, for the caller to fill in. Needs the lock. */
struct sim_event *sim_enqueue(struct sim_conn *conn, uint32_t lane, uint64_t due);
void sim_pause(uint64_t duration);
int sim_poll(struct rp_endpoint *base, struct rp_completion *out, int room);
int sim_arm(struct rp_endpoint *base);

#endif
