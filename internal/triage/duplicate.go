package triage

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
)

// duplicate is an address that failing links have shown to be on several nodes.
type duplicate struct {
	address string
	owners  []int32 // ports, by their nodes' names
	span
}

func (j *judge) duplicates() (found []duplicate) {
	for _, f := range j.findings {
		if f.explained == nil {
			continue
		}
		for _, fault := range f.hostFaults() {
			if fault.Cause != api.DuplicateAddress {
				continue
			}
			address, owners := fault.To, []int32{fault.culprit()}
			switch fault.Side {
			case api.Initiator:
				address = fault.From
			case api.Responder:
			default:
				owners = []int32{fault.from, fault.to}
			}
			i := slices.IndexFunc(found, func(d duplicate) bool { return d.address == address })
			if i < 0 {
				i = len(found)
				found = append(found, duplicate{address, j.ownersOf(address), fault.span})
			}
			found[i].owners, found[i].span = append(found[i].owners, owners...), found[i].joined(fault.span)
		}
	}
	for i := range found {
		owners := found[i].owners
		slices.SortFunc(owners, func(a, b int32) int { return strings.Compare(j.nodeAt(a).Name, j.nodeAt(b).Name) })
		found[i].owners = slices.CompactFunc(owners, func(a, b int32) bool { return j.nodeAt(a) == j.nodeAt(b) })
	}
	return slices.DeleteFunc(found, func(d duplicate) bool { return len(d.owners) < 2 })
}

func (g *graph) ownersOf(address string) (ports []int32) {
	for i := range int32(len(g.ports)) {
		if rail := g.ports[i].described; rail != nil && rail.Up && slices.Contains(rail.Addresses, address) {
			ports = append(ports, i)
		}
	}
	return ports
}

// explains reports whether every route of a finding touches a port that has the address.
func (d duplicate) explains(f *finding) bool {
	isElsewhere := func(o *observation) bool {
		return !slices.Contains(d.owners, o.from) && !slices.Contains(d.owners, o.to)
	}
	return d.overlaps(f.span) && !slices.ContainsFunc(f.explained.observations, isElsewhere)
}

// nameDuplicate blames both owners. The one that fails is only the one that lost the race for ARP.
func (j *judge) nameDuplicate(f *finding, d duplicate) {
	first, second := j.place(part{level: portLevel, a: d.owners[0]}), j.place(part{level: portLevel, a: d.owners[1]})
	f.Place, f.Alternatives = Place{Scope: ScopePair, Src: first.Node, Dst: second.Node, Rail: first.Rail}, nil
	j.setCause(f, api.DuplicateAddress, second.Node, "peers send to whichever of them answered ARP")
	f.subject = fmt.Sprint(first, " and ", second)
	f.does, f.did = "both have "+d.address, "both had "+d.address
	for _, port := range d.owners[2:min(len(d.owners), 2+fewPorts)] {
		f.Evidence = append(f.Evidence, fmt.Sprint(j.place(part{level: portLevel, a: port}), " has it too"))
	}
}
