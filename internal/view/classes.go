package view

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/internal/plan"
	"github.com/rdmaprobed/rdmaprobed/internal/text/format"
	"github.com/rdmaprobed/rdmaprobed/internal/text/hostlist"
)

const classesShown = 12

// classLines say which nodes get which rails, with the largest classes first.
func classLines(cfg *config.Config, classes []*plan.Class) []string {
	classes = slices.Clone(classes)
	slices.SortStableFunc(classes, func(a, b *plan.Class) int { return len(b.Nodes) - len(a.Nodes) })
	text := "Rails:\n"
	for _, class := range classes[:min(len(classes), classesShown)] {
		text += fmt.Sprintf("  %s\t%s\n", format.Clean(plan.Nodes(class.Nodes)), format.Clean(describeRails(cfg, class)))
	}
	lines := alignColumns(text)
	if more := len(classes) - classesShown; more > 0 {
		lines = append(lines, "  and "+format.Plural(more, "more set")+" of rails")
	}
	return lines
}

func describeRails(cfg *config.Config, class *plan.Class) string {
	switch {
	case len(cfg.Rails) == 0 && len(cfg.Discovery.Exclude) > 0:
		return "every RDMA port but " + format.Shorten(hostlist.Fold(cfg.Discovery.Exclude), 80)
	case len(cfg.Rails) == 0:
		return "every RDMA port"
	case len(class.Rails) == 0:
		return "none"
	}
	// Rails that are named for their ports fold into ranges.
	var plain, described []string
	for _, rail := range class.Rails {
		if port := plan.Selectors(rail); port == rail.Name {
			plain = append(plain, rail.Name)
		} else {
			described = append(described, fmt.Sprintf("%s (%s)", rail.Name, port))
		}
	}
	if len(plain) > 0 {
		described = slices.Insert(described, 0, hostlist.Fold(plain))
	}
	return strings.Join(described, ", ")
}
