package config

import (
	"regexp"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"
)

var slurmSetting = regexp.MustCompile(`(\w+)\s*=\s*("[^"]*"|\S*)`)

// blocksOnly is for a file of Slurm's block or flat plugin. A block is often an NVLink domain, and no switch.
const blocksOnly = "the file lists no nodes under a switch, and blocks say nothing of the network; " +
	"give a tree topology, or take the file off topology.files"

// slurmLeaves reads topology.conf, or the output of `scontrol show topology`.
func (r *reader) slurmLeaves(text []byte) (leaves []leaf) {
	continued := ""
	for i, line := range strings.Split(string(text), "\n") {
		line, _, _ = strings.Cut(line, "#")
		line = continued + strings.TrimRight(line, " \t\r")
		if head, goesOn := strings.CutSuffix(line, `\`); goesOn {
			continued = head
			continue
		}
		continued = ""
		settings := map[string]string{}
		for _, match := range slurmSetting.FindAllStringSubmatch(line, -1) {
			settings[strings.ToLower(match[1])] = strings.Trim(match[2], `"`)
		}
		name, isSwitch := settings["switchname"]
		switch {
		case strings.HasPrefix(strings.ToLower(strings.TrimSpace(line)), "include "):
			r.addf(i+1, "Include is not followed; list the included file under topology.files in place of this one")
		case !isSwitch, settings["switches"] != "": // scontrol lists a spine's nodes too
		case settings["nodes"] == "":
			r.addf(i+1, "switch %.80q has neither Nodes nor Switches; give it one of them", name)
		default:
			leaves = append(leaves, r.leaf(name, settings["nodes"], i+1))
		}
	}
	if len(leaves) == 0 && len(r.problems) == 0 {
		r.addf(0, blocksOnly)
	}
	return leaves
}

func (r *reader) leaf(name, nodes string, line int) leaf {
	name, err := parseRequiredName(name)
	r.check(line, "switch name", err)
	return leaf{name, r.expand(nodes, line)}
}

// slurmTopology is one of those in topology.yaml.
type slurmTopology struct {
	Default bool `yaml:"cluster_default"`
	Tree    struct {
		Switches []struct {
			Name  string    `yaml:"switch"`
			Nodes yaml.Node `yaml:"nodes"`
		} `yaml:"switches"`
	} `yaml:"tree"`
}

// slurmYAMLLeaves reads the cluster's default topology if that is a tree, and else the first tree.
func (r *reader) slurmYAMLLeaves(text []byte) (leaves []leaf) {
	var trees []slurmTopology
	if err := yaml.Unmarshal(text, &trees); err != nil {
		r.addf(0, "it is not Slurm's topology.yaml (%s); check it with `scontrol show topology`",
			strings.Join(strings.Fields(err.Error()), " "))
		return nil
	}
	trees = slices.DeleteFunc(trees, func(t slurmTopology) bool { return len(t.Tree.Switches) == 0 })
	if len(trees) > 0 {
		chosen := max(0, slices.IndexFunc(trees, func(t slurmTopology) bool { return t.Default }))
		for _, s := range trees[chosen].Tree.Switches {
			if s.Nodes.Kind == 0 {
				continue
			}
			var lists []string
			for _, list := range r.texts(entry{"nodes", s.Nodes.Line, resolved(&s.Nodes)}) {
				lists = append(lists, list)
			}
			leaves = append(leaves, r.leaf(s.Name, strings.Join(lists, ","), s.Nodes.Line))
		}
	}
	if len(leaves) == 0 {
		r.addf(0, blocksOnly)
	}
	return leaves
}
