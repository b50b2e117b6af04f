package compat

import (
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
)

// names is a set of flags, JSON keys or the like.
type names map[string]bool

func (n names) without(others names) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(n)), func(name string) bool { return others[name] })
}

// CheckOutputs checks that the new build still has each metric, label, route and JSON key that the
// release shows. It stops the spare daemon, so that both builds have skips and not only one by chance.
func (f Fleet) CheckOutputs(t *testing.T) {
	f.Spare.Stop(t)
	f.awaitSpare(t, "skipped")
	f.checkRoutes(t)
	f.checkJSONFlags(t, kindFlags)
	f.awaitNames(t, "a node's own report", func(n, _ Node) names { return ownReportKeys(t, n) })
}

// CheckOutputsOfAFailure follows CheckOutputs, for the names that only failures and findings
// have. It leaves the spare daemon dead.
func (f Fleet) CheckOutputsOfAFailure(t *testing.T) {
	f.Spare.Start(t)
	f.awaitSpare(t, "up")
	f.Spare.Kill(t)
	f.awaitSpare(t, "down")
	testkit.Await(t, "the release to find the dead daemon", func() bool {
		return blamesADaemon(t, get(t, f.Old, "/api/v1/diagnosis").body)
	})
	f.checkRoutes(t)
	f.checkJSONFlags(t, nil)
}

// awaitNames waits until the new build has shown each name that the release keeps showing. The
// two are not read at the same instant, and an optional key comes with the first value for it.
func (f Fleet) awaitNames(t *testing.T, what string, read func(n, peer Node) names) {
	t.Helper()
	wanted := read(f.Old, f.New)
	if len(wanted) == 0 {
		t.Fatalf("%s of the release has no names", what)
	}
	seen := names{}
	testkit.Eventually(t, func() error {
		maps.Copy(seen, read(f.New, f.Old))
		if len(wanted.without(seen)) == 0 {
			return nil
		}
		still := read(f.Old, f.New)
		maps.DeleteFunc(wanted, func(name string, _ bool) bool { return !still[name] })
		return fmt.Errorf("%s has lost %q", what, wanted.without(seen))
	})
	t.Logf("%s: %d names", what, len(wanted))
}

func (f Fleet) checkRoutes(t *testing.T) {
	for _, route := range releaseRoutes(t) {
		f.awaitNames(t, route, func(n, peer Node) names {
			if get(t, n, route).status == http.StatusOK {
				return routeNames(t, n, route)
			}
			// The route is about a pair of nodes. By chance, only one direction may have an episode.
			found := routeNames(t, n, fmt.Sprintf("%s?src=%s&dst=%s", route, n.Name(), peer.Name()))
			maps.Copy(found, routeNames(t, n, fmt.Sprintf("%s?src=%s&dst=%s", route, peer.Name(), n.Name())))
			return found
		})
	}
}

func routeNames(t *testing.T, n Node, route string) names {
	answer := get(t, n, route)
	found := names{}
	switch {
	case answer.status != http.StatusOK:
		t.Fatalf("%s on %s answers %d: %s", route, n.Name(), answer.status, answer.body)
	case answer.contentType == "application/json":
		found = jsonKeys(t, answer.body)
	case route == "/metrics":
		found = metricNames(t, answer.body)
	}
	found[answer.contentType] = true
	return found
}

// checkJSONFlags runs each command that has --json. One that measures is run once for each of probeFlags.
func (f Fleet) checkJSONFlags(t *testing.T, probeFlags []string) {
	for name, command := range commandsOf(t, f.Old) {
		if !command.flags["--json"] {
			continue
		}
		measures := strings.Contains(command.usage, "<peer>")
		variants := []string{""}
		if measures {
			variants = probeFlags
		}
		for _, flags := range variants {
			args := name + " --json " + flags
			f.awaitNames(t, args, func(n, peer Node) names {
				target := " --url " + n.PeerURL()
				if measures {
					target = " " + peer.Name()
				}
				output, _ := n.Run(t, args+target)
				return jsonKeys(t, output)
			})
		}
	}
}

// routePattern matches a route where it is registered. Those under /ui/ are the page's own, and no API.
var routePattern = regexp.MustCompile(`"GET (/[^"{]*)`)

// releaseRoutes reads the source, since a server does not list its routes.
func releaseRoutes(t *testing.T) []string {
	source := os.DirFS(testkit.Must(Source(t.Context())))
	routes := names{}
	testkit.Check(t, fs.WalkDir(source, ".", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return err
		}
		text, err := fs.ReadFile(source, path)
		for _, match := range routePattern.FindAllStringSubmatch(string(text), -1) {
			if !strings.HasPrefix(match[1], "/ui/") {
				routes[match[1]] = true
			}
		}
		return err
	}))
	if !routes["/metrics"] {
		t.Fatalf("cannot read the release's routes: found only %v", routes)
	}
	return slices.Sorted(maps.Keys(routes))
}

// metricNames has each family with its type, and each of its labels. The Go
// runtime's families depend on the toolchain and are left out.
func metricNames(t *testing.T, text string) names {
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(strings.NewReader(text))
	testkit.Check(t, err)
	found := names{}
	for name, family := range families {
		if strings.HasPrefix(name, "go_") {
			continue
		}
		found[fmt.Sprintf("%s, a %v", name, family.GetType())] = true
		for _, metric := range family.GetMetric() {
			for _, label := range metric.GetLabel() {
				found[fmt.Sprintf("%s{%s}", name, label.GetName())] = true
			}
		}
	}
	return found
}

// jsonKeys has the path and the type of each value, as in ".links[].state, a string".
func jsonKeys(t *testing.T, text string) names {
	t.Helper()
	var document any
	decode(t, text, &document)
	found := names{}
	addKeys(found, "", document)
	return found
}

func addKeys(found names, path string, value any) {
	found[fmt.Sprintf("%s, a %T", path, value)] = true
	switch value := value.(type) {
	case map[string]any:
		for key, inner := range value {
			addKeys(found, path+"."+key, inner)
		}
	case []any:
		for _, inner := range value {
			addKeys(found, path+"[]", inner)
		}
	}
}

// ownReportKeys is needed because a matrix also holds the release's report, which would cover for
// a key that is lost. It leaves out episodes, since a busy machine gives each node different ones.
func ownReportKeys(t *testing.T, n Node) names {
	var matrix struct {
		Nodes []struct {
			Name   string
			Report map[string]any
		}
	}
	decode(t, get(t, n, "/api/v1/matrix").body, &matrix)
	found := names{}
	for _, node := range matrix.Nodes {
		if node.Name == n.Name() {
			delete(node.Report, "episodes")
			addKeys(found, "", node.Report)
		}
	}
	return found
}
