package triage

import "cmp"

// byGain is a heap.Interface, best first.
type byGain []*explanation

func (q byGain) Len() int      { return len(q) }
func (q byGain) Swap(i, j int) { q[i], q[j] = q[j], q[i] }
func (q *byGain) Push(e any)   { *q = append(*q, e.(*explanation)) }

func (q byGain) Less(i, j int) bool {
	return cmp.Or(cmp.Compare(q[j].gain, q[i].gain), compareCauses(q[i].cause, q[j].cause)) < 0
}

func (q *byGain) Pop() any {
	last := (*q)[len(*q)-1]
	*q = (*q)[:len(*q)-1]
	return last
}
