package triage

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/text/format"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// String names the place for people.
func (p Place) String() string {
	var name string
	switch p.Scope {
	case ScopeRail:
		return p.Node + " " + p.Rail
	case ScopeDaemon:
		return "the daemon on " + p.Node
	case ScopeNode, ScopeHost:
		return p.Node
	case ScopeFabric:
		name = "the fabric"
	case ScopeGroup:
		name = "group " + p.Group
	default:
		if name = "the pair " + p.Src + " and " + p.Dst; p.Path != nil {
			name = fmt.Sprintf("path %d between %s and %s", *p.Path, p.Src, p.Dst)
		}
	}
	if p.Rail != "" {
		name += " on " + p.Rail
	}
	return name
}

// What a part does, now and in the past, and what its routes do.
var wordings = map[Symptom]struct{ does, did, routes string }{
	Down:      {"is down", "was down", "fail"},
	LargeOnly: {"drops large packets", "dropped large packets", "fail with large packets only"},
	Loss:      {"loses packets", "lost packets", "stall"},
	Latency:   {"is slow", "was slow", "are slow"},
	Bandwidth: {"is short of bandwidth", "was short of bandwidth", "carry transfers slowly or not at all"},
	CM:        {"has trouble with rdma_cm", "had trouble with rdma_cm", "set up connections slowly or not at all"},
	CPU:       {"is short of CPU", "was short of CPU", ""},
}

func (f *Finding) summarize(manner string) {
	predicate := wordings[f.Symptom].does
	if !f.Ended.IsZero() {
		predicate = wordings[f.Symptom].did
	}
	f.Summary = fmt.Sprint(f.Place, " ", predicate, manner)
}

func (m *moment) describe(e *explanation) Finding {
	f := Finding{Place: m.place(e.cause), Symptom: e.symptom, Alternatives: m.alternatives(e), Next: m.next(e)}
	f.Began, f.Ended = e.span()
	manner := ""
	if e.symptom != Loss && e.events < whole*e.chances {
		manner = " in part"
	}
	if slices.ContainsFunc(e.clues, func(c *clue) bool { return c.flaps }) {
		manner += " again and again"
	}
	if e.side == crossing && e.level <= groupLevel {
		manner += " towards other groups"
	} else if e.side == crossing {
		manner += " between groups"
	}
	f.summarize(manner)
	f.Evidence = slices.DeleteFunc([]string{m.extent(e), figures(e), m.testimony(e), m.contrast(e), doubt(f.Alternatives)}, func(s string) bool { return s == "" })
	return f
}

// span leaves out the earliest tenth of the clues, which may have been bad for reasons of their own.
func (e *explanation) span() (began, ended time.Time) {
	starts := make([]time.Time, len(e.clues))
	ended = e.clues[0].ended
	for i, c := range e.clues {
		starts[i], ended = c.began, laterEnd(ended, c.ended)
	}
	slices.SortFunc(starts, time.Time.Compare)
	return starts[len(starts)/10], ended
}

func (m *moment) extent(e *explanation) string {
	reasons, peers := map[probe.Reason]bool{}, map[int32]bool{}
	for _, c := range e.clues {
		reasons[c.reason], peers[m.ports[c.from].node], peers[m.ports[c.to].node] = true, true, true
	}
	delete(reasons, "")
	where := [levels]string{"between them", "between them", "between them", "", "", "that touch it", "that touch it", "on it", "in it"}[e.level]
	switch {
	case e.side == crossing:
		where = "between groups there"
	case e.level == portLevel, e.level == nodeLevel:
		where = [...]string{"between it and ", "from it to ", "to it from "}[e.side] + plural(max(1, len(peers)-1), "peer")
	case e.side != bothSides:
		where = "from " + m.place(e.cause).Src
	}
	if e.symptom == Loss {
		return fmt.Sprintf("%.1f%% of attempts stall on the routes %s (%.0f in 30 s), which is the mark of retransmission or pause", 100*e.events/e.chances, where, e.events)
	}
	share := fmt.Sprintf("%.0f of %.0f routes", e.events, e.chances)
	if e.chances < 1.5 {
		share = "the probes"
	} else if e.chances-e.events < 0.5 {
		share = fmt.Sprintf("all %.0f routes", e.events)
	}
	sentence := share + " " + where + " " + wordings[e.symptom].routes
	if len(reasons) > 0 {
		sentence += " (" + strings.Trim(fmt.Sprint(slices.Sorted(maps.Keys(reasons))), "[]") + ")"
	}
	return sentence
}

// figures are those of the median slow route.
func figures(e *explanation) string {
	slow := slices.DeleteFunc(slices.Clone(e.clues), func(c *clue) bool { return c.level == 0 })
	if len(slow) == 0 {
		return ""
	}
	slices.SortStableFunc(slow, func(a, b *clue) int { return cmp.Compare(a.level, b.level) })
	c, write := slow[len(slow)/2], seconds
	if e.symptom == Bandwidth {
		write = format.Rate
	}
	var against []string
	if c.usual > 0 {
		against = append(against, write(c.usual)+" before")
	}
	if c.typical > 0 {
		against = append(against, write(c.typical)+" on comparable links")
	}
	return fmt.Sprintf("probe %s reads %s there, against %s", c.probe, write(c.level), strings.Join(against, " and "))
}

