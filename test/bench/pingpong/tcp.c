/*
 * A ping-pong over libfabric's tcp provider, between two processes on loopback.
 *
 *   tcp COUNT
 *
 * Both poll, and it prints the mean. As in the daemon, the completion queue has a
 * descriptor that an epoll set watches, and the process has more than one thread.
 */
#include <netinet/in.h>
#include <pthread.h>
#include <string.h>
#include <sys/epoll.h>

#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>

#include "common.h"

#define PATIENCE_MS 10000

static struct fid_fabric *fabric;
static struct fid_eq *events;
static struct fid_cq *queue;

static struct fi_info *find_provider(void)
{
	struct fi_info *hints = fi_allocinfo(), *info;

	check("fi_allocinfo", !hints);
	hints->caps = FI_MSG;
	hints->addr_format = FI_SOCKADDR_IN;
	hints->domain_attr->threading = FI_THREAD_SAFE;
	hints->ep_attr->type = FI_EP_MSG;
	hints->fabric_attr->prov_name = strdup("tcp");
	check("fi_getinfo", fi_getinfo(FI_VERSION(1, 11), "127.0.0.1", NULL, FI_SOURCE, hints, &info));
	return info;
}

static struct fi_info *await_event(uint32_t want)
{
	struct fi_eq_cm_entry entry;
	uint32_t event;

	check("fi_eq_sread", fi_eq_sread(events, &event, &entry, sizeof(entry), PATIENCE_MS, 0) < 0 || event != want);
	return entry.info;
}

static struct fid_ep *open_endpoint(struct fi_info *info)
{
	struct fi_cq_attr attributes = {.format = FI_CQ_FORMAT_CONTEXT, .wait_obj = FI_WAIT_FD};
	struct fid_domain *domain;
	struct fid_ep *ep;

	check("fi_domain", fi_domain(fabric, info, &domain, NULL));
	check("fi_cq_open", fi_cq_open(domain, &attributes, &queue, NULL));
	check("fi_endpoint", fi_endpoint(domain, info, &ep, NULL));
	check("fi_ep_bind", fi_ep_bind(ep, &events->fid, 0) || fi_ep_bind(ep, &queue->fid, FI_TRANSMIT | FI_RECV));
	check("fi_enable", fi_enable(ep));
	return ep;
}

static struct fid_ep *join(int wire, int initiates)
{
	struct fi_info *info = find_provider();
	struct sockaddr_in address;
	size_t length = sizeof(address);
	struct fid_pep *listener;
	struct fid_ep *ep;

	check("fi_fabric", fi_fabric(info->fabric_attr, &fabric, NULL));
	check("fi_eq_open", fi_eq_open(fabric, &(struct fi_eq_attr){.wait_obj = FI_WAIT_FD}, &events, NULL));
	if (initiates) {
		check("reading the address", read(wire, &address, length) != sizeof(address));
		ep = open_endpoint(info);
		check("fi_connect", fi_connect(ep, &address, NULL, 0));
	} else {
		check("fi_passive_ep", fi_passive_ep(fabric, info, &listener, NULL));
		check("fi_listen", fi_pep_bind(listener, &events->fid, 0) || fi_listen(listener));
		check("fi_getname", fi_getname(&listener->fid, &address, &length));
		check("writing the address", write(wire, &address, length) != sizeof(address));
		ep = open_endpoint(await_event(FI_CONNREQ));
		check("fi_accept", fi_accept(ep, NULL, 0));
	}
	await_event(FI_CONNECTED);
	return ep;
}

/* The daemon's set likewise asks for no event during a run. */
static void *watch_queue(void *unused)
{
	struct epoll_event event = {0};
	int set = epoll_create1(0), descriptor;

	check("fi_control", set < 0 || fi_control(&queue->fid, FI_GETWAIT, &descriptor));
	check("epoll_ctl", epoll_ctl(set, EPOLL_CTL_ADD, descriptor, &event));
	epoll_wait(set, &event, 1, -1);
	return unused;
}

/* Returns the time of count round trips. */
static double exchange(struct fid_ep *ep, int initiates, long count)
{
	double began = seconds();
	struct fi_cq_entry entry;
	ssize_t result;

	while (count--) {
		check("fi_recv", fi_recv(ep, in, SIZE, NULL, FI_ADDR_UNSPEC, NULL) != 0);
		check("fi_inject", initiates && fi_inject(ep, out, SIZE, FI_ADDR_UNSPEC));
		do
			result = fi_cq_read(queue, &entry, 1);
		while (result == -FI_EAGAIN);
		check("fi_cq_read", result != 1);
		check("fi_inject", !initiates && fi_inject(ep, out, SIZE, FI_ADDR_UNSPEC));
	}
	return seconds() - began;
}

int main(int argc, char **argv)
{
	pthread_t watcher;
	int wire;

	check("reading COUNT", argc != 2 || atol(argv[1]) < 1);
	long count = atol(argv[1]);
	pid_t responder = fork_responder(&wire);
	struct fid_ep *ep = join(wire, responder);

	check("pthread_create", pthread_create(&watcher, NULL, watch_queue, NULL));
	exchange(ep, responder, WARM_UP);
	double total = exchange(ep, responder, count);
	if (responder)
		printf("%g\n", total / (double)count);
	return await_responder(responder);
}
