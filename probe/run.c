/* The life of a run: attached, started, finished, detached. */
#include <errno.h>
#include <string.h>

#include "loop.h"

static const struct rp_loop *const loops[] = {
	[RP_SAMPLE] = &rp_sample_loop,
	[RP_ECHO] = &rp_echo_loop,
	[RP_STREAM] = &rp_stream_loop,
};

static void unlink_run(struct rp_list *list, struct rp_run *run)
{
	*(run->prev ? &run->prev->next : &list->first) = run->next;
	*(run->next ? &run->next->prev : &list->last) = run->prev;
}

static void append_run(struct rp_list *list, struct rp_run *run)
{
	run->prev = list->last;
	run->next = NULL;
	*(list->last ? &list->last->next : &list->first) = run;
	list->last = run;
}

void rp_move(struct rp_rail *rail, struct rp_run *run, enum rp_state state)
{
	unlink_run(&rail->runs[run->state], run);
	run->state = state;
	append_run(&rail->runs[state], run);
}

/* Returns a free slot, or -1. */
static int64_t find_slot(struct rp_rail *rail)
{
	uint32_t count = rail->slot_count, grown = count ? 2 * count : 64;
	struct rp_slot *slots;

	for (uint32_t slot = 0; slot < count; slot++)
		if (!rail->slots[slot].run)
			return slot;
	if (grown > 1u << RP_SLOT_BITS || !(slots = realloc(rail->slots, grown * sizeof(*slots))))
		return -1;
	memset(slots + count, 0, (grown - count) * sizeof(*slots));
	rail->slots = slots;
	rail->slot_count = grown;
	return count;
}

struct rp_run *rp_run_attach(struct rp_rail *rail, struct rp_conn *conn, const struct rp_plan *plan)
{
	size_t head = sizeof(struct rp_run) + plan->lanes * sizeof(struct rp_lane);
	size_t samples = plan->loop == RP_SAMPLE ? plan->count : 0;
	size_t size = head + 2 * samples * sizeof(int64_t);
	int64_t slot = find_slot(rail);
	struct rp_run *run;

	if (slot < 0 || !(run = calloc(1, size)))
		return NULL;
	run->plan = *plan;
	run->loop = loops[plan->loop];
	run->conn = conn;
	run->samples = (int64_t *)((char *)run + head);
	run->unwatched = run->samples + samples;
	run->tag = (uint64_t)++rail->slots[slot].generation << RP_SLOT_BITS | (uint64_t)slot;
	rail->slots[slot].run = run;
	append_run(&rail->runs[RP_IDLE], run);

	if (plan->receives) {
		rail->listeners++;
		for (uint32_t lane = 0; lane < plan->lanes && !run->unusable; lane++)
			rp_post_receives(rail, run, lane, plan->receives);
	}
	return run;
}

void rp_run_detach(struct rp_rail *rail, struct rp_run *run)
{
	if (run->conn->ops->detach)
		run->conn->ops->detach(run->conn);
	if (run->plan.receives)
		rail->listeners--;
	rail->slots[run->tag & ((1u << RP_SLOT_BITS) - 1)].run = NULL;
	unlink_run(&rail->runs[run->state], run);
	free(run);
}

void rp_run_start(struct rp_rail *rail, struct rp_run *run, uint64_t slow_after)
{
	run->started = true;
	run->untimed = run->plan.opens;
	run->failed = run->unusable;
	run->slow_after = slow_after;
	run->duration = run->starved = 0;
	rp_set_done(run, 0);
	if (!run->unusable) {
		rp_move(rail, run, RP_READY);
		return;
	}
	if (run->status == RP_OK) {
		run->status = RP_DISCONNECTED;
		run->detail = "an earlier run was interrupted";
	}
	rp_finish(rail, run);
}

void rp_run_stop(struct rp_rail *rail, struct rp_run *run)
{
	if (!run->started)
		return;
	run->unusable = true;
	rp_finish(rail, run);
}

uint64_t rp_run_progress(const struct rp_run *run)
{
	return __atomic_load_n(&run->done, __ATOMIC_RELAXED);
}

uint64_t rp_run_arrivals(const struct rp_run *run)
{
	return __atomic_load_n(&run->arrivals, __ATOMIC_ACQUIRE);
}

void rp_finish(struct rp_rail *rail, struct rp_run *run)
{
	if (run->state != RP_FINISHED)
		rp_move(rail, run, run->started ? RP_FINISHED : RP_IDLE);
	run->started = false;
}

void rp_fail(struct rp_rail *rail, struct rp_run *run, enum rp_status status, const char *detail)
{
	run->unusable = true;
	run->failed = run->started;
	run->status = status;
	run->detail = detail;
	rp_finish(rail, run);
}

bool rp_posted(struct rp_rail *rail, struct rp_run *run, int result)
{
	if (result == 0)
		return true;
	run->error = -result;
	rp_fail(rail, run, result == -EPIPE ? RP_DISCONNECTED : RP_LOCAL_ERROR, "cannot post");
	return false;
}

bool rp_post_receives(struct rp_rail *rail, struct rp_run *run, uint32_t lane, uint32_t count)
{
	return rp_posted(rail, run, run->conn->ops->post_receives(run->conn, lane, count, rp_id(run, lane, 0)));
}
