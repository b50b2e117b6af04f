//go:build psm2

/* Opening and connecting PSM2 endpoints. */
#include "datapath.h"

/* Nanoseconds. The library raises it to its own least, and takes 0 for ever. */
#define SHORTEST_TIMEOUT 1
#define OPEN_TIMEOUT 1000000000

struct psm_exports psm;

/* Only endpoints of one job can connect, so this is the same in every release. */
static const psm2_uuid_t job = "rdmaprobed/psm2";

psm2_error_t psm_start(void)
{
	int major = PSM2_VERNO_MAJOR, minor = PSM2_VERNO_MINOR;

	psm.error_register_handler(NULL, PSM2_ERRHANDLER_NO_HANDLER);
	return psm.init(&major, &minor);
}

psm2_error_t psm_open(struct psm_rail *rail, int unit, int port)
{
	struct psm2_ep_open_opts options;
	psm2_error_t error;

	error = psm.ep_open_opts_get_defaults(&options);
	if (error)
		return error;
	options.timeout = OPEN_TIMEOUT;
	options.affinity = PSM2_EP_OPEN_AFFINITY_SKIP;
	options.unit = unit;
	options.port = port;
	error = psm.ep_open(job, &options, &rail->ep, &rail->id);
	if (error)
		return error;
	error = psm.mq_init(rail->ep, PSM2_MQ_ORDERMASK_NONE, NULL, 0, &rail->mq);
	if (error)
		psm_close(rail);
	rail->base = psm_library;
	return error;
}

psm2_error_t psm_close(struct psm_rail *rail)
{
	psm2_error_t error = psm.ep_close(rail->ep, PSM2_EP_CLOSE_FORCE, SHORTEST_TIMEOUT);

	return error == PSM2_TIMEOUT ? PSM2_OK : error; /* a timeout only means that a peer is gone */
}

psm2_error_t psm_connect(struct psm_rail *rail, psm2_epid_t id, uint64_t *peer)
{
	psm2_epaddr_t address = NULL;
	psm2_error_t own = PSM2_OK;
	psm2_error_t error = psm.ep_connect(rail->ep, 1, &id, NULL, &own, &address, SHORTEST_TIMEOUT);

	*peer = (uintptr_t)address;
	return error ? error : own;
}

psm2_error_t psm_disconnect(struct psm_rail *rail, uint64_t peer)
{
	psm2_epaddr_t address = (psm2_epaddr_t)(uintptr_t)peer;
	psm2_error_t own;

	return psm.ep_disconnect2(rail->ep, 1, &address, NULL, &own, PSM2_EP_DISCONNECT_FORCE, SHORTEST_TIMEOUT);
}
