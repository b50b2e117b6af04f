package units

import (
	"regexp"
	"strings"
)

const (
	bitsInByte = 8
	maxBitRate = 1e15
)

var (
	ratePrefixes = []string{"", "k", "M", "G", "T"}
	rateUnit     = regexp.MustCompile(`(?i)^([kmgt]?)(b|bits?|bytes?|)(ps|/s|/sec|)$`)
)

// ParseRate reads a rate such as 1Gbit, 400Gbps or 12.5GB/s, and returns bytes
// a second. Every multiple is decimal.
func ParseRate(text string) (float64, error) {
	number, unit := cutNumber(text)
	match := rateUnit.FindStringSubmatch(unit)
	if number == nil || match == nil {
		return 0, refuse(text, "is not a rate; write one such as 1Gbit or 400Gbps")
	}
	prefix, quantity, perSecond := match[1], match[2], match[3]
	if prefix+quantity == "" || quantity == "B" && perSecond == "" {
		return 0, refuse(text, "is ambiguous, as it may be bits or bytes a second; write it as in 100Gbit or 12.5GB/s")
	}
	if quantity == "B" || strings.HasPrefix(strings.ToLower(quantity), "byte") {
		number = times(number, bitsInByte)
	}
	for power := 0; !strings.EqualFold(ratePrefixes[power], prefix); power++ {
		number = times(number, 1000)
	}
	bits, _ := number.Float64()
	if bits < 1 || bits > maxBitRate {
		return 0, refuse(text, "is out of range; write a rate from 1bit to 1000Tbit")
	}
	return bits / bitsInByte, nil
}

// FormatRate writes bytes a second as bits a second: 100Gbit.
func FormatRate(bytesPerSecond float64) string {
	bits := bytesPerSecond * bitsInByte
	power, factor := 0, int64(1)
	for bits >= float64(factor*1000) && power < len(ratePrefixes)-1 {
		power, factor = power+1, factor*1000
	}
	return shiftDecimal(bits, 1, factor) + ratePrefixes[power] + "bit"
}
