package triage

import "slices"

// mesh is switches of two tiers that traces join, directly or through each other.
type mesh struct {
	lower, upper []int32
	cables       int // counting one between each two switches
}

// noteUncrossed names the cables that no trace crosses. Nothing lists a fabric's cables, so it takes
// each switch of a mesh to be cabled to all those of the other tier, if traces show half of that.
func (j *judge) noteUncrossed() {
	crossed := map[[2]int32]bool{}
	above, below := make([][]int32, len(j.switches)), make([][]int32, len(j.switches))
	for _, c := range j.cables {
		lower, upper := j.tiersOf(c)
		if pair := [2]int32{lower, upper}; !crossed[pair] && j.switches[lower].tier < j.switches[upper].tier {
			crossed[pair] = true
			above[lower], below[upper] = append(above[lower], upper), append(below[upper], lower)
		}
	}
	var names []string
	for _, m := range meshes(above, below) {
		if 2*m.cables < len(m.lower)*len(m.upper) {
			continue
		}
		for _, lower := range m.lower {
			for _, upper := range m.upper {
				if !crossed[[2]int32{lower, upper}] {
					names = append(names, j.switches[lower].name+" <-> "+j.switches[upper].name)
				}
			}
		}
	}
	slices.Sort(names)
	j.note(names, "no traced path crosses a cable there; it is out of use or absent, or it takes more `paths`")
}

// meshes is given the switches above and below each switch.
func meshes(above, below [][]int32) (found []mesh) {
	isLower, isUpper := make([]bool, len(above)), make([]bool, len(above))
	for first := range int32(len(above)) {
		if isLower[first] || len(above[first]) == 0 {
			continue
		}
		isLower[first] = true
		m := mesh{lower: []int32{first}}
		for i := 0; i < len(m.lower); i++ {
			m.cables += len(above[m.lower[i]])
			for _, upper := range above[m.lower[i]] {
				if isUpper[upper] {
					continue
				}
				isUpper[upper], m.upper = true, append(m.upper, upper)
				for _, lower := range below[upper] {
					if !isLower[lower] {
						isLower[lower], m.lower = true, append(m.lower, lower)
					}
				}
			}
		}
		found = append(found, m)
	}
	return found
}
