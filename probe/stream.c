/* Bandwidth: a window of chained messages, from the first post to the last completion. */
#include "loop.h"

/* A shorter gap between polls than this, in nanoseconds, is the loop's own pace and no pause of the host. */
#define MIN_PAUSE 1000000

static void fill_window(struct rp_rail *rail, struct rp_run *run, uint32_t index)
{
	struct rp_lane *lane = &run->lanes[index];
	struct rp_work work = {.op = run->plan.op, .lane = index, .size = run->plan.size, .until_delivered = true};
	/* While the window opens, two chains fit in it, so that it never runs empty. */
	uint64_t longest = lane->window == run->plan.depth ? run->plan.chain : (lane->window + 1) / 2;
	uint64_t chain = rp_min(run->plan.chain, longest);

	while ((work.count = (uint32_t)rp_min(chain, run->unposted)) && lane->in_flight + work.count <= lane->window) {
		work.id = rp_id(run, index, work.count);
		if (!rp_posted(rail, run, run->conn->ops->post(run->conn, &work)))
			return;
		lane->in_flight += work.count;
		run->in_flight += work.count;
		run->unposted -= work.count;
	}
}

/* The window opens from one message, so that a slow link is measured and not timed out. */
static void begin(struct rp_rail *rail, struct rp_run *run)
{
	run->untimed = false;
	run->unposted = run->plan.count;
	run->burst_since = 0;
	run->progress_at = rail->now;
	run->worked_before = rp_worked(rail);
	run->posted_at = rp_now();
	for (uint32_t lane = 0; lane < run->plan.lanes && !run->unusable; lane++) {
		run->lanes[lane].window = 1;
		fill_window(rail, run, lane);
	}
}

static void issue(struct rp_rail *rail, struct rp_run *run)
{
	/* Not empty, since libfabric 1.17 never confirms the delivery of nothing over shm. */
	const struct rp_work opener = {
		.id = rp_id(run, 0, 1), .op = RP_SEND, .count = 1, .size = 1, .until_delivered = true,
	};

	if (!run->untimed)
		begin(rail, run);
	else if (run->plan.initiator)
		rp_posted(rail, run, run->conn->ops->post(run->conn, &opener));
}

/*
 * If everything in flight completed while this host was not looking, the wire
 * may have stood idle for want of posts.
 */
static void note_starvation(const struct rp_rail *rail, struct rp_run *run, uint32_t count)
{
	uint64_t since = rp_max(rail->watched, run->posted_at);

	if (run->burst_since != since) {
		run->burst_since = since;
		run->burst_left = run->in_flight;
	}
	if (!run->burst_left || (run->burst_left -= rp_min(count, run->burst_left)))
		return;
	since = rp_max(since, run->starved_until); /* successive gaps overlap by a poll */
	if (rail->now - since >= MIN_PAUSE) {
		run->starved += rail->now - since;
		run->starved_until = rail->now;
	}
}

/* Time that a library spent moving the bytes looks like a gap between polls, and is none. */
static void end(struct rp_rail *rail, struct rp_run *run)
{
	uint64_t worked = rp_worked(rail);

	worked -= rp_min(run->worked_before, worked);
	run->starved = rp_min(run->starved, run->duration - rp_min(worked, run->duration));
	rp_finish(rail, run);
}

static void sent(struct rp_rail *rail, struct rp_run *run, uint32_t index, uint32_t count)
{
	struct rp_lane *lane = &run->lanes[index];

	if (run->untimed) {
		begin(rail, run);
		return;
	}
	note_starvation(rail, run, count);
	run->progress_at = rail->now;
	run->duration = rail->now - run->posted_at;
	rp_set_done(run, run->done + count);
	run->in_flight -= count;
	lane->in_flight -= count;
	lane->window = (uint32_t)rp_min(lane->window + count, run->plan.depth);
	if (run->duration >= run->plan.max_duration)
		run->unposted = 0;
	fill_window(rail, run, index);
	if (!run->in_flight && !run->unposted)
		end(rail, run);
}

static void received(struct rp_rail *rail, struct rp_run *run, uint32_t lane)
{
	__atomic_store_n(&run->arrivals, run->arrivals + 1, __ATOMIC_RELEASE);
	if (!rp_post_receives(rail, run, lane, 1))
		return;
	if (run->started && run->untimed && !run->plan.initiator) {
		rp_move(rail, run, RP_WAITING);
		begin(rail, run);
	} else if (!run->started && run->state != RP_FINISHED) {
		/* Stay awake while the peer streams, or its sends would find no receive. */
		run->progress_at = rail->now;
		rp_move(rail, run, RP_WAITING);
	}
}

const struct rp_loop rp_stream_loop = {issue, sent, received};
