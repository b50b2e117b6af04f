#ifndef TCP_DATAPATH_H
#define TCP_DATAPATH_H

#include <stddef.h>

#include "transport.h"

struct tcp_endpoint;
struct tcp_conn;

/* Any thread may call these. The _new functions return NULL with errno set. */

struct tcp_endpoint *tcp_endpoint_new(void);
/* An epoll descriptor that is readable when polling would make progress. */
int tcp_endpoint_fd(const struct tcp_endpoint *endpoint);
void tcp_endpoint_free(struct tcp_endpoint *endpoint);

/* Messages are copied to the sink only if they will be inspected. */
struct tcp_conn *tcp_conn_new(struct tcp_endpoint *endpoint, uint32_t lanes, uint32_t depth, uint32_t size,
			      bool inspected);
/* Gives a lane its own duplicate of a connected, non-blocking socket. Returns 0 or -1. */
int tcp_conn_adopt(struct tcp_conn *conn, uint32_t lane, int socket);
/* Returns a lane's socket, which the connection keeps, or -1. */
int tcp_conn_socket(const struct tcp_conn *conn, uint32_t lane);
void tcp_conn_free(struct tcp_conn *conn);

#endif
