/* A simulated connection: checks what is posted, moves its bytes at once, and decides when it completes. */
#include <errno.h>
#include <string.h>

#include "state.h"

static const struct sim_fault no_fault;

static uint64_t latest(uint64_t a, uint64_t b)
{
	return a > b ? a : b;
}

static int violate(struct sim_conn *conn, const char *violation)
{
	if (!conn->usage.violation)
		conn->usage.violation = violation;
	return -EINVAL;
}

static const char *breach(const struct sim_conn *conn, const struct rp_work *work)
{
	const struct sim_terms *terms = &conn->terms;

	if (conn->closed || !conn->peer)
		return "a post on a connection that is not connected";
	if (!(terms->ops >> work->op & 1))
		return "an operation that was not asked for";
	if (work->lane >= terms->lanes)
		return "a post on a lane that does not exist";
	if (work->size > terms->size || work->size > conn->peer->terms.size)
		return "a message larger than a buffer";
	if (!work->count || work->count > terms->chain)
		return "a chain that is empty or too long";
	if (conn->lanes[work->lane].in_flight + work->count > terms->sends)
		return "more sends in flight than were granted";
	return NULL;
}

static void account(struct sim_conn *conn, const struct rp_work *work)
{
	struct sim_usage *usage = &conn->usage;
	uint32_t in_flight = conn->lanes[work->lane].in_flight += work->count;

	if (conn->terms.traced && usage->posts < SIM_TRACE)
		usage->trace[usage->posts] = (struct sim_post){work->lane, work->count, work->size, in_flight};
	usage->posts++;
	usage->messages += work->count;
	if (in_flight > usage->most_in_flight)
		usage->most_in_flight = in_flight;
}

/* Only bytes that somebody will inspect are moved. */
static void move_bytes(struct sim_conn *conn, const struct rp_work *work, bool corrupt)
{
	struct rp_conn *near = &conn->base, *far = &conn->peer->base;
	uint8_t *landing = near->sink;
	uint64_t word;

	if (!conn->terms.inspected || !work->size)
		return;
	if (work->op == RP_FETCH_ADD || work->op == RP_CMP_SWAP) {
		memcpy(&word, far->sink, sizeof(word));
		memcpy(landing, &word, sizeof(word));
		if (work->op == RP_FETCH_ADD)
			word += work->operand;
		else if (word == work->operand)
			word = work->swap;
		memcpy(far->sink, &word, sizeof(word));
	} else if (work->op == RP_READ) {
		memcpy(landing, far->source, work->size);
	} else {
		memcpy(landing = far->sink, near->source, work->size);
	}
	if (corrupt)
		landing[work->size - 1] ^= 0x55;
}

/* Returns when the last byte reaches the peer, in the order of posting. */
static uint64_t transmit(struct sim_conn *conn, const struct rp_work *work, uint64_t delay)
{
	const struct sim_terms *terms = &conn->terms;

	if (!terms->round_trip && !terms->byte_time && !delay)
		return conn->last_due;
	conn->wire_free_at = latest(conn->wire_free_at, rp_now()) + (uint64_t)(terms->byte_time * work->size * work->count);
	conn->last_due = latest(conn->last_due, conn->wire_free_at + terms->round_trip + delay);
	return conn->last_due - terms->round_trip / 2;
}

static void execute(struct sim_conn *conn, const struct rp_work *work, const struct sim_fault *fault)
{
	bool two_sided = work->op == RP_SEND || work->op == RP_SEND_IMM || work->op == RP_WRITE_IMM;
	enum rp_status status = conn->peer->closed ? RP_RETRY_EXCEEDED : fault->status;
	uint64_t arrival = transmit(conn, work, fault->delay);
	struct sim_event *completion;

	account(conn, work);
	if (status == RP_OK && !conn->black_hole) {
		move_bytes(conn, work, fault->corrupt);
		for (uint32_t i = 0; two_sided && !conn->unheard && i < work->count; i++)
			sim_enqueue(conn->peer, work->lane, arrival);
	}
	completion = sim_enqueue(conn, work->lane, conn->black_hole ? SIM_NEVER : conn->last_due);
	completion->id = work->id;
	completion->count = work->count;
	completion->status = status;
}

static int post(struct rp_conn *base, const struct rp_work *work)
{
	struct sim_conn *conn = (struct sim_conn *)base;
	const struct sim_fault *fault = &no_fault;
	const char *violation;
	uint64_t pause;
	int result;

	if (!conn->endpoint->alone)
		sim_lock(conn->endpoint);
	if (conn->usage.posts == conn->fault_at) {
		fault = &conn->fault;
		conn->black_hole |= fault->black_hole;
		conn->unheard |= fault->unheard;
		conn->endpoint->pause = fault->pause_in_poll;
	}
	if ((violation = breach(conn, work)))
		result = violate(conn, violation);
	else if (!(result = -fault->refusal))
		execute(conn, work, fault);
	pause = fault->pause_in_post;
	if (!conn->endpoint->alone)
		sim_unlock(conn->endpoint);
	if (pause)
		sim_pause(pause);
	return result;
}

static int post_receives(struct rp_conn *base, uint32_t index, uint32_t count, uint64_t id)
{
	struct sim_conn *conn = (struct sim_conn *)base;
	int result = 0;

	sim_lock(conn->endpoint);
	if (conn->closed || index >= conn->terms.lanes) {
		result = violate(conn, "a receive on a lane that is closed or does not exist");
	} else if (conn->lanes[index].receives + count > conn->terms.receives) {
		result = violate(conn, "more receives than were granted");
	} else {
		struct sim_lane *lane = &conn->lanes[index];

		lane->receives += count;
		lane->receive_id = id;
		for (; lane->unmatched && count; lane->unmatched--, count--)
			sim_enqueue(conn, index, 0);
	}
	sim_unlock(conn->endpoint);
	return result;
}

const struct rp_ops sim_ops = {post, post_receives, sim_poll, sim_arm, NULL};

struct sim_conn *sim_conn_new(struct sim_endpoint *endpoint, const struct sim_terms *terms)
{
	size_t head = sizeof(struct sim_conn) + terms->lanes * sizeof(struct sim_lane);
	size_t trace = terms->traced ? SIM_TRACE * sizeof(struct sim_post) : 0;
	size_t buffer = terms->inspected ? terms->size : 0; /* no other bytes are moved */
	struct sim_conn *conn = calloc(1, head + trace + 2 * buffer);
	uint8_t *source = (uint8_t *)conn + head + trace;

	if (!conn)
		return NULL;
	conn->base = (struct rp_conn){&sim_ops, source, source + buffer};
	conn->usage.trace = (struct sim_post *)((uint8_t *)conn + head);
	conn->endpoint = endpoint;
	conn->terms = *terms;
	conn->fault_at = SIM_NEVER;
	return conn;
}

void sim_conn_join(struct sim_conn *conn, struct sim_conn *peer)
{
	sim_lock(conn->endpoint);
	conn->peer = peer;
	sim_unlock(conn->endpoint);
}

void sim_conn_close(struct sim_conn *conn)
{
	sim_lock(conn->endpoint);
	conn->closed = true;
	sim_unlock(conn->endpoint);
}

void sim_conn_inject(struct sim_conn *conn, uint64_t after, struct sim_fault fault)
{
	sim_lock(conn->endpoint);
	conn->fault = fault;
	conn->fault_at = conn->usage.posts + after;
	sim_unlock(conn->endpoint);
}

void sim_conn_usage(struct sim_conn *conn, struct sim_usage *out)
{
	sim_lock(conn->endpoint);
	*out = conn->usage;
	sim_unlock(conn->endpoint);
}
