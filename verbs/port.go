package verbs

// #include "wrappers.h"
import "C"

import (
	"encoding/binary"
	"fmt"
	"net/netip"
	"strings"
	"syscall"
	"unsafe"
)

// Port describes one port of a device at the moment it was queried.
type Port struct {
	Number         int
	Active         bool
	State          string // in words, such as "down" or "init"
	InfiniBand     bool   // the link layer; otherwise Ethernet, or EFA's own
	NeedsGRH       bool   // even InfiniBand packets must carry a global header
	LID            uint16
	MTU            int // the active MTU in bytes
	MaxMessage     int
	BytesPerSecond float64 // 0 if unknown
	GIDs           []GID   // without the table's holes
}

// GID is one entry of a port's GID table.
type GID struct {
	Index     int
	Value     netip.Addr // in its 16-byte form; IPv4 is mapped
	RoCEv2    bool
	Interface int // index of the network interface; 0 if none
}

// Port queries a port, numbered from 1.
func (d *Device) Port(number int) (Port, error) {
	if err := d.guard.Use(); err != nil {
		return Port{}, err
	}
	defer d.guard.Done()
	attr, err := d.queryPort(number)
	if err != nil {
		return Port{}, err
	}
	gids, err := d.gids(number, int(attr.gid_tbl_len))
	return Port{
		Number:         number,
		Active:         attr.state == C.IBV_PORT_ACTIVE,
		State:          strings.ToLower(strings.TrimPrefix(C.GoString(C.ibv_port_state_str(attr.state)), "PORT_")),
		InfiniBand:     attr.link_layer != C.IBV_LINK_LAYER_ETHERNET && d.Limits.Reliable,
		NeedsGRH:       attr.flags&C.IBV_QPF_GRH_REQUIRED != 0,
		LID:            uint16(attr.lid),
		MTU:            128 << attr.active_mtu,
		MaxMessage:     int(attr.max_msg_sz),
		BytesPerSecond: d.rate(number),
		GIDs:           gids,
	}, err
}

func (d *Device) queryPort(number int) (attr C.struct_ibv_port_attr, err error) {
	if number < 1 || number > d.Limits.Ports {
		return attr, fmt.Errorf("%w: %s has ports 1 to %d, not %d", syscall.EINVAL, d.Name, d.Limits.Ports, number)
	}
	err = check("ibv_query_port", C.query_port(d.context, C.uint8_t(number), &attr))
	return attr, err
}

// gidEntries asks for the whole device's table in one call, which fails with EINVAL
// if its valid entries do not fit. Nearly always a few do. No buffer fits every
// table, since the library passes at most 64 KiB, so the others are read one by one.
func (d *Device) gidEntries(port, tableLength int) ([]C.struct_ibv_gid_entry, error) {
	entries := make([]C.struct_ibv_gid_entry, 16)
	count := C.ibv_query_gid_table(d.context, &entries[0], C.size_t(len(entries)), 0)
	if count >= 0 {
		return entries[:count], nil
	}
	if count != -C.ssize_t(syscall.EINVAL) {
		return nil, check("ibv_query_gid_table", C.int(count))
	}
	entries = entries[:0]
	var entry C.struct_ibv_gid_entry
	for index := range tableLength {
		switch result := C.ibv_query_gid_ex(d.context, C.uint32_t(port), C.uint32_t(index), &entry, 0); result {
		case 0:
			entries = append(entries, entry)
		case C.int(syscall.ENODATA): // a hole
		default:
			return nil, check("ibv_query_gid_ex", result)
		}
	}
	return entries, nil
}

func (d *Device) gids(port, tableLength int) ([]GID, error) {
	entries, err := d.gidEntries(port, tableLength)
	if err != nil {
		return nil, err
	}
	var gids []GID
	for _, entry := range entries {
		value := netip.AddrFrom16(entry.gid)
		if int(entry.port_num) == port && !value.IsUnspecified() {
			gids = append(gids, GID{
				Index:     int(entry.gid_index),
				Value:     value,
				RoCEv2:    entry.gid_type == C.IBV_GID_TYPE_ROCE_V2,
				Interface: int(entry.ndev_ifindex),
			})
		}
	}
	return gids, nil
}

// PKeys returns a port's partition table, by index. Each entry may cost a query
// of the firmware.
func (d *Device) PKeys(port int) ([]uint16, error) {
	if err := d.guard.Use(); err != nil {
		return nil, err
	}
	defer d.guard.Done()
	attr, err := d.queryPort(port)
	if err != nil {
		return nil, err
	}
	keys := make([]uint16, attr.pkey_tbl_len)
	for index := range keys {
		keys[index], err = d.queryPKey(port, index)
		if err != nil {
			return nil, err
		}
	}
	return keys, nil
}

// PKey returns one entry of a port's partition table.
func (d *Device) PKey(port, index int) (uint16, error) {
	if err := d.guard.Use(); err != nil {
		return 0, err
	}
	defer d.guard.Done()
	return d.queryPKey(port, index)
}

func (d *Device) queryPKey(port, index int) (uint16, error) {
	var key [2]byte
	result, errno := C.ibv_query_pkey(d.context, C.uint8_t(port), C.int(index), (*C.__be16)(unsafe.Pointer(&key)))
	if result != 0 {
		return 0, failed("ibv_query_pkey", errno)
	}
	return binary.BigEndian.Uint16(key[:]), nil
}
