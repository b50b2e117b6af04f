package main

import (
	"testing"
	"time"
)

const minute = time.Minute

// A scenario lists every alert that fires at any time in it, as a name and the labels of a place.
type scenario struct {
	name   string
	fleet  fleet
	faults []fault
	want   []string
}

var (
	two    = fleet{groups: "--"}
	three  = fleet{groups: "---", rails: 2}
	lean   = fleet{groups: "---"}
	every  = fleet{groups: "---", kinds: []string{"bandwidth", "cm"}}
	halves = fleet{groups: "aabb"}
	thirds = fleet{groups: "aabbcc"}
	ring   = fleet{groups: "aaabbbcccddd", fanout: 4}
)

func faults(all ...fault) []fault { return all }

func want(alerts ...string) []string { return alerts }

const (
	node2Rail0 = ` scope="rail",node="node2",rail="rail0"`
	wholeRail0 = ` scope="fabric",rail="rail0"`
	pair12     = ` src="node1",dst="node2",rail="rail0",dst_rail="rail0"`
	pair21     = ` src="node2",dst="node1",rail="rail0",dst_rail="rail0"`
)

func TestOutagesAreBlamedOnOnePlace(t *testing.T) {
	railDown := onNodes(func(s *nodeState) { s.railDown = true }, 2)
	const groupA = `RdmaDown scope="group",group="a",rail="rail0"`
	// One in so many of the pairs between groups hash to the bad link.
	unlucky := func(one int) linkSet { return func(l link) bool { return l.across && (l.src+l.dst)%one == 0 } }
	runScenarios(t, 2*minute, 5*minute, 6, []scenario{
		{"a port, with bounded fan-out", ring, faults(cut(at(2))), want("RdmaDown" + node2Rail0 + `,group="a"`)},
		{"a leaf", ring, faults(cut(at(1, 2, 3))), want(groupA)},
		{"a leaf's uplinks", thirds, faults(cut(at(1, 2).and(crossing))), want(groupA)},
		{"the link between two groups", halves, faults(cut(crossing)), want("RdmaDown" + wholeRail0)},
		{"a pair", lean, faults(cut(between(1, 2))),
			want("RdmaDown"+pair12+`,scope="pair"`, "RdmaDown"+pair21+`,scope="pair"`)},
		{"a node", three, faults(poweredOff(2)), want(`RdmaNodeDown node="node2"`)},
		{"a port", three, faults(cut(at(2).and(rail0))), want("RdmaDown" + node2Rail0)},
		{"a port that is a group by itself", fleet{groups: "aba"}, faults(cut(at(2))),
			want("RdmaDown" + node2Rail0 + `,group="b"`)},
		{"a port, while another node is off", fleet{groups: "----"},
			faults(cut(at(2)), poweredOff(4), maintained(4)), want("RdmaDown" + node2Rail0)},
		{"a port, which one prober misses early", lean,
			faults(cut(at(2).and(from(3))), cut(at(2)).after(20*time.Second)), want("RdmaDown" + node2Rail0)},
		{"two ports", thirds, faults(cut(at(2, 3))),
			want("RdmaDown"+node2Rail0+`,group="a"`, `RdmaDown scope="rail",node="node3",rail="rail0",group="b"`)},
		{"one of two ports, which says so", two, faults(cut(everyLink), railDown), want("RdmaDown" + node2Rail0)},
		{"one of two ports, which does not", two, faults(cut(everyLink)),
			want("RdmaDown"+pair12+`,scope="pair"`, "RdmaDown"+pair21+`,scope="pair"`)},
		{
			"a path", fleet{groups: "---",
				paths: 3}, faults(cut(between(1, 2).and(from(1)).and(func(l link) bool { return l.path == 2 }))),
			want("RdmaDown" + pair12 + `,scope="path",path="2"`),
		},
		{"a leaf, whose ports say that they are down", halves, faults(cut(at(1, 2)), railDown), want(groupA)},
		{"one of a leaf's uplinks", fleet{groups: "aaabbbccc"}, faults(cut(at(1, 2, 3).and(unlucky(3)))), want(groupA)},
		{"one of the spines", fleet{groups: "aaabbbccc"}, faults(cut(unlucky(3))), want("RdmaDown" + wholeRail0)},
		{"a whole rail", three, faults(cut(rail0)), want("RdmaDown" + wholeRail0)},
		{"one of two nodes", two, faults(poweredOff(2)), want(`RdmaNodeDown node="node2"`)},
		{"a rack", halves, faults(poweredOff(1, 2)),
			want(`RdmaNodeDown node="node1",group="a"`, `RdmaNodeDown node="node2",group="a"`)},
	})
}

