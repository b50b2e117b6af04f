// Package units reads sizes, durations, shares and rates as people write them,
// and writes them back exactly. Each error starts with the quoted text, so it
// reads on from the name of the setting.
package units

import (
	"fmt"
	"math/big"
	"regexp"
	"strconv"
	"strings"
)

var leadingNumber = regexp.MustCompile(`^(\d{1,30}(\.\d{1,30})?|\.\d{1,30})`)

// cutNumber splits text into the unsigned decimal that it starts with, which is
// nil if there is none, and the rest without surrounding space.
func cutNumber(text string) (number *big.Rat, rest string) {
	text = strings.TrimSpace(text)
	digits := leadingNumber.FindString(text)
	number, _ = new(big.Rat).SetString(digits)
	return number, strings.TrimSpace(text[len(digits):])
}

func times(number *big.Rat, factor int64) *big.Rat {
	return new(big.Rat).Mul(number, big.NewRat(factor, 1))
}

// shiftDecimal writes the shortest decimal that reads back as value, multiplied
// by numerator/denominator, without the rounding of float arithmetic.
func shiftDecimal(value float64, numerator, denominator int64) string {
	number, finite := new(big.Rat).SetString(strconv.FormatFloat(value, 'f', -1, 64))
	if !finite {
		return fmt.Sprint(value)
	}
	number.Mul(number, big.NewRat(numerator, denominator))
	decimals, _ := number.FloatPrec()
	return number.FloatString(decimals)
}

func refuse(text, problem string) error {
	return fmt.Errorf("%.80q %s", text, problem)
}

var zeroPadded = regexp.MustCompile(`^[-+]?0[0-9_]+$`)

// ParseInt reads a whole number, in decimal or after 0x. It refuses a leading
// zero, which means octal to some YAML readers and nothing to others.
func ParseInt(text string) (int64, error) {
	text = strings.TrimSpace(text)
	if zeroPadded.MatchString(text) {
		return 0, refuse(text, "is ambiguous, as a leading zero may mean octal; write it without")
	}
	n, err := strconv.ParseInt(text, 0, 64)
	if err != nil {
		return 0, refuse(text, "is not a whole number; write one such as 4")
	}
	return n, nil
}
