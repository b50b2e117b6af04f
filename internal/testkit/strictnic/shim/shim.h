/*
 * A preloaded library that holds a program on Soft-RoCE to the rules of real
 * NICs. It serves reliable connections on one provider.
 */
#ifndef STRICT_NIC_SHIM_H
#define STRICT_NIC_SHIM_H

#include <errno.h>
#include <infiniband/verbs.h>
#include <stdbool.h>
#include <stdlib.h>

/* The function that ours hides. Without a version, dlsym may find an obsolete one. */
#define REAL(name, version) ((__typeof__(&name))find_real(#name, version))
#define VERBS(name) REAL(name, "IBVERBS_1.1")

/* Holds the one lock over all of the shim's records, to the end of the block. */
#define LOCKED __attribute__((cleanup(unlock), unused)) int locked = lock()

/* Takes a node, which must be in it, off a singly linked list. */
#define UNLINK(list, node)                       \
	do {                                     \
		__typeof__(node) *at = &(list);  \
		while (*at != (node))            \
			at = &(*at)->next;       \
		*at = (node)->next;              \
	} while (0)

/* The NIC that is imitated, from the environment. */
struct nic {
	int inline_bytes;
	int reads;	/* outstanding on one queue pair, in either direction */
	int peer_reads; /* that the other end serves at once */
	int mtu_bytes;
	bool atomics;
	bool sets_errno; /* when it refuses an inline size */
	bool corrupts;
	bool wraps_soon;
	bool fixed_queues;
	int least_ack_timeout;
	int bond_members;
	int route_errors; /* yet to be given in place of a resolved route */
};

struct completion_queue {
	struct completion_queue *next;
	struct ibv_cq *cq;
	int owed; /* requests that could still complete or be flushed into it */
	bool dead;
};

/* A request that holds its place in a send queue. */
struct slot {
	bool signalled;
	bool fetches; /* a read or an atomic */
	bool refused; /* the peer would answer with a NAK */
	struct ibv_sge buffer;
};

struct queue_pair {
	struct queue_pair *next;
	struct ibv_qp *qp;
	struct completion_queue *send_cq, *recv_cq;
	struct ibv_qp_cap cap;
	bool signals_all;
	int mtu_bytes, reads_in, reads_out;
	uint32_t flow_label;
	uint32_t receives, sends, fetches; /* outstanding */
	uint32_t oldest;		   /* index into the ring of slots */
	struct slot slots[];
};

#pragma GCC visibility push(hidden)

extern struct nic nic;
extern struct ibv_context_ops provider;

void *find_real(const char *name, const char *version);
void *allocate(size_t size);
int lock(void);
void unlock(int *unused);

/* Appends one line to the log. */
void record(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* Records that a rule was broken, and returns error, which it also leaves in errno. */
int violation(int error, const char *rule, const char *format, ...) __attribute__((format(printf, 3, 4)));

int strict_post_send(struct ibv_qp *qp, struct ibv_send_wr *first, struct ibv_send_wr **bad);
int strict_post_recv(struct ibv_qp *qp, struct ibv_recv_wr *first, struct ibv_recv_wr **bad);
int strict_poll_cq(struct ibv_cq *cq, int room, struct ibv_wc *entries);

/* Returns EBUSY, as a violation, if an event that concerns the object is not acknowledged. */
int check_acknowledged(const void *object, const char *call);

/* These need the lock. */
struct completion_queue *find_cq(const struct ibv_cq *cq);
struct queue_pair *find_qp(const struct ibv_context *context, uint32_t number);
void check_buffers(const struct ibv_pd *pd, const struct ibv_sge *buffers, int count, unsigned int access);

#pragma GCC visibility pop

static inline int mtu_bytes(enum ibv_mtu mtu) { return 128 << mtu; }
static inline int least(int a, int b) { return a < b ? a : b; }

#endif
