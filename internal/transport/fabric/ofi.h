#ifndef OFI_H
#define OFI_H

#include <stdlib.h>

#include <rdma/fabric.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>

#include "library.h"

/* The few functions that libfabric exports. All else is reached through its objects. */
struct ofi_exports {
	typeof(fi_getinfo) *getinfo;
	typeof(fi_dupinfo) *dupinfo;
	typeof(fi_freeinfo) *freeinfo;
	typeof(fi_fabric) *fabric;
	typeof(fi_strerror) *strerror;
	typeof(fi_version) *version;
};

extern struct ofi_exports ofi;

static inline int ofi_getinfo(uint32_t version, uint64_t flags, const struct fi_info *hints, struct fi_info **list)
{
	return ofi.getinfo(version, NULL, NULL, flags, hints, list);
}

static inline uint32_t ofi_version(void) { return ofi.version(); }
static inline struct fi_info *ofi_dupinfo(const struct fi_info *info) { return ofi.dupinfo(info); }
static inline void ofi_freeinfo(struct fi_info *list) { ofi.freeinfo(list); }
static inline const char *ofi_strerror(int error) { return ofi.strerror(error); }

static inline int ofi_fabric(struct fi_info *info, struct fid_fabric **fabric)
{
	return ofi.fabric(info->fabric_attr, fabric, NULL);
}

struct ofi_rail {
	struct ms_library base;
	struct fid_fabric *fabric;
	struct fid_cq *cq;
	bool tagged;   /* one datagram endpoint carries every link */
	bool on_verbs; /* a failure comes with an enum ibv_wc_status */
	bool on_efa;
	uint32_t efa_failures; /* Go reads it atomically */
};

/* Returns NULL if memory is short. free() undoes it. */
struct ofi_rail *ofi_rail_new(bool tagged, bool on_verbs, bool waitable);

/* One event of an event queue, with room for a connection request's data. */
struct ofi_event {
	uint32_t type;
	int error; /* if it is not 0, only fid is set */
	fid_t fid;
	struct fi_info *request; /* the reader's to free */
	size_t length;
	uint8_t data[256];
};

/* Returns 0, or a negated error: -FI_EAGAIN if there is none. */
int ofi_next_event(struct fid_eq *queue, struct ofi_event *event);

#endif
