package triage

import (
	"cmp"
	"container/heap"
	"iter"
	"slices"

	"github.com/rdmaprobed/rdmaprobed/internal/health"
)

// observation is a route that is not simply healthy for a time.
type observation struct {
	route
	span
	// events is 1 for a bad route, or for loss a number of stalls. With 0, the
	// observation only corrects the count of trials.
	events float64
	// over is how many seconds before its time all but the last of those stalls are spread over.
	over float64
	// trials is that correction: in routes, or for loss in attempts a second.
	trials float64
	// score is how unlikely a bad route is by chance. Stalls have a background instead.
	score, background float64
	// firm marks one that has lasted long enough to be the reason for a finding.
	firm bool
	// heldUp are stalls that a transfer or a pause accounts for.
	heldUp float64
	// resent marks stalls that a counter confirms.
	resent bool
	// level is that of a slow route, and typical that of like ports.
	level, typical float64

	episodes []*episode
	owner    *explanation
}

// explanation is a part with the observations that it accounts for, in one stretch of time.
type explanation struct {
	part
	span
	symptom      Symptom
	observations []*observation
	// events of trials were bad, where chance gives a share of background.
	events, trials, background float64
	// support ranks it among like parts. Its score is that, less what chance could have given.
	support, score float64
	// gain is by how much it beats what explained its observations before.
	gain float64
	// untraced counts the observations without a trace that it also stands for.
	untraced int
	// reweighed is set if a better part of its level took some of its observations.
	reweighed bool
	// diluted is set if like parts lost most of its stalls at a far higher share. Those parts then choose first.
	diluted bool
}

func (e *explanation) share() float64 { return e.events / e.trials }

// inference explains the observations of one symptom. From paths up to the fabric, a
// larger part takes over from smaller ones where it explains as much at less cost.
type inference struct {
	*judge
	symptom       Symptom
	exposure      *exposure
	withheld      bool           // an explanation has withheld the all-clear
	all           []*observation // by their start
	keyed, sorted []keyed        // reused by each level
	// These are filled once they are asked for.
	byNode, bySwitch [][]*observation
}

type keyed struct {
	key   uint64
	index int32
}

func byKey(a, b keyed) int {
	if a.key != b.key {
		return cmp.Compare(a.key, b.key)
	}
	return int(a.index - b.index)
}

// sortByStart also moves the observations next to each other in that order, since each level reads them all.
func sortByStart(all []*observation) {
	type start struct {
		at    float64
		index int
	}
	starts, moved := make([]start, len(all)), make([]observation, len(all))
	for i, o := range all {
		starts[i] = start{o.began, i}
	}
	slices.SortFunc(starts, func(a, b start) int { return cmp.Or(cmp.Compare(a.at, b.at), a.index-b.index) })
	for i, s := range starts {
		moved[i] = *all[s.index]
	}
	for i := range all {
		all[i] = &moved[i]
	}
}

// manyRoutes is from how many bad routes a whole rail is tried first. No smaller part could
// explain those better, and that spares trying each.
const manyRoutes = 4096

// isWholeRail reports whether nearly every one of a rail's many routes is bad. One stall on a route is chance.
func (in *inference) isWholeRail(e *explanation) bool {
	if in.symptom != Loss || e.events <= manyRoutes {
		return e.events > manyRoutes && e.share() > 1-chanceOfSlow
	}
	stalls, lossy := map[route]float64{}, 0.0
	for _, o := range e.observations {
		stalls[o.route] += o.events
	}
	for _, count := range stalls {
		if count >= health.Confirmed {
			lossy++
		}
	}
	return lossy > manyRoutes/4 && lossy > (1-chanceOfSlow)*in.exposureTo(Down).of(e.part)
}

func hasManyLossyLinks(stalls []*observation) bool {
	repeated := 0
	for _, o := range stalls {
		if o.events > 0 && o.episodes[0].Count >= health.Confirmed {
			repeated++
		}
	}
	return repeated > manyRoutes
}

// hasFewStalls reports whether some observations are too few to be more than chance.
func hasFewStalls(through []*observation) bool {
	return len(through) < health.Confirmed && through[0].events <= 1 && through[len(through)-1].events <= 1
}

