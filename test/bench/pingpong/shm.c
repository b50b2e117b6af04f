/*
 * A ping-pong over libfabric's shm provider, in short runs as a schedule makes them.
 *
 *   shm RUNS
 *
 * Both ends sleep between runs. It prints the median round trip.
 */
#include <string.h>

#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>

#include "common.h"

/* These are the daemon's own figures. */
#define PAUSE_US 250000
#define POLL_US 2000
#define UNTIMED 17
#define SAMPLES 5

static struct fid_cq *queue;
static struct fid_ep *ep;
static fi_addr_t peer;

static void join(int wire)
{
	struct fi_info *hints = fi_allocinfo(), *info;
	char own[FI_NAME_MAX] = "", other[FI_NAME_MAX];
	size_t length = sizeof(own);
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_av *addresses;

	check("fi_allocinfo", !hints);
	hints->caps = FI_MSG;
	hints->ep_attr->type = FI_EP_RDM;
	hints->fabric_attr->prov_name = strdup("shm");
	check("fi_getinfo", fi_getinfo(FI_VERSION(1, 11), NULL, NULL, 0, hints, &info));
	check("fi_domain", fi_fabric(info->fabric_attr, &fabric, NULL) || fi_domain(fabric, info, &domain, NULL));
	check("fi_cq_open", fi_cq_open(domain, &(struct fi_cq_attr){.format = FI_CQ_FORMAT_CONTEXT}, &queue, NULL));
	check("fi_av_open", fi_av_open(domain, &(struct fi_av_attr){0}, &addresses, NULL));
	check("fi_endpoint", fi_endpoint(domain, info, &ep, NULL));
	check("fi_ep_bind", fi_ep_bind(ep, &addresses->fid, 0) || fi_ep_bind(ep, &queue->fid, FI_TRANSMIT | FI_RECV));
	check("fi_enable", fi_enable(ep) || fi_getname(&ep->fid, own, &length));
	check("swapping names", write(wire, own, sizeof(own)) != sizeof(own) || read(wire, other, sizeof(other)) != sizeof(other));
	check("fi_av_insert", fi_av_insert(addresses, other, 1, &peer, 0, NULL) != 1);
}

static void post_receive(void)
{
	check("fi_recv", fi_recv(ep, in, SIZE, NULL, FI_ADDR_UNSPEC, NULL) != 0);
}

static void send_message(void)
{
	ssize_t result;

	while ((result = fi_inject(ep, out, SIZE, peer)) == -FI_EAGAIN)
		fi_cq_read(queue, NULL, 0);
	check("fi_inject", result != 0);
}

static void await_message(int sleeps)
{
	struct fi_cq_entry entry;
	ssize_t result;

	while ((result = fi_cq_read(queue, &entry, 1)) == -FI_EAGAIN)
		if (sleeps)
			usleep(POLL_US);
	check("fi_cq_read", result != 1);
}

static void answer_run(void)
{
	for (int i = 0; i < UNTIMED + SAMPLES; i++) {
		post_receive();
		await_message(i == 0);
		send_message();
	}
}

static void time_run(double *samples)
{
	usleep(PAUSE_US);
	for (int i = -UNTIMED; i < SAMPLES; i++) {
		post_receive();
		double began = seconds();
		send_message();
		await_message(0);
		if (i >= 0)
			samples[i] = seconds() - began;
	}
}

static int compare(const void *a, const void *b)
{
	return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

int main(int argc, char **argv)
{
	int wire;

	check("reading RUNS", argc != 2 || atoi(argv[1]) < 1);
	size_t count = (size_t)atoi(argv[1]) * SAMPLES;
	double samples[count];
	pid_t responder = fork_responder(&wire);

	join(wire);
	for (size_t taken = 0; taken < count; taken += SAMPLES) {
		if (responder)
			time_run(samples + taken);
		else
			answer_run();
	}
	if (responder) {
		qsort(samples, count, sizeof(*samples), compare);
		printf("%g\n", samples[count / 2]);
	}
	fi_close(&ep->fid);
	return await_responder(responder);
}
