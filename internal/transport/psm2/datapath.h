#ifndef PSM_DATAPATH_H
#define PSM_DATAPATH_H

#include <stdlib.h>

#include <psm2.h>
#include <psm2_mq.h>

#include "library.h"

struct psm_exports {
	typeof(psm2_init) *init;
	typeof(psm2_error_register_handler) *error_register_handler;
	typeof(psm2_error_get_string) *error_get_string;
	typeof(psm2_ep_open_opts_get_defaults) *ep_open_opts_get_defaults;
	typeof(psm2_ep_open) *ep_open;
	typeof(psm2_ep_close) *ep_close;
	typeof(psm2_ep_connect) *ep_connect;
	typeof(psm2_ep_disconnect2) *ep_disconnect2;
	typeof(psm2_mq_init) *mq_init;
	typeof(psm2_mq_isend) *mq_isend;
	typeof(psm2_mq_irecv) *mq_irecv;
	typeof(psm2_mq_cancel) *mq_cancel;
	typeof(psm2_mq_ipeek) *mq_ipeek;
	typeof(psm2_mq_test) *mq_test;
	typeof(psm2_mq_get_stats) *mq_get_stats;
};

extern struct psm_exports psm;

struct psm_rail {
	struct ms_library base;
	psm2_ep_t ep;
	psm2_mq_t mq;
	psm2_epid_t id;
};

extern const struct ms_library psm_library;

/* Starts the library, with no handler that exits. It may be called only once. */
psm2_error_t psm_start(void);
/* A unit of -1 is any. */
psm2_error_t psm_open(struct psm_rail *rail, int unit, int port);
psm2_error_t psm_close(struct psm_rail *rail);
/* Holds up the whole rail until the peer answers, for 2 s at most. */
psm2_error_t psm_connect(struct psm_rail *rail, psm2_epid_t id, uint64_t *peer);
/* Only for just before psm_close: it stops the timers of every peer. */
psm2_error_t psm_disconnect(struct psm_rail *rail, uint64_t peer);

static inline const char *psm_describe(psm2_error_t error) { return psm.error_get_string(error); }
static inline void psm_statistics(struct psm_rail *rail, psm2_mq_stats_t *out) { psm.mq_get_stats(rail->mq, out); }

#endif
