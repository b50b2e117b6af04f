package units

import "math/big"

// ParseShare reads a percentage as a fraction from 0 to 1. Only 0 needs no
// percent sign.
func ParseShare(text string) (float64, error) {
	number, unit := cutNumber(text)
	hundred := big.NewRat(100, 1)
	switch {
	case number == nil || unit != "" && unit != "%":
		return 0, refuse(text, "is not a share; write a percentage such as 0.1% or 30%")
	case unit == "" && number.Sign() != 0:
		return 0, refuse(text, "is ambiguous, as it may be a fraction or a percentage; write it with a % sign")
	case number.Cmp(hundred) > 0:
		return 0, refuse(text, "is more than the whole; write at most 100%")
	}
	share, _ := number.Quo(number, hundred).Float64()
	return share, nil
}

// FormatShare writes a fraction as a percentage.
func FormatShare(share float64) string {
	return shiftDecimal(share, 100, 1) + "%"
}
