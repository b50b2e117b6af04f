package triage

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/text/format"
)

// What a place does for each cause, and the command that shows it on a host.
var causeWordings = map[api.Cause]struct{ does, shows string }{
	api.DuplicateAddress: {"has an address that another machine answers for", "ip -brief address"},
	api.AddressFamily:    {"has no address family in common with its peers", "ip -brief address"},
	api.NoRoute:          {"has no route to its peers", "ip route show table all"},
	api.WrongNeighbour:   {"has a fault of ARP or neighbour discovery", "ip neighbour"},
	api.Miscabled:        {"is cabled to the wrong network", "ip -brief address"},
	api.SmallMTU:         {"has too small an MTU on the way to its peers", "ip route show table all"},
	api.OtherNamespace:   {"has an interface outside its daemon's network namespace", "rdma link"},
}

// hostFault is what the hosts at the ends of a route showed while it failed.
type hostFault struct {
	*api.HostFault
	route
	span
}

// culprit is the port whose host is at fault, or noPort if the route cannot tell.
func (h hostFault) culprit() int32 {
	switch h.Side {
	case api.Initiator:
		return h.from
	case api.Responder:
		return h.to
	default:
		return noPort
	}
}

// nameCauses gives the failures that have been placed the causes that their hosts found.
func (j *judge) nameCauses() {
	duplicates := j.duplicates()
	for _, f := range j.findings {
		if f.Symptom != Down && f.Symptom != LargeOnly || j.nameNamespace(f) || f.explained == nil {
			continue
		}
		if i := slices.IndexFunc(duplicates, func(d duplicate) bool { return d.explains(f) }); i >= 0 {
			j.nameDuplicate(f, duplicates[i])
			continue
		}
		j.nameHostFault(f)
		j.nameNeverWorked(f)
	}
}

func (j *judge) setCause(f *finding, cause api.Cause, node string, details ...string) {
	wording := causeWordings[cause]
	f.Symptom, f.Cause, f.Direction = Config, cause, ""
	f.does, f.did = wording.does, pastTense.Replace(wording.does)
	f.Evidence, f.Next = slices.Clone(details), onNode(node, strings.Fields(wording.shows)...)
	if f.explained != nil {
		f.Evidence = append(f.Evidence, "that fails "+format.Plural(f.weight(), "route")+"; "+cause.Remedy())
	}
}

func (j *judge) nameNamespace(f *finding) bool {
	if f.Scope != ScopeNode && f.Scope != ScopeRail || !f.isOpen() {
		return false
	}
	report := j.nodes[j.nodeIndex[f.Node]].Report
	if report == nil {
		return false
	}
	var details []string
	if f.Scope == ScopeNode {
		details = slices.Clone(report.Problems)
	}
	for _, rail := range report.Rails {
		if f.Scope == ScopeNode || rail.Name == f.Rail {
			details = append(details, rail.Detail)
		}
	}
	if !slices.ContainsFunc(details, api.IsOtherNamespace) {
		return false
	}
	details = slices.DeleteFunc(details, func(detail string) bool { return detail == "" })
	j.setCause(f, api.OtherNamespace, f.Node)
	f.Evidence = details // they end with the remedy
	return true
}

// hostFaults has the latest of each of a finding's routes that has any.
func (f *finding) hostFaults() (faults []hostFault) {
	for _, o := range f.explained.observations {
		for _, e := range slices.Backward(o.episodes) {
			if e.Host != nil {
				faults = append(faults, hostFault{e.Host, o.route, o.span})
				break
			}
		}
	}
	slices.SortStableFunc(faults, func(a, b hostFault) int { return strings.Compare(a.Detail, b.Detail) })
	return faults
}

