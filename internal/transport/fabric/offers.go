//go:build fabric

package fabric

// #include "ofi.h"
import "C"

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/rdmaprobed/rdmaprobed/internal/transport"
)

// offer is one entry of what fi_getinfo lists.
type offer struct {
	entry                     *C.struct_fi_info
	provider, domain, adapter string
	address                   netip.Addr // invalid unless it has an IP address
	iface                     transport.Interface
}

// kinds are the kinds of endpoint that a rail can use, best first.
var kinds = []struct {
	endpoint     C.enum_fi_ep_type
	capabilities C.uint64_t
}{
	{C.FI_EP_MSG, C.FI_MSG | C.FI_RMA}, {C.FI_EP_MSG, C.FI_MSG},
	{C.FI_EP_RDM, C.FI_TAGGED | C.FI_RMA}, {C.FI_EP_RDM, C.FI_TAGGED},
}

// chooser picks, of libfabric's offers, the one that a rail's settings ask for.
type chooser struct{ transport.Settings }

// choose returns a copy of the best offer that the settings allow, and describes it.
func (s chooser) choose() (*C.struct_fi_info, transport.Info, error) {
	interfaces, err := transport.Interfaces(func(transport.Interface) bool { return true })
	if err != nil {
		return nil, transport.Info{}, err
	}
	for _, kind := range kinds {
		list := s.ask(kind.endpoint, kind.capabilities)
		defer C.ofi_freeinfo(list)
		offers := s.usable(list, interfaces)
		if len(offers) == 0 {
			continue
		}
		chosen := slices.DeleteFunc(slices.Clone(offers), func(o offer) bool { return !s.selects(o) })
		if len(chosen) == 0 {
			return nil, transport.Info{}, fmt.Errorf("provider %s has nothing that is up and that the rail selects; "+
				"it offers %s", s.Provider, listed(offers))
		}
		info := s.describe(chosen)
		copied := s.copyOffer(chosen[0], &info)
		return copied, info, nil
	}
	return nil, transport.Info{}, s.explainNoOffer()
}

// ask returns the offers of one kind, or nil. The hints list every mode that this package supports.
func (s chooser) ask(endpoint C.enum_fi_ep_type, capabilities C.uint64_t) (list *C.struct_fi_info) {
	hints := C.ofi_dupinfo(nil)
	defer C.ofi_freeinfo(hints)
	hints.caps = capabilities
	hints.mode = C.FI_CONTEXT | C.FI_CONTEXT2
	hints.ep_attr._type = endpoint
	hints.fabric_attr.prov_name = C.CString(s.Provider)
	hints.domain_attr.threading = C.FI_THREAD_SAFE
	hints.domain_attr.resource_mgmt = C.FI_RM_ENABLED
	hints.domain_attr.mr_mode = C.FI_MR_LOCAL | C.FI_MR_VIRT_ADDR | C.FI_MR_ALLOCATED | C.FI_MR_PROV_KEY
	if endpoint == C.FI_EP_RDM {
		hints.domain_attr.mr_mode |= C.FI_MR_ENDPOINT
	}
	version := interfaceVersion(s.Provider, uint32(C.ofi_version()))
	if C.ofi_getinfo(C.uint32_t(version), 0, hints, &list) != 0 {
		return nil
	}
	return list
}

// usable leaves out what libfabric would layer on the provider unasked.
func (s chooser) usable(list *C.struct_fi_info, interfaces []transport.Interface) (offers []offer) {
	for entry := list; entry != nil; entry = entry.next {
		o := offer{
			entry:    entry,
			provider: C.GoString(entry.fabric_attr.prov_name),
			domain:   C.GoString(entry.domain_attr.name),
		}
		if entry.nic != nil && entry.nic.device_attr != nil {
			o.adapter = C.GoString(entry.nic.device_attr.name)
		}
		o.address = addressOf(entry.addr_format, entry.src_addr).Addr()
		for _, iface := range interfaces {
			if slices.ContainsFunc(iface.Addresses, func(p netip.Prefix) bool { return p.Addr() == o.address }) {
				o.iface = iface
			}
		}
		xrc := entry.ep_attr.protocol == C.FI_PROTO_RDMA_CM_IB_XRC
		if strings.EqualFold(o.provider, s.Provider) && !xrc && (o.address.IsValid() || !o.connected()) {
			offers = append(offers, o)
		}
	}
	return offers
}

