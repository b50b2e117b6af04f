package triage

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"strings"

	"github.com/rdmaprobed/rdmaprobed/probe"
)

// next repeats the measurement on a bad route, unless the part itself has more to tell.
func (in *inference) next(e *explanation) string {
	o := e.observations[len(e.observations)/2]
	switch place := in.place(e.part); {
	case e.symptom == Down && e.level == nodeLevel && in.nodes[e.a].Report == nil:
		return command("ping", "-c", "3", place.Node)
	case e.symptom == Down && place.Node != "":
		return onNode(place.Node, "rdmaprobed", "doctor")
	}
	words := []string{"rdmaprobed", "probe", in.nodeAt(o.to).Name, "--rail", in.railAt(o.from)}
	if in.railAt(o.to) != in.railAt(o.from) {
		words = append(words, "--dst-rail", in.railAt(o.to))
	}
	if o.path > 0 {
		words = append(words, "--path", fmt.Sprint(o.path))
	}
	op := string(cmp.Or(o.episodes[0].bundle.Op, probe.Read))
	switch e.symptom {
	case LargeOnly:
		words = append(words, "--op", op, "--sweep")
	case Loss: // so many samples meet about twenty losses
		words = append(words, "--samples", fmt.Sprint(min(1000*int(math.Ceil(0.02/e.share())), 1_000_000)))
	case Bandwidth, CM:
		words = append(words, "--kind", string(e.symptom))
	}
	if e.level == cableLevel && e.symptom != LargeOnly && e.symptom != CM {
		words = append(words, "--trace")
	}
	if dscp := o.episodes[0].bundle.DSCP; dscp != 0 {
		words = append(words, "--dscp", fmt.Sprint(dscp))
	}
	return onNode(in.nodeAt(o.from).Name, words...)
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
