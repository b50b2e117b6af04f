/* Bandwidth: a window of chained messages, from the first post to the last completion. */
#include "loop.h"

static void fill_window(struct rp_scheduler *sched, struct rp_link *link, uint32_t index)
{
	struct rp_lane *lane = &link->lanes[index];
	struct rp_work work = {.op = link->plan.op, .lane = index, .size = link->plan.size, .until_delivered = true};
	/* While the window opens, two chains fit in it, so that it never runs empty. */
	uint64_t longest = lane->window == link->plan.depth ? link->plan.chain : (lane->window + 1) / 2;
	uint64_t chain = rp_min(link->plan.chain, longest);

	while ((work.count = (uint32_t)rp_min(chain, link->unposted)) && lane->in_flight + work.count <= lane->window) {
		work.id = rp_id(link, index, work.count);
		if (!rp_posted(sched, link, link->conn->ops->post(link->conn, &work)))
			return;
		lane->in_flight += work.count;
		link->in_flight += work.count;
		link->unposted -= work.count;
	}
}

/* The window opens from one message, so that a slow link is measured and not timed out. */
static void begin(struct rp_scheduler *sched, struct rp_link *link)
{
	link->untimed = false;
	link->unposted = link->plan.count;
	link->burst_since = 0;
	link->progress_at = sched->now;
	link->worked_before = rp_worked(sched);
	link->posted_at = rp_now();
	for (uint32_t lane = 0; lane < link->plan.lanes && !link->unusable; lane++) {
		link->lanes[lane].window = 1;
		fill_window(sched, link, lane);
	}
}

static void issue(struct rp_scheduler *sched, struct rp_link *link)
{
	/* Not empty, since libfabric 1.17 never confirms the delivery of nothing over shm. */
	const struct rp_work opener = {
		.id = rp_id(link, 0, 1), .op = RP_SEND, .count = 1, .size = 1, .until_delivered = true,
	};

	if (!link->untimed)
		begin(sched, link);
	else if (link->plan.initiator)
		rp_posted(sched, link, link->conn->ops->post(link->conn, &opener));
}

/*
 * If everything in flight completed while this host was not polling, the wire
 * may have stood idle for lack of posts.
 */
static void note_starvation(const struct rp_scheduler *sched, struct rp_link *link, uint32_t count)
{
	uint64_t since = rp_max(sched->empty_at, link->posted_at);

	if (link->burst_since != since) {
		link->burst_since = since;
		link->burst_left = link->in_flight;
	}
	if (!link->burst_left || (link->burst_left -= rp_min(count, link->burst_left)))
		return;
	since = rp_max(since, link->starved_until); /* successive gaps overlap by a poll */
	if (sched->now - since >= link->plan.min_pause) {
		link->starved += sched->now - since;
		link->starved_until = sched->now;
	}
}

/* Time that a library spent moving the bytes looks like a gap between polls, and is not host delay. */
static void end(struct rp_scheduler *sched, struct rp_link *link)
{
	uint64_t worked = rp_worked(sched);

	worked -= rp_min(link->worked_before, worked);
	link->starved = rp_min(link->starved, link->duration - rp_min(worked, link->duration));
	rp_finish(sched, link);
}

static void sent(struct rp_scheduler *sched, struct rp_link *link, uint32_t index, uint32_t count)
{
	struct rp_lane *lane = &link->lanes[index];

	if (link->untimed) {
		begin(sched, link);
		return;
	}
	note_starvation(sched, link, count);
	link->progress_at = sched->now;
	link->duration = sched->now - link->posted_at;
	rp_set_done(link, link->done + count);
	link->in_flight -= count;
	lane->in_flight -= count;
	lane->window = (uint32_t)rp_min(lane->window + count, link->plan.depth);
	if (link->duration >= link->plan.max_duration)
		link->unposted = 0;
	fill_window(sched, link, index);
	if (!link->in_flight && !link->unposted)
		end(sched, link);
}

static void received(struct rp_scheduler *sched, struct rp_link *link, uint32_t lane)
{
	__atomic_store_n(&link->arrivals, link->arrivals + 1, __ATOMIC_RELEASE);
	if (!rp_post_receives(sched, link, lane, 1))
		return;
	if (link->started && link->untimed && !link->plan.initiator) {
		rp_move(sched, link, RP_WAITING);
		begin(sched, link);
	} else if (!link->started && link->state != RP_FINISHED) {
		/* Stay awake while the peer streams, or its sends would find no receive. */
		link->progress_at = sched->now;
		rp_move(sched, link, RP_WAITING);
	}
}

const struct rp_loop rp_stream_loop = {issue, sent, received};
