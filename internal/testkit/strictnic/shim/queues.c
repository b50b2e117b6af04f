/* The making and destroying of queues. Each is exactly as large as was asked. */
#include "shim.h"

static struct completion_queue *completion_queues;
static struct queue_pair *queue_pairs;

struct completion_queue *find_cq(const struct ibv_cq *cq)
{
	struct completion_queue *queue = completion_queues;

	while (queue && queue->cq != cq)
		queue = queue->next;
	return queue;
}

struct queue_pair *find_qp(const struct ibv_context *context, uint32_t number)
{
	struct queue_pair *pair = queue_pairs;

	while (pair && (pair->qp->context != context || pair->qp->qp_num != number))
		pair = pair->next;
	return pair;
}

struct ibv_cq *ibv_create_cq(struct ibv_context *context, int depth, void *owner,
			     struct ibv_comp_channel *channel, int vector)
{
	struct ibv_cq *cq = VERBS(ibv_create_cq)(context, depth, owner, channel, vector);
	struct completion_queue *queue;
	LOCKED;

	if (!cq)
		return NULL;
	cq->cqe = depth;
	queue = allocate(sizeof(*queue));
	*queue = (struct completion_queue){.next = completion_queues, .cq = cq};
	completion_queues = queue;
	return cq;
}

int ibv_resize_cq(struct ibv_cq *cq, int depth)
{
	LOCKED;
	int result = nic.fixed_queues ? EOPNOTSUPP : VERBS(ibv_resize_cq)(cq, depth);

	if (!result)
		cq->cqe = depth;
	return result;
}

int ibv_destroy_cq(struct ibv_cq *cq)
{
	struct completion_queue *queue;
	int result = check_acknowledged(cq, __func__);

	if (result)
		return result;
	{
		LOCKED;
		queue = find_cq(cq);
	}
	if ((result = VERBS(ibv_destroy_cq)(cq))) /* may wait for another thread, so without the lock */
		return result;
	LOCKED;
	UNLINK(completion_queues, queue);
	free(queue);
	return 0;
}

/* The inline limit has no query, so asking for too much is refused but breaks no rule. */
struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attr)
{
	const struct ibv_qp_cap asked = attr->cap;
	struct queue_pair *pair;
	struct ibv_qp *qp;

	if (asked.max_inline_data > (uint32_t)nic.inline_bytes) {
		if (nic.sets_errno)
			errno = EINVAL;
		return NULL;
	}
	if (!(qp = VERBS(ibv_create_qp)(pd, attr)))
		return NULL;
	attr->cap = asked;

	LOCKED;
	pair = allocate(sizeof(*pair) + asked.max_send_wr * sizeof(*pair->slots));
	pair->qp = qp;
	pair->send_cq = find_cq(attr->send_cq);
	pair->recv_cq = find_cq(attr->recv_cq);
	pair->cap = asked;
	pair->signals_all = attr->sq_sig_all;
	pair->next = queue_pairs;
	queue_pairs = pair;
	return qp;
}

int ibv_destroy_qp(struct ibv_qp *qp)
{
	int result = check_acknowledged(qp, __func__);

	if (result)
		return result;
	{
		LOCKED;
		struct queue_pair *pair = find_qp(qp->context, qp->qp_num);

		pair->send_cq->owed -= pair->sends;
		pair->recv_cq->owed -= pair->receives;
		UNLINK(queue_pairs, pair);
		free(pair);
	}
	return VERBS(ibv_destroy_qp)(qp);
}
