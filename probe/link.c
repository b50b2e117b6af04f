/* A link is attached to its scheduler, starts and finishes runs, and is detached. */
#include <errno.h>
#include <string.h>

#include "loop.h"

static const struct rp_loop *const loops[] = {
	[RP_SAMPLE] = &rp_sample_loop,
	[RP_ECHO] = &rp_echo_loop,
	[RP_STREAM] = &rp_stream_loop,
};

static void remove_link(struct rp_list *list, struct rp_link *link)
{
	*(link->prev ? &link->prev->next : &list->first) = link->next;
	*(link->next ? &link->next->prev : &list->last) = link->prev;
}

static void append_link(struct rp_list *list, struct rp_link *link)
{
	link->prev = list->last;
	link->next = NULL;
	*(list->last ? &list->last->next : &list->first) = link;
	list->last = link;
}

void rp_move(struct rp_scheduler *sched, struct rp_link *link, enum rp_state state)
{
	remove_link(&sched->links[link->state], link);
	link->state = state;
	append_link(&sched->links[state], link);
}

/* Returns a free slot, or -1. */
static int64_t find_slot(struct rp_scheduler *sched)
{
	uint32_t count = sched->slot_count, grown = count ? 2 * count : 64;
	struct rp_slot *slots;

	for (uint32_t slot = 0; slot < count; slot++)
		if (!sched->slots[slot].link)
			return slot;
	if (grown > 1u << RP_SLOT_BITS || !(slots = realloc(sched->slots, grown * sizeof(*slots))))
		return -1;
	memset(slots + count, 0, (grown - count) * sizeof(*slots));
	sched->slots = slots;
	sched->slot_count = grown;
	return count;
}

struct rp_link *rp_link_attach(struct rp_scheduler *sched, struct rp_conn *conn, const struct rp_plan *plan)
{
	size_t head = sizeof(struct rp_link) + plan->lanes * sizeof(struct rp_lane);
	size_t samples = plan->loop == RP_SAMPLE ? plan->count : 0;
	size_t size = head + 2 * samples * sizeof(int64_t);
	int64_t slot = find_slot(sched);
	struct rp_link *link;

	if (slot < 0 || !(link = calloc(1, size)))
		return NULL;
	link->plan = *plan;
	link->loop = loops[plan->loop];
	link->conn = conn;
	link->samples = (int64_t *)((char *)link + head);
	link->not_polling = link->samples + samples;
	link->tag = (uint64_t)++sched->slots[slot].generation << RP_SLOT_BITS | (uint64_t)slot;
	sched->slots[slot].link = link;
	append_link(&sched->links[RP_IDLE], link);

	if (plan->receives) {
		sched->listeners++;
		for (uint32_t lane = 0; lane < plan->lanes && !link->unusable; lane++)
			rp_post_receives(sched, link, lane, plan->receives);
	}
	return link;
}

void rp_link_detach(struct rp_scheduler *sched, struct rp_link *link)
{
	if (link->conn->ops->detach)
		link->conn->ops->detach(link->conn);
	if (link->plan.receives)
		sched->listeners--;
	sched->slots[link->tag & ((1u << RP_SLOT_BITS) - 1)].link = NULL;
	remove_link(&sched->links[link->state], link);
	free(link);
}

void rp_link_start(struct rp_scheduler *sched, struct rp_link *link, uint64_t slow_after)
{
	link->started = true;
	link->untimed = link->plan.sends_opener;
	link->failed = link->unusable;
	link->slow_after = slow_after;
	link->duration = link->starved = 0;
	rp_set_done(link, 0);
	if (!link->unusable) {
		rp_move(sched, link, RP_READY);
		return;
	}
	if (link->status == RP_OK) {
		link->status = RP_DISCONNECTED;
		link->detail = "an earlier run was interrupted";
	}
	rp_finish(sched, link);
}

void rp_link_stop(struct rp_scheduler *sched, struct rp_link *link)
{
	if (!link->started)
		return;
	link->unusable = true;
	rp_finish(sched, link);
}

uint64_t rp_link_progress(const struct rp_link *link)
{
	return __atomic_load_n(&link->done, __ATOMIC_RELAXED);
}

uint64_t rp_link_arrivals(const struct rp_link *link)
{
	return __atomic_load_n(&link->arrivals, __ATOMIC_ACQUIRE);
}

void rp_finish(struct rp_scheduler *sched, struct rp_link *link)
{
	if (link->state != RP_FINISHED)
		rp_move(sched, link, link->started ? RP_FINISHED : RP_IDLE);
	link->started = false;
}

void rp_fail(struct rp_scheduler *sched, struct rp_link *link, enum rp_status status, const char *detail)
{
	link->unusable = true;
	link->failed = link->started;
	link->status = status;
	link->detail = detail;
	rp_finish(sched, link);
}

bool rp_posted(struct rp_scheduler *sched, struct rp_link *link, int result)
{
	if (result == 0)
		return true;
	link->error = -result;
	rp_fail(sched, link, result == -EPIPE ? RP_DISCONNECTED : RP_LOCAL_ERROR, "cannot post");
	return false;
}

bool rp_post_receives(struct rp_scheduler *sched, struct rp_link *link, uint32_t lane, uint32_t count)
{
	return rp_posted(sched, link, link->conn->ops->post_receives(link->conn, lane, count, rp_id(link, lane, 0)));
}
