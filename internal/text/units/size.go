package units

import (
	"strconv"
	"strings"
)

var sizeUnits = []string{"", "KiB", "MiB", "GiB", "TiB"}

// ParseSize reads a number of bytes. Every multiple is binary: 4k, 4KB and
// 4 KiB are all 4096.
func ParseSize(text string) (int64, error) {
	bytes, err := ParseInt(text)
	if err == nil && bytes >= 0 {
		return bytes, nil
	}
	if zeroPadded.MatchString(strings.TrimSpace(text)) {
		return 0, err
	}
	number, unit := cutNumber(text)
	factor, known := sizeFactor(strings.ToLower(unit))
	if number == nil || !known {
		return 0, refuse(text, "is not a size; write one such as 64, 4KiB or 32MiB")
	}
	switch size := times(number, factor); {
	case !size.IsInt():
		return 0, refuse(text, "is not a whole number of bytes; use a smaller unit")
	case !size.Num().IsInt64():
		return 0, refuse(text, "is too large; write a size such as 4KiB or 32MiB")
	default:
		return size.Num().Int64(), nil
	}
}

func sizeFactor(unit string) (int64, bool) {
	switch unit {
	case "", "b", "byte", "bytes":
		return 1, true
	}
	power := strings.IndexByte("kmgt", unit[0]) + 1
	switch unit[1:] {
	case "", "b", "i", "ib":
		return 1 << (10 * power), power > 0
	}
	return 0, false
}

// FormatSize writes bytes in the largest unit that divides it.
func FormatSize(bytes int64) string {
	power := 0
	for bytes != 0 && bytes%1024 == 0 && power < len(sizeUnits)-1 {
		bytes /= 1024
		power++
	}
	return strconv.FormatInt(bytes, 10) + sizeUnits[power]
}
