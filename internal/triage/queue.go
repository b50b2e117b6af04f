package triage

import "cmp"

// byGain is a binary heap, best first.
type byGain []*explanation

func (q byGain) before(i, j int) bool {
	return cmp.Or(cmp.Compare(q[j].gain, q[i].gain), compareCauses(q[i].cause, q[j].cause)) < 0
}

func (q byGain) sink(i int) {
	for child := 2*i + 1; child < len(q); i, child = child, 2*child+1 {
		if child+1 < len(q) && q.before(child+1, child) {
			child++
		}
		if !q.before(child, i) {
			return
		}
		q[i], q[child] = q[child], q[i]
	}
}

// replaceBest puts another in the place of the best, or with nil removes it.
func (q byGain) replaceBest(e *explanation) byGain {
	if q[0] = e; e == nil {
		q[0], q = q[len(q)-1], q[:len(q)-1]
	}
	q.sink(0)
	return q
}