func duration(seconds float64) time.Duration { return time.Duration(seconds * float64(time.Second)) }

func seconds(s float64) string { return format.Duration(duration(s)) }

// testimony is what the part's own node has to say.
func (m *moment) testimony(e *explanation) string {
	switch {
	case e.symptom != Down:
	case e.level == portLevel && m.portsDown[e.a]:
		if rail := m.describedRail(e.a); rail != nil && !rail.Up {
			return "its own daemon says: " + rail.Detail
		}
		return "its own daemon saw the port go down"
	case e.level == nodeLevel && m.witnesses(e.on(bothSides), Down):
		return "nothing answers for it on the management network either: it is off, hung or rebooting"
	case e.level == nodeLevel && m.answered(e.a):
		return "its daemon runs, so the host is up and its RDMA is not"
	case e.level == portLevel && m.answered(m.ports[e.a].node):
		return "its port is up by its own account, so packets vanish beyond it or in the NIC"
	}
	return ""
}

// contrast says what is fine beside the fault, which is why no larger part is blamed.
func (m *moment) contrast(e *explanation) string {
	var larger cause
	var fine string
	switch {
	case e.side == crossing:
		larger, fine = e.on(bothSides), "routes inside a group are fine"
	case e.side != bothSides:
		larger, fine = e.on(bothSides), "the same probes in the other direction are fine"
	case e.level == pathLevel:
		larger, fine = cause{level: cableLevel, a: e.a, b: e.b}, "their other paths are fine, which points at one ECMP route"
	case e.level == portLevel:
		larger, fine = cause{level: nodeLevel, a: m.ports[e.a].node}, "its other rails are fine"
	case e.level == leafLevel:
		larger, fine = cause{level: groupLevel, a: e.a}, "the group's other rails are fine"
	case e.level == planeLevel:
		larger, fine = cause{level: fabricLevel}, "the other rails are fine"
	case e.level <= pairLevel && len(m.alternatives(e)) == 0:
		return "both reach other peers"
	default:
		return ""
	}
	exposure := m.exposureTo(e.symptom)
	others := exposure.of(larger) - exposure.of(e.cause)
	if others <= 0 || m.troubleBeside(e, larger) > (1-whole)*others {
		return ""
	}
	return fine
}

// troubleBeside is the exposure of the routes through a larger part, and not
// through the cause, that fail or show its symptom.
func (m *moment) troubleBeside(e *explanation, larger cause) (chances float64) {
	if m.trouble[e.symptom] == nil {
		seen := m.observed(e.symptom)
		routes := slices.Collect(maps.Keys(seen.unknown))
		for r, c := range seen.clues {
			if c.owner != nil {
				routes = append(routes, r)
			}
		}
		m.trouble[e.symptom] = m.exposureTo(e.symptom).within(routes)
	}
	return m.trouble[e.symptom].of(larger) - m.trouble[e.symptom].of(e.cause)
}

func doubt(alternatives []Place) string {
	if len(alternatives) == 0 {
		return ""
	}
	names := make([]string, len(alternatives))
	for i, place := range alternatives {
		names[i] = place.String()
	}
	return "the evidence cannot tell this from a fault of " + strings.Join(names, " or of ")
}

// next repeats the measurement on a bad route, unless the part itself has more to tell.
func (m *moment) next(e *explanation) string {
	r := e.clues[len(e.clues)/2].route
	switch place := m.place(e.cause); {
	case e.symptom == Down && e.level == nodeLevel && !m.answered(e.a):
		return command("ping", "-c", "3", place.Node)
	case e.symptom == Down && place.Node != "":
		return onNode(place.Node, "rdmaprobed", "doctor")
	}
	words := []string{"rdmaprobed", "probe", m.nodeAt(r.to).Name, "--rail", m.railAt(r.from)}
	if m.railAt(r.to) != m.railAt(r.from) {
		words = append(words, "--dst-rail", m.railAt(r.to))
	}
	if r.path > 0 {
		words = append(words, "--path", fmt.Sprint(r.path))
	}
	flags := map[Symptom][]string{LargeOnly: {"--op", "read", "--sweep"}, Bandwidth: {"--kind", "bandwidth"}, CM: {"--kind", "cm"}}
	return onNode(m.nodeAt(r.from).Name, append(words, flags[e.symptom]...)...)
}

var plainWord = regexp.MustCompile(`^[\w./:%@=+,-]+$`)

// command is safe to paste into a shell, whatever the nodes call themselves.
func command(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		if quoted[i] = word; !plainWord.MatchString(word) {
			quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(quoted, " ")
}

func onNode(node string, words ...string) string {
	ssh, remote := []string{"ssh", node}, command(words...)
	if strings.HasPrefix(node, "-") {
		ssh = []string{"ssh", "--", node}
	}
	if remote != strings.Join(words, " ") { // the far shell reads it too
		remote = command(remote)
	}
	return command(ssh...) + " " + remote
}

func plural(count int, noun string) string {
	if count == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", count, noun)
}
