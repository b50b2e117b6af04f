package main

import (
	"slices"
	"time"
)

// A linkSet says which links a fault affects.
type linkSet func(link) bool

func everyLink(link) bool { return true }

func rail0(l link) bool { return l.rail == 0 }

func crossing(l link) bool { return l.across }

func at(nodes ...int) linkSet { return func(l link) bool { return l.touches(nodes...) } }

func from(node int) linkSet { return func(l link) bool { return l.src == node } }

func between(a, b int) linkSet { return at(a).and(at(b)) }

func ofKind(kind string) linkSet { return func(l link) bool { return l.kind == kind } }

func (s linkSet) and(other linkSet) linkSet { return func(l link) bool { return s(l) && other(l) } }

func onLinks(links linkSet, change func(*linkState)) fault {
	return fault{link: func(l link, age time.Duration, s *linkState) {
		if age >= 0 && links(l) {
			change(s)
		}
	}}
}

func onNodes(change func(*nodeState), nodes ...int) fault {
	return fault{node: func(n int, age time.Duration, s *nodeState) {
		if age >= 0 && slices.Contains(nodes, n) {
			change(s)
		}
	}}
}

func cut(links linkSet) fault {
	return onLinks(links, func(s *linkState) { s.failure = "retry_exceeded" })
}

func lossy(links linkSet, share float64) fault {
	return onLinks(links, func(s *linkState) { s.stallShare = share })
}

func slowed(links linkSet, factor float64) fault {
	return onLinks(links, func(s *linkState) { s.slowness = factor })
}

func gone(toThem func(*linkState), nodes []int) fault {
	return fault{
		link: onLinks(at(nodes...), toThem).link,
		node: onNodes(func(s *nodeState) { s.unscraped, s.unreached = true, true }, nodes...).node,
	}
}

func poweredOff(nodes ...int) fault {
	return gone(func(s *linkState) { s.failure = "retry_exceeded" }, nodes)
}

func killed(nodes ...int) fault { return gone(func(s *linkState) { s.failure = "peer_down" }, nodes) }

func stopped(nodes ...int) fault { return gone(func(s *linkState) { s.skipped = true }, nodes) }

func maintained(nodes ...int) fault {
	return onNodes(func(s *nodeState) { s.listed = true }, nodes...)
}

// retimed gives a fault another age. A negative one is no fault.
func (f fault) retimed(age func(time.Duration) time.Duration) (changed fault) {
	if f.link != nil {
		changed.link = func(l link, t time.Duration, s *linkState) { f.link(l, age(t), s) }
	}
	if f.node != nil {
		changed.node = func(n int, t time.Duration, s *nodeState) { f.node(n, age(t), s) }
	}
	return changed
}

func (f fault) after(delay time.Duration) fault {
	return f.retimed(func(age time.Duration) time.Duration { return age - delay })
}

func (f fault) always() fault { return f.retimed(func(time.Duration) time.Duration { return 0 }) }

func (f fault) lasting(length time.Duration) fault {
	return f.retimed(func(age time.Duration) time.Duration {
		if age >= length {
			return -1
		}
		return age
	})
}

func (f fault) every(period time.Duration) fault {
	return f.retimed(func(age time.Duration) time.Duration {
		if age < 0 {
			return age
		}
		return age % period
	})
}
