/*
 * What a messaging library does for the messages package, which builds the data
 * path of transport.h on it. Such a library takes one message at a time, may have no room
 * for it, and may have one queue for all its peers.
 */
#ifndef MS_LIBRARY_H
#define MS_LIBRARY_H

#include <stddef.h>

#include "transport.h"

/* One end of a link, as its library needs to know it. */
struct ms_route {
	struct rp_conn base;
	uint32_t size;	  /* of the source, and of the sink */
	void *descriptor; /* the library's, for both */
	/* Where a queue is shared, receives match own_tag in all but the ignored bits. */
	uint64_t own_tag, ignored;
	uint64_t peer; /* the library's name for it */
	uint64_t remote_key, remote_source, remote_sink;
};

/* One message that the library has been given. */
struct ms_request {
	void *scratch[8]; /* the library's, until it reports on the request */
	struct ms_lane *lane;
	struct ms_request *next_free;
	bool receives, busy;
};

struct ms_message {
	enum rp_op op;
	uint32_t size;
	uint64_t tag;
	bool until_delivered;
	bool may_copy; /* it may be sent at once, with no report */
};

struct ms_report {
	struct ms_request *request;
	uint64_t tag; /* of a message that was received */
	enum rp_status status;
	const char *detail; /* static */
};

/* From send: the library copied the message, and did not use the request. */
#define MS_COPIED 1

/*
 * A library's own state begins with this. Only the rail's thread calls these. Each
 * returns a negated errno on failure, and -EAGAIN if it is to be called again later.
 */
struct ms_library {
	int (*send)(struct ms_library *, void *queue, const struct ms_route *, const struct ms_message *,
		    struct ms_request *);
	int (*receive)(struct ms_library *, void *queue, const struct ms_route *, struct ms_request *);
	/* Has a receive on a shared queue reported soon, unless a message has begun to fill it. */
	void (*cancel)(struct ms_library *, void *queue, struct ms_request *);
	/* Makes progress, and returns how many reports it stored: 0 only if there are none. */
	int (*reap)(struct ms_library *, struct ms_report *out, int room);
	/* Makes the next report turn the library's descriptor readable. NULL if it has none. */
	int (*arm)(struct ms_library *);
};

#endif