func (o offer) connected() bool { return o.entry.ep_attr._type == C.FI_EP_MSG }

func (s chooser) selects(o offer) bool {
	if s.Device != "" && s.Device != o.domain && s.Device != o.adapter {
		return false
	}
	if !o.address.IsValid() {
		return s.Interface == "" && !s.Subnet.IsValid()
	}
	scoped := o.address.Is6() && o.address.IsLinkLocalUnicast()
	return o.iface.Up && !scoped && s.Allows(o.address) && (s.Interface == "" || s.Interface == o.iface.Name)
}

// describe takes the first offer, with the addresses of all on its interface.
func (s chooser) describe(chosen []offer) transport.Info {
	const infiniBandAddressBytes = 20
	first := chosen[0]
	info := transport.Info{
		Provider: first.provider, Device: first.domain, Interface: first.iface.Name,
		BytesPerSecond: first.iface.BytesPerSecond(),
		Connect:        transport.ConnectExchange, Ops: transport.Send, NeedsPolling: !isVerbs(first.entry),
	}
	if first.connected() {
		info.Connect = transport.ConnectCM
	}
	if first.entry.caps&C.FI_RMA != 0 {
		info.Ops |= transport.Write | transport.Read
	}
	if first.adapter != "" {
		info.Device = first.adapter
		info.Port = first.iface.Port()
	}
	if nic := first.entry.nic; nic != nil && nic.link_attr != nil && nic.link_attr.speed > 0 {
		info.BytesPerSecond = float64(nic.link_attr.speed) / 8
	}
	if len(first.iface.Hardware) == infiniBandAddressBytes {
		info.LinkLayer = transport.InfiniBand
	}
	for _, prefix := range first.iface.Addresses {
		offersIt := func(o offer) bool { return o.domain == first.domain && o.address == prefix.Addr() }
		if slices.ContainsFunc(chosen, offersIt) {
			info.Addresses = append(info.Addresses, prefix)
		}
	}
	slices.SortStableFunc(info.Addresses, transport.IPv4First)
	return info
}

// copyOffer copies an offer. If that is over sockets and the rail selects nothing, the
// rail uses the control connection's address, as a tcp rail does; info then says so.
func (s chooser) copyOffer(o offer, info *transport.Info) *C.struct_fi_info {
	copied := C.ofi_dupinfo(o.entry)
	if o.domain != o.iface.Name || s.Selector != (transport.Selector{}) || !o.connected() && !s.ControlHost.IsValid() {
		return copied
	}
	info.Device, info.Interface, info.LinkLayer, info.BytesPerSecond = "", "", "", 0
	info.Addresses = []netip.Prefix{netip.PrefixFrom(netip.IPv4Unspecified(), 0)}
	if !o.connected() {
		setSource(copied, s.ControlHost)
	}
	return copied
}

// isVerbs reports whether the endpoints are queue pairs, which need no software to move data.
func isVerbs(info *C.struct_fi_info) bool {
	return info.ep_attr.protocol == C.FI_PROTO_RDMA_CM_IB_RC || info.ep_attr.protocol == C.FI_PROTO_IWARP
}

func listed(offers []offer) string {
	var names []string
	for _, o := range offers {
		name := o.domain
		if o.address.IsValid() {
			name += " with " + o.address.String()
		}
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return strings.Join(names, ", ")
}

func (s chooser) explainNoOffer() error {
	var list *C.struct_fi_info
	if err := check("fi_getinfo", C.ofi_getinfo(oldestInterface, C.FI_PROV_ATTR_ONLY, nil, &list)); err != nil {
		return err
	}
	defer C.ofi_freeinfo(list)
	var present []string
	for entry := list; entry != nil; entry = entry.next {
		if name := C.GoString(entry.fabric_attr.prov_name); !strings.HasPrefix(name, "ofi_hook_") {
			present = append(present, name)
		}
	}
	slices.Sort(present)
	for layer := range strings.SplitSeq(strings.ToLower(s.Provider), ";") {
		if !slices.Contains(present, layer) {
			return fmt.Errorf("this libfabric has no provider %q; choose from %s", layer, strings.Join(present, ", "))
		}
	}
	return fmt.Errorf("provider %s finds no adapter with connected or reliable datagram endpoints; "+
		"see `fi_info -p '%[1]s'` and restart once that lists one, or choose from %s",
		s.Provider, strings.Join(present, ", "))
}
