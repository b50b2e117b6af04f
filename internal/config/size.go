package config

import "fmt"

// These are many times what the default limit on queue pairs lets a node run.
// Beyond them, merely planning the links takes minutes.
const (
	maxTargets      = 4096
	maxLinksPerRail = 1 << 16
	maxLinks        = 1 << 20
)

// checkSize refuses a mesh of so many peers that gives a node more links than it can keep.
func (c *Config) checkSize(peers int) error {
	targets := peers - 1
	if c.Mesh.Fanout > 0 {
		targets = min(targets, c.Mesh.Fanout)
	}
	linksPerTarget := 0
	for _, p := range c.Probes {
		linksPerTarget += p.Paths
	}
	// Which node has the most rails is costly to find, so their names stand in.
	names := map[string]bool{}
	for _, rail := range c.Rails {
		names[rail.Name] = true
	}
	rails := min(len(names), maxRailsInRange)
	switch {
	case targets > maxTargets:
		return fmt.Errorf("each node would probe %d peers, and the most is %d; lower mesh.fanout, whose default is 16",
			targets, maxTargets)
	case targets*linksPerTarget > maxLinksPerRail:
		return fmt.Errorf("each rail would have %d links, and the most is %d; lower mesh.fanout or paths",
			targets*linksPerTarget, maxLinksPerRail)
	case rails*targets*linksPerTarget > maxLinks:
		return fmt.Errorf("%d rails would have %d links, and the most is %d; lower mesh.fanout or paths, or list fewer rails",
			rails, rails*targets*linksPerTarget, maxLinks)
	}
	return nil
}
