/* For the transports that get their completions from a verbs device. */
#ifndef RP_VERBS_STATUS_H
#define RP_VERBS_STATUS_H

#include <infiniband/verbs.h>

#include "transport.h"

static inline enum rp_status rp_status_of(enum ibv_wc_status status)
{
	switch (status) {
	case IBV_WC_RETRY_EXC_ERR:
	case IBV_WC_RESP_TIMEOUT_ERR:
		return RP_RETRY_EXCEEDED;
	case IBV_WC_RNR_RETRY_EXC_ERR:
		return RP_RNR_RETRY_EXCEEDED;
	case IBV_WC_REM_ACCESS_ERR:
		return RP_REMOTE_ACCESS;
	case IBV_WC_REM_INV_REQ_ERR:
	case IBV_WC_REM_OP_ERR:
	case IBV_WC_REM_ABORT_ERR:
	case IBV_WC_BAD_RESP_ERR:
		return RP_REMOTE_ERROR;
	case IBV_WC_WR_FLUSH_ERR:
		return RP_DISCONNECTED;
	default:
		return RP_LOCAL_ERROR;
	}
}

#endif
