package hostlist

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

var lastNumber = regexp.MustCompile(`^(.*?)(\d+)(\D*)$`)

// Fold returns a host list that stands for each of hosts once. It makes ranges of each name's last number.
func Fold(hosts []string) string {
	type stem struct {
		before, after string
		numbered      bool
	}
	var stems []stem
	numbers := map[stem][]string{}
	for _, host := range hosts {
		key, digits := stem{before: host}, []string(nil)
		// The last number of an IPv6 address is no decimal one.
		if m := lastNumber.FindStringSubmatch(host); m != nil && len(m[2]) <= maxDigits && !strings.Contains(host, ":") {
			key, digits = stem{m[1], m[3], true}, m[2:3]
		}
		if _, known := numbers[key]; !known {
			stems = append(stems, key)
		}
		numbers[key] = append(numbers[key], digits...)
	}
	var terms []string
	for _, key := range stems {
		terms = append(terms, key.before+foldNumbers(numbers[key])+key.after)
	}
	return strings.Join(terms, ",")
}

func foldNumbers(numbers []string) string {
	slices.SortFunc(numbers, func(a, b string) int { return cmp.Or(len(a)-len(b), strings.Compare(a, b)) })
	numbers = slices.Compact(numbers)
	if len(numbers) < 2 {
		return strings.Join(numbers, "")
	}
	var ranges []string
	for len(numbers) > 0 {
		first, _ := parseNumber(numbers[0])
		count := 1
		for count < len(numbers) && numbers[count] == fmt.Sprintf("%0*d", len(numbers[0]), first+int64(count)) {
			count++
		}
		ranges = append(ranges, strings.Join(slices.Compact([]string{numbers[0], numbers[count-1]}), "-"))
		numbers = numbers[count:]
	}
	return "[" + strings.Join(ranges, ",") + "]"
}
