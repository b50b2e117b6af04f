package triage

import "cmp"

// addEnds says what a ticket needs of a finding's place.
func (j *judge) addEnds(f *finding) {
	switch p, isWired := j.wired[f.Place]; {
	case isWired && p.level == switchLevel:
		f.Ends = []End{{Switch: f.Switch}}
	case isWired:
		for _, end := range j.cables[p.a].ends {
			f.Ends = append(f.Ends, End{Switch: j.switches[end.at].name, Port: end.port, Address: end.address})
		}
	case f.Scope == ScopeRail:
		f.Ends = j.endsOfPort(f.Node, f.Rail)
		for _, end := range f.Ends {
			if end.Switch != "" {
				f.Evidence = append(f.Evidence, end.plug())
			}
		}
	case f.Src != "" && f.Rail != "":
		for _, node := range [...]string{f.Src, f.Dst} {
			ends := j.endsOfPort(node, f.Rail)
			f.Ends = append(f.Ends, ends[:min(len(ends), 1)]...)
		}
	}
}

// endsOfPort has one for each of the first two cables of a bond.
func (j *judge) endsOfPort(node, railName string) (ends []End) {
	port := j.knownPort(node, railName)
	if port == noPort || j.ports[port].described == nil {
		return nil
	}
	rail := j.ports[port].described
	end := End{Node: node, Rail: railName, Interface: rail.Interface, MAC: rail.NIC.MAC, PCI: rail.NIC.PCI}
	if len(rail.Addresses) > 0 {
		_ = end.Address.UnmarshalText([]byte(rail.Addresses[0])) // what is no address is left out
	}
	if len(rail.NIC.Cables) == 0 {
		return []End{end}
	}
	for _, c := range rail.NIC.Cables[:min(len(rail.NIC.Cables), 2)] {
		end.Interface, end.Switch, end.Port = cmp.Or(c.Interface, rail.Interface), c.Switch, c.Port
		ends = append(ends, end)
	}
	return ends
}

func (e End) plug() string {
	sentence := cmp.Or(e.Interface, "it") + " is plugged into switch " + e.Switch
	if e.Port != "" {
		sentence += ", port " + e.Port
	}
	return sentence
}