// nameHostFault takes a cause that nearly all routes show. One that only some show does not explain the rest.
func (j *judge) nameHostFault(f *finding) {
	byCause, inspected := map[api.Cause][]hostFault{}, 0
	for _, fault := range f.hostFaults() {
		byCause[fault.Cause] = append(byCause[fault.Cause], fault)
	}
	for _, o := range f.explained.observations {
		if !j.ports[o.from].isOfFirstRelease() && !j.ports[o.to].isOfFirstRelease() {
			inspected++
		}
	}
	for _, cause := range slices.Sorted(maps.Keys(byCause)) {
		faults := byCause[cause]
		if _, known := causeWordings[cause]; known && float64(len(faults)) >= whole*float64(inspected) {
			j.blameHost(f, faults)
			return
		}
	}
	for _, cause := range slices.Sorted(maps.Keys(byCause)) {
		routes := format.Plural(len(byCause[cause]), "route")
		f.Evidence = append(f.Evidence, byCause[cause][0].Detail+" (the like on "+routes+")")
	}
}

// isOfFirstRelease reports whether a port's daemon is too old to read its host's network.
func (p *port) isOfFirstRelease() bool {
	return p.described != nil && p.described.Up && p.described.ID == ""
}

func (j *judge) blameHost(f *finding, faults []hostFault) {
	first := faults[0]
	isOther := func(h hostFault) bool { return h.culprit() != first.culprit() }
	isOfOtherNode := func(h hostFault) bool {
		return h.culprit() == noPort || j.nodeAt(h.culprit()) != j.nodeAt(first.culprit())
	}
	switch {
	case first.culprit() == noPort || slices.ContainsFunc(faults, isOfOtherNode):
	case slices.ContainsFunc(faults, isOther):
		f.Place, f.Alternatives = Place{Scope: ScopeNode, Node: j.nodeAt(first.culprit()).Name}, nil
	default:
		f.Place, f.Alternatives = j.place(part{level: portLevel, a: first.culprit()}), nil
	}
	details := make([]string, len(faults))
	for i, fault := range faults {
		details[i] = fault.Detail
	}
	const shown = 2
	details = slices.Compact(details)
	j.setCause(f, first.Cause, cmp.Or(f.Node, j.nodeAt(first.from).Name), details[:min(len(details), shown)]...)
	if f.Node == "" {
		f.does, f.did = withoutPeers.Replace(f.does), withoutPeers.Replace(f.did)
	}
	if first.Cause == api.Miscabled && f.Scope == ScopeNode {
		j.nameExchange(f, faults)
	}
}

// withoutPeers is for a place that holds both ends of its routes.
var withoutPeers = strings.NewReplacer(" with its peers", "", " to its peers", " between its ports")

// nameExchange is for a node with two ports, of which each is reached in place of the other.
func (j *judge) nameExchange(f *finding, faults []hostFault) {
	reached := map[string]string{}
	for _, fault := range faults {
		if j.nodeAt(fault.to).Name == f.Node && fault.Reached != "" {
			reached[j.railAt(fault.to)] = fault.Reached
		}
	}
	ports := slices.Sorted(maps.Keys(reached))
	if len(ports) == 2 && reached[ports[0]] == ports[1] && reached[ports[1]] == ports[0] {
		f.subject = fmt.Sprintf("%s's %s and %s", f.Node, ports[0], ports[1])
		f.does, f.did = "are cabled to each other's networks", "were cabled to each other's networks"
	}
}

// nameNeverWorked is for a discovered rail on which nothing has ever passed, beside one that works.
func (j *judge) nameNeverWorked(f *finding) {
	rail := j.ports[f.explained.observations[0].from].rail
	if f.explained.level.spansRails() || f.explained.symptom != Down {
		return
	}
	var ports []int32
	anyOtherWorked := false
	for i := range int32(len(j.ports)) {
		switch p := &j.ports[i]; {
		case p.described == nil || p.described.NoPartner:
		case p.rail != rail:
			anyOtherWorked = anyOtherWorked || !p.described.NeverWorked
		case !p.described.NeverWorked || !p.described.Discovered:
			return
		default:
			ports = append(ports, i)
		}
	}
	if !anyOtherWorked || len(ports) < 2 {
		return
	}
	if f.Cause == "" {
		f.Cause, f.does, f.did = api.NeverWorked, "has never worked", "had never worked"
	}
	f.Evidence = append(f.Evidence, "no probe has passed on this rail, as far back as its daemons remember; "+
		"if it is not meant to carry RDMA, add "+j.excludeLine(ports))
}
