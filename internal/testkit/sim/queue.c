/* A simulated completion queue: completions in order of time, and an alarm for the next. */
#include <errno.h>
#include <sys/timerfd.h>

#include "state.h"

static bool shared_lock;

static struct timespec timespec_of(uint64_t nanoseconds)
{
	return (struct timespec){(time_t)(nanoseconds / 1000000000), (long)(nanoseconds % 1000000000)};
}

void sim_pause(uint64_t duration)
{
	struct timespec left = timespec_of(duration);

	while (nanosleep(&left, &left) && errno == EINTR)
		;
}

static void set_alarm(struct sim_endpoint *endpoint, uint64_t at)
{
	struct itimerspec setting = {.it_value = timespec_of(at == SIM_NEVER ? 0 : at + 1)}; /* 0 is off */

	endpoint->alarm_at = at;
	timerfd_settime(endpoint->alarm, TFD_TIMER_ABSTIME, &setting, NULL);
}

static void insert(struct sim_endpoint *endpoint, struct sim_event *event)
{
	struct sim_event *prev = endpoint->queue.prev;

	while (prev->due > event->due) /* the head's is 0 */
		prev = prev->prev;
	event->prev = prev;
	event->next = prev->next;
	prev->next->prev = event;
	prev->next = event;
	if (event->due < endpoint->alarm_at)
		set_alarm(endpoint, event->due);
}

static void take_out(struct sim_event *event)
{
	event->prev->next = event->next;
	event->next->prev = event->prev;
}

struct sim_event *sim_enqueue(struct sim_conn *conn, uint32_t lane, uint64_t due)
{
	struct sim_endpoint *endpoint = conn->endpoint;
	struct sim_event *event = endpoint->spare;

	if (event)
		endpoint->spare = event->next;
	else if (!(event = malloc(sizeof(*event))))
		abort();
	*event = (struct sim_event){.due = due, .conn = conn, .lane = lane};
	insert(endpoint, event);
	return event;
}

void sim_conn_release(struct sim_conn *conn)
{
	struct sim_event *head = &conn->endpoint->queue;

	sim_lock(conn->endpoint);
	conn->black_hole = false;
	for (struct sim_event *event = head->next, *next; event != head; event = next) {
		next = event->next;
		if (event->conn == conn && event->due == SIM_NEVER) {
			take_out(event);
			event->due = conn->last_due;
			insert(conn->endpoint, event);
		}
	}
	sim_unlock(conn->endpoint);
}

/* Says whether the event yields a completion. A message without a receive waits for one. */
static bool complete(const struct sim_event *event, struct rp_completion *out)
{
	struct sim_lane *lane = &event->conn->lanes[event->lane];

	if (event->count) {
		lane->in_flight -= event->count;
		*out = (struct rp_completion){event->id, event->status, "simulated failure"};
	} else if (lane->receives) {
		lane->receives--;
		*out = (struct rp_completion){.id = lane->receive_id};
	} else {
		lane->unmatched++;
		return false;
	}
	return true;
}

int sim_poll(struct rp_endpoint *base, struct rp_completion *out, int room)
{
	struct sim_endpoint *endpoint = (struct sim_endpoint *)base;
	struct sim_event *event;
	uint64_t now = 0;
	int count = 0;

	if (endpoint->pause) { /* only the polling thread sets it */
		sim_pause(endpoint->pause);
		endpoint->pause = 0;
	}
	if (!endpoint->alone)
		sim_lock(endpoint);
	endpoint->polls++;
	if (endpoint->error || room > RP_POLL_BATCH) {
		count = endpoint->error ? -endpoint->error : -EINVAL;
		room = count;
	}
	while (count < room && (event = endpoint->queue.next) != &endpoint->queue) {
		if (event->due > now && (now || event->due > (now = rp_now())))
			break;
		count += complete(event, &out[count]);
		take_out(event);
		event->next = endpoint->spare;
		endpoint->spare = event;
	}
	if (!endpoint->alone)
		sim_unlock(endpoint);
	return count;
}

/* As on hardware, a completion that is already there raises no event. */
int sim_arm(struct rp_endpoint *base)
{
	struct sim_endpoint *endpoint = (struct sim_endpoint *)base;
	uint64_t now = rp_now();
	struct sim_event *event;

	sim_lock(endpoint);
	for (event = endpoint->queue.next; event != &endpoint->queue && event->due <= now;)
		event = event->next;
	set_alarm(endpoint, event == &endpoint->queue ? SIM_NEVER : event->due);
	sim_unlock(endpoint);
	return 0;
}

struct sim_endpoint *sim_endpoint_new(int alarm, bool alone, bool distant)
{
	struct sim_endpoint *endpoint = calloc(1, sizeof(*endpoint));

	if (!endpoint)
		return NULL;
	endpoint->base = (struct rp_endpoint){.ops = &sim_ops, .always_until_delivered = true};
	endpoint->queue.prev = endpoint->queue.next = &endpoint->queue;
	endpoint->alarm = alarm;
	endpoint->alone = alone;
	endpoint->lock = distant ? &endpoint->own_lock : &shared_lock;
	return endpoint;
}

void sim_endpoint_free(struct sim_endpoint *endpoint)
{
	endpoint->queue.prev->next = endpoint->spare; /* joins the two lists */
	for (struct sim_event *event = endpoint->queue.next, *next; event; event = next) {
		next = event->next;
		free(event);
	}
	free(endpoint);
}

uint64_t sim_endpoint_polls(struct sim_endpoint *endpoint)
{
	uint64_t polls;

	sim_lock(endpoint);
	polls = endpoint->polls;
	sim_unlock(endpoint);
	return polls;
}

void sim_endpoint_break(struct sim_endpoint *endpoint, int error)
{
	sim_lock(endpoint);
	endpoint->error = error;
	sim_unlock(endpoint);
}
