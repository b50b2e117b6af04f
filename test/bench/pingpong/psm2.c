/*
 * A PSM2 ping-pong between two processes of one host.
 *
 *   psm2 COUNT plain|alike
 *
 * plain uses the library's blocking calls. alike does what the daemon must: it
 * never blocks in the library, and it reads the clock around each sample.
 */
#include <string.h>

#include <psm2.h>
#include <psm2_mq.h>

#include "common.h"

#define TAG 1

static psm2_mq_t join(int wire, psm2_ep_t *ep, psm2_epaddr_t *peer)
{
	static const psm2_uuid_t job = "ping-pong";
	int major = PSM2_VERNO_MAJOR, minor = PSM2_VERNO_MINOR;
	struct psm2_ep_open_opts options;
	psm2_epid_t own, other;
	psm2_error_t error;
	psm2_mq_t mq;

	check("psm2_init", psm2_init(&major, &minor) || psm2_ep_open_opts_get_defaults(&options));
	options.affinity = PSM2_EP_OPEN_AFFINITY_SKIP;
	check("psm2_ep_open", psm2_ep_open(job, &options, ep, &own) || psm2_mq_init(*ep, PSM2_MQ_ORDERMASK_NONE, NULL, 0, &mq));
	check("swapping ids", write(wire, &own, sizeof(own)) != sizeof(own) || read(wire, &other, sizeof(other)) != sizeof(other));
	check("psm2_ep_connect", psm2_ep_connect(*ep, 1, &other, NULL, &error, peer, 0));
	return mq;
}

/* These return the time of count round trips. */

static double plain(psm2_mq_t mq, psm2_epaddr_t peer, int initiates, long count)
{
	double began = seconds();
	psm2_mq_req_t receive;

	while (count--) {
		psm2_mq_irecv(mq, TAG, ~0ull, 0, in, SIZE, NULL, &receive);
		if (initiates)
			psm2_mq_send(mq, peer, 0, TAG, out, SIZE);
		psm2_mq_wait(&receive, NULL);
		if (!initiates)
			psm2_mq_send(mq, peer, 0, TAG, out, SIZE);
	}
	return seconds() - began;
}

static void reap(psm2_mq_t mq, int requests)
{
	psm2_mq_status_t status;
	psm2_mq_req_t request;

	while (requests)
		requests -= psm2_mq_ipeek(mq, &request, NULL) == PSM2_OK && psm2_mq_test(&request, &status) == PSM2_OK;
}

static double alike(psm2_mq_t mq, psm2_epaddr_t peer, int initiates, long count)
{
	psm2_mq_req_t request;
	double total = 0;

	while (count--) {
		psm2_mq_irecv(mq, TAG, ~0ull, 0, in, SIZE, NULL, &request);
		double began = seconds();
		if (!initiates)
			reap(mq, 1);
		psm2_mq_isend(mq, peer, 0, TAG, out, SIZE, NULL, &request);
		reap(mq, initiates ? 2 : 1);
		total += seconds() - began;
	}
	return total;
}

int main(int argc, char **argv)
{
	psm2_epaddr_t peer;
	psm2_ep_t ep;
	int wire;

	check("reading COUNT and plain|alike", argc != 3 || atol(argv[1]) < 1);
	double (*exchange)(psm2_mq_t, psm2_epaddr_t, int, long) = strcmp(argv[2], "alike") ? plain : alike;
	long count = atol(argv[1]);
	pid_t responder = fork_responder(&wire);
	psm2_mq_t mq = join(wire, &ep, &peer);

	exchange(mq, peer, responder, WARM_UP);
	double total = exchange(mq, peer, responder, count);
	if (responder)
		printf("%g\n", total / (double)count);
	psm2_ep_close(ep, PSM2_EP_CLOSE_FORCE, 1);
	return await_responder(responder);
}