// explain returns the parts that keep all their observations, whatever their scores. Where
// a larger part took only some of them, the rest compete again.
func (in *inference) explain() (found []*explanation) {
	sortByStart(in.all)
	if len(in.all) > manyRoutes && (in.symptom != Loss || hasManyLossyLinks(in.all)) {
		in.compete(planeLevel, in.all, in.isWholeRail)
	}
	for competing := in.all; ; {
		unowned := slices.DeleteFunc(slices.Clone(competing), func(o *observation) bool { return o.owner != nil })
		for l := range levels {
			switch {
			case l == cableLevel:
				in.competeWired(unowned)
			case l >= planeLevel:
				in.compete(l, competing, anyPart)
			case l != switchLevel:
				in.compete(l, unowned, anyPart)
			}
		}
		intact, before := map[*explanation]bool{}, len(found)
		for _, o := range competing {
			if _, known := intact[o.owner]; o.owner != nil && !known {
				intact[o.owner] = !slices.ContainsFunc(o.owner.observations, func(other *observation) bool {
					return other.owner != o.owner
				})
				if intact[o.owner] {
					found = append(found, o.owner)
				}
			}
		}
		if len(found) == before || len(found)-before == len(intact) {
			return found
		}
		var rest []*observation
		for _, o := range competing {
			switch {
			case o.events == 0:
				rest = append(rest, o)
			case o.owner != nil && !intact[o.owner]:
				o.owner = nil
				rest = append(rest, o)
			case in.symptom != Loss:
				rest = append(rest, &observation{route: o.route, span: o.span, trials: -1})
			}
		}
		competing = rest
	}
}

// candidates yields each part of a level with the observations that pass through it. It reuses the slice.
func (in *inference) candidates(l level, all []*observation) iter.Seq2[part, []*observation] {
	// Parts are counted into buckets by their first number, and only each bucket is sorted.
	in.keyed = in.keyed[:0]
	ends := make([]int32, max(len(in.ports), len(in.nodes), len(in.groups.list), len(in.cables), len(in.switches))+1)
	var room [16]part
	for i, o := range all {
		for _, p := range in.partsOf(room[:0], o.route, l) {
			// A lost packet stalls a round trip whichever end began it.
			if in.symptom != Loss || p.side == bothSides || p.side == crossing || l == cableLevel {
				in.keyed = append(in.keyed, keyed{p.key(), int32(i)})
				ends[p.a+1]++
			}
		}
	}
	for a := 1; a < len(ends); a++ {
		ends[a] += ends[a-1]
	}
	in.sorted = append(in.sorted[:0], in.keyed...)
	for _, k := range in.keyed {
		a := partOf(l, k.key).a
		in.sorted[ends[a]] = k
		ends[a]++
	}
	return func(yield func(part, []*observation) bool) {
		var through []*observation
		start := int32(0)
		for _, end := range ends {
			bucket := in.sorted[start:end]
			start = end
			slices.SortFunc(bucket, byKey)
			for i, k := range bucket {
				through = append(through, all[k.index])
				if i+1 < len(bucket) && bucket[i+1].key == k.key {
					continue
				}
				if !yield(partOf(l, k.key), through) {
					return
				}
				through = through[:0]
			}
		}
	}
}

func anyPart(*explanation) bool { return true }

// compete lets the parts of one level take observations over, best first.
func (in *inference) compete(l level, all []*observation, admit func(*explanation) bool) {
	var queue bySupport
	for p, through := range in.candidates(l, all) {
		if in.symptom == Loss && hasFewStalls(through) || !in.isNeeded(p, through) {
			continue
		}
		stretches := in.outages
		if in.symptom == Loss {
			stretches = in.lossyStretches
		}
		for _, e := range stretches(p, through) {
			if admit(e) && in.weigh(e) {
				queue = append(queue, e)
			}
		}
	}
	if in.symptom == Loss {
		in.markDiluted(queue)
	}
	heap.Init(&queue)
	for len(queue) > 0 {
		best := heap.Pop(&queue).(*explanation)
		if !slices.ContainsFunc(best.observations, func(o *observation) bool { return o.isTakenAt(l) }) {
			for _, o := range best.observations {
				o.owner = best
			}
		} else if best.reweighed = true; in.weigh(best) {
			heap.Push(&queue, best)
		}
	}
}

// markDiluted finds the lossy parts that only share routes with worse ones. Such a part gathers the stalls
// of several faults in a row, and would have more support than any one of them.
func (in *inference) markDiluted(rivals []*explanation) {
	worst := map[*observation]float64{}
	for _, e := range rivals {
		if in.isProven(e) {
			for _, o := range e.observations {
				worst[o] = max(worst[o], e.share())
			}
		}
	}
	for _, e := range rivals {
		e.diluted = e.mostly(func(o *observation) bool { return worst[o] > farWorse*e.share() })
	}
}

func (o *observation) isTakenAt(l level) bool { return o.owner != nil && o.owner.level == l }

// bySupport is a [heap.Interface], with the most support first, and the diluted last.
type bySupport []*explanation

func (q bySupport) Len() int      { return len(q) }
func (q bySupport) Swap(i, j int) { q[i], q[j] = q[j], q[i] }
func (q *bySupport) Push(e any)   { *q = append(*q, e.(*explanation)) }

func (q bySupport) Less(i, j int) bool {
	if q[i].diluted != q[j].diluted {
		return q[j].diluted
	}
	return q[i].support > q[j].support || q[i].support == q[j].support && q[i].key() < q[j].key()
}

func (q *bySupport) Pop() any {
	last := (*q)[len(*q)-1]
	*q = (*q)[:len(*q)-1]
	return last
}
