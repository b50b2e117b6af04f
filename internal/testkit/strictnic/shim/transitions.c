/* The moves of a queue pair between states, and the attributes that they take. */
#include "shim.h"

#define QP_ACCESS (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC)
#define WHILE_SENDING \
	(IBV_QP_CUR_STATE | IBV_QP_ACCESS_FLAGS | IBV_QP_ALT_PATH | IBV_QP_PATH_MIG_STATE | IBV_QP_MIN_RNR_TIMER)

static const struct transition {
	enum ibv_qp_state from, to;
	int required, optional;
} transitions[] = {
	{IBV_QPS_RESET, IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS, 0},
	{IBV_QPS_INIT, IBV_QPS_INIT, 0, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS},
	{IBV_QPS_INIT, IBV_QPS_RTR,
	 IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
	 IBV_QP_ALT_PATH | IBV_QP_ACCESS_FLAGS | IBV_QP_PKEY_INDEX},
	{IBV_QPS_RTR, IBV_QPS_RTS,
	 IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC, WHILE_SENDING},
	{IBV_QPS_RTS, IBV_QPS_RTS, 0, WHILE_SENDING},
};

static bool takes_mask(enum ibv_qp_state from, enum ibv_qp_state to, int mask)
{
	if (to == IBV_QPS_RESET || to == IBV_QPS_ERR)
		return !mask;
	for (size_t i = 0; i < sizeof(transitions) / sizeof(*transitions); i++)
		if (transitions[i].from == from && transitions[i].to == to)
			return (mask & ~transitions[i].optional) == transitions[i].required;
	return false;
}

static int check_move(struct ibv_qp *qp, const struct ibv_qp_attr *attr, int mask)
{
	enum ibv_qp_state to = mask & IBV_QP_STATE ? attr->qp_state : qp->state;
	struct ibv_port_attr port;

	if (!takes_mask(qp->state, to, mask & ~IBV_QP_STATE))
		return violation(EINVAL, "attribute_mask", "the move from state %d to %d does not take mask %#x",
				 qp->state, to, mask);
	if (mask & IBV_QP_ACCESS_FLAGS && attr->qp_access_flags & ~QP_ACCESS)
		return violation(EINVAL, "access", "flags %#x are not all for a queue pair", attr->qp_access_flags);
	if (mask & IBV_QP_MAX_DEST_RD_ATOMIC && attr->max_dest_rd_atomic > nic.reads)
		return violation(EINVAL, "read_depth", "max_dest_rd_atomic is %d, above %d",
				 attr->max_dest_rd_atomic, nic.reads);
	if (mask & IBV_QP_MAX_QP_RD_ATOMIC && attr->max_rd_atomic > nic.reads)
		return violation(EINVAL, "read_depth", "max_rd_atomic is %d, above %d", attr->max_rd_atomic, nic.reads);
	if (mask & IBV_QP_PATH_MTU && !ibv_query_port(qp->context, attr->ah_attr.port_num, &port) &&
	    attr->path_mtu > port.active_mtu)
		return violation(EINVAL, "path_mtu", "path_mtu is %d, above the port's %d",
				 mtu_bytes(attr->path_mtu), mtu_bytes(port.active_mtu));
	return 0;
}

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask)
{
	int result = check_move(qp, attr, mask);
	struct ibv_qp_attr applied = *attr;

	if (nic.wraps_soon)
		applied.rq_psn = applied.sq_psn = (1 << 24) - 3;
	if (mask & IBV_QP_TIMEOUT && attr->timeout && attr->timeout < nic.least_ack_timeout)
		applied.timeout = nic.least_ack_timeout;
	if (result || (result = VERBS(ibv_modify_qp)(qp, &applied, mask)))
		return result;

	LOCKED;
	struct queue_pair *pair = find_qp(qp->context, qp->qp_num);

	if (mask & IBV_QP_PATH_MTU) {
		pair->mtu_bytes = mtu_bytes(attr->path_mtu);
		pair->flow_label = attr->ah_attr.grh.flow_label;
		pair->reads_in = attr->max_dest_rd_atomic;
	}
	if (mask & IBV_QP_MAX_QP_RD_ATOMIC) {
		pair->reads_out = attr->max_rd_atomic;
		record("{\"connection\": {\"mtu\": %d, \"reads_in\": %d, \"reads_out\": %d}}",
		       pair->mtu_bytes, pair->reads_in, pair->reads_out);
	}
	return 0;
}

/* The shim has the name of mlx5's library, so a program that loads that finds this. */
int mlx5dv_modify_qp_lag_port(struct ibv_qp *qp, uint8_t member)
{
	if (nic.bond_members < 2)
		return EOPNOTSUPP;
	if (qp->state != IBV_QPS_RTS || member < 1 || member > nic.bond_members)
		return violation(EOPNOTSUPP, "bond_member", "member %d of %d, in state %d", member, nic.bond_members,
				 qp->state);
	LOCKED;
	record("{\"pin\": {\"flow_label\": %u, \"member\": %d}}", find_qp(qp->context, qp->qp_num)->flow_label, member);
	return 0;
}
