package triage

import (
	"cmp"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// direction follows the data, which in a read flows against the route. For loss it goes by the port's
// duplicates: a request arrives twice only if the answer, on its way out, was lost.
func (in *inference) direction(e *explanation) Direction {
	switch {
	case e.level == cableLevel:
		return [...]Direction{Both, Out, In}[e.side]
	case e.level > nodeLevel, e.symptom == Down, e.symptom == Latency, e.symptom == CM:
		return ""
	case e.symptom == Loss:
		return in.directionOfLoss(e)
	case e.side == bothSides:
		return Both
	}
	reads := 0
	for _, o := range e.observations {
		switch o.episodes[0].bundle.Op {
		case "":
			return ""
		case probe.Read:
			reads++
		}
	}
	fromIt := e.side == outbound || e.level <= pairLevel // a pair is named from its prober
	switch {
	case reads > 0 && reads < len(e.observations):
		return Both
	case fromIt == (reads == 0):
		return Out
	default:
		return In
	}
}

// leastDuplicates is how many it takes to tell the direction of loss.
const leastDuplicates = 8

func (in *inference) directionOfLoss(e *explanation) Direction {
	if e.level != portLevel || !e.isConfirmed() || in.nodeAt(e.a).Report == nil {
		return ""
	}
	duplicates := map[int32]float64{} // by the port that answered
	for _, o := range e.observations {
		duplicates[o.to] = 0
	}
	atPeers := 0.0
	for port := range duplicates {
		for _, d := range in.ports[port].own[api.Duplicated] {
			shared := span{max(d.began, e.began), min(d.ended, e.ended)}.length()
			duplicates[port] += float64(d.Count) * max(0, shared) / max(d.length(), shared, 1e-3)
		}
		if port != e.a {
			atPeers += duplicates[port]
		}
	}
	switch atPort := duplicates[e.a]; {
	case atPort+atPeers < leastDuplicates:
		return ""
	case atPort > alike*atPeers:
		return Out
	case atPeers > alike*atPort:
		return In
	default:
		return Both
	}
}

// flow says the direction in words.
func (f *finding) flow() string {
	if f.Direction != In && f.Direction != Out {
		return ""
	}
	if f.Scope == ScopeCable {
		return "the packets that suffer are those towards " + map[Direction]string{In: f.Switch, Out: f.FarSwitch}[f.Direction]
	}
	way := map[Direction]string{In: "towards ", Out: "from "}[f.Direction] + cmp.Or(f.Node, f.Src)
	return map[Symptom]string{
		LargeOnly: "large packets " + way + " are lost", Loss: "the lost packets are those " + way,
		Bandwidth: "the slow direction is " + way,
	}[f.Symptom]
}