func TestDaemonsAreToldFromTheFabric(t *testing.T) {
	const silent = `RdmaProberSilent node="node2",reason=`
	skipped := func(links linkSet) fault { return onLinks(links, func(s *linkState) { s.skipped = true }) }
	runScenarios(t, 2*minute, 13*minute, 1, []scenario{
		{"killed, in rail scope", fleet{groups: "---", railScope: true}, faults(killed(2)), want(silent + `"daemon"`)},
		{"killed", lean, faults(killed(2)), want(silent + `"daemon"`)},
		{
			"killed, while its probers' counters stand still", lean,
			faults(killed(2),
				onLinks(at(2), func(s *linkState) { s.held = true }).lasting(3*minute)), want(silent + `"daemon"`),
		},
		{"stopped for good", two, faults(stopped(2)), want(silent + `"daemon"`)},
		{"never started", lean, faults(stopped(2).always()), want(silent + `"daemon"`)},
		{"not scraped", lean, faults(onNodes(func(s *nodeState) { s.unscraped = true }, 2)), want(silent + `"scrape"`)},
		{"not reached", lean,
			faults(onNodes(func(s *nodeState) { s.unreached = true }, 2)), want(silent + `"control"`)},
		{"idle", lean, faults(skipped(from(2))), want(silent + `"idle"`)},
		{"a bad config", lean,
			faults(onNodes(func(s *nodeState) { s.badConfig = true }, 2)), want(`RdmaReloadFailed node="node2"`)},
		{"a dead node whose probers restart", lean, faults(poweredOff(2), skipped(at(2)).after(4*minute)),
			want(`RdmaNodeDown node="node2"`)},
	})
}

func TestRoutineWorkPagesNobody(t *testing.T) {
	restart := func(node int) fault {
		return stopped(node).lasting(time.Duration(node) * minute).after(time.Duration(node) * 2 * minute)
	}
	runScenarios(t, 2*minute, 18*minute, 2, []scenario{
		{"a rolling restart", every, faults(restart(1), restart(2), restart(3)), nil},
		{"a node switched off in maintenance", lean, faults(maintained(2), poweredOff(2).after(minute)), nil},
		{"a crash and a prompt restart", lean, faults(killed(2).lasting(30 * time.Second)), nil},
		{"a short black hole", every, faults(cut(at(2)).lasting(minute)), nil},
		{"a port in maintenance", lean, faults(maintained(2), cut(at(2))), nil},
		{"every node switched off in maintenance", two, faults(maintained(1, 2), poweredOff(1, 2).after(minute)), nil},
		{"a node back from maintenance", lean, faults(maintained(2).lasting(5*minute),
			poweredOff(2).lasting(minute).every(2*minute).lasting(6*minute)), nil},
	})
}

func TestOneFaultRaisesOneSymptom(t *testing.T) {
	large := func(l link) bool { return l.probe == "page" || l.kind == "bandwidth" }
	runScenarios(t, 2*minute, 20*minute, 1, []scenario{
		{"an outage that ends", every, faults(cut(at(2)).lasting(6 * minute)), want("RdmaDown" + node2Rail0)},
		{"an outage", every, faults(cut(at(2))), want("RdmaDown" + node2Rail0)},
		{"large packets dropped", every, faults(cut(at(2).and(large))), want("RdmaPartlyDown" + node2Rail0)},
		{"loss", lean, faults(lossy(at(2), 0.05)), want("RdmaLoss" + node2Rail0)},
		{"a rare stall", lean, faults(lossy(at(2), 0.005)), nil},
		{"quick flapping", lean, faults(cut(at(2)).lasting(30 * time.Second).every(minute)),
			want("RdmaFlapping" + node2Rail0)},
		{"slow flapping", lean, faults(cut(at(2)).lasting(90 * time.Second).every(3 * minute)),
			want("RdmaFlapping" + node2Rail0)},
		{"rdma_cm blocked", every, faults(cut(at(2).and(ofKind("cm")))), want("RdmaCMSetup" + node2Rail0)},
		{"transfers fail", every, faults(cut(at(2).and(ofKind("bandwidth")))), want("RdmaBandwidth" + node2Rail0)},
		{
			"an outage amid loss everywhere", fleet{groups: "----"}, faults(lossy(everyLink, 0.05),
				cut(at(2)).after(14*minute)),
			want("RdmaLoss"+wholeRail0, "RdmaDown"+node2Rail0),
		},
	})
}

func TestSlownessIsJudgedAgainstLikeLinksAndThePast(t *testing.T) {
	late := onNodes(func(s *nodeState) { s.lateness = 50 }, 2)
	transfers, connections := fleet{groups: "---", kinds: []string{"bandwidth"}}, fleet{groups: "---",
		kinds: []string{"cm"}, railScope: true}
	busy := onLinks(ofKind("bandwidth"), func(s *linkState) { s.held = true })
	runScenarios(t, 62*minute, 22*minute, 1, []scenario{
		{"a late host", lean, faults(slowed(at(2), 10), late), nil},
		{"a slow port", lean, faults(slowed(at(2), 10)), want("RdmaLatency" + node2Rail0)},
		{"a fleet that slows as a whole", lean, faults(slowed(everyLink, 10)), want("RdmaLatency" + wholeRail0)},
		{"a node that was always far away", fleet{groups: "-----"}, faults(slowed(at(2), 10).always()), nil},
		{"a port that sends at a quarter of its rate", transfers,
			faults(slowed(from(2).and(ofKind("bandwidth")), 4)), want("RdmaBandwidth" + node2Rail0)},
		{"one slow transfer before the port grew busy", transfers,
			faults(slowed(from(2).and(ofKind("bandwidth")), 4), busy), nil},
		{"slow connections, in rail scope", connections, faults(slowed(at(2).and(ofKind("cm")), 30)),
			want("RdmaCMSetup" + node2Rail0)},
	})
}
