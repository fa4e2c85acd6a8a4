package jobtrace

import (
	"errors"
	"regexp"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
)

// WantCPU says what ParseCPU takes.
const WantCPU = "a positive number of CPUs such as 2, 0.5 or 500m"

var (
	// cpuPattern leaves out the other suffixes of a quantity, where 500M is half a billion CPUs.
	cpuPattern      = regexp.MustCompile(`^[0-9]{0,9}\.?[0-9]{1,18}m?$`)
	exponentPattern = regexp.MustCompile(`^[0-9.]+[eE][-+]?[0-9]{1,2}$`)
	valuePattern    = regexp.MustCompile(`^[0-9.][-+0-9.,:/ TZeEhms]*$`)
	// thousandsPattern is a number whose separators of thousands are spaces, or are followed by the other mark.
	thousandsPattern = regexp.MustCompile(`^([0-9]{1,3})(?:[\pZ']([0-9]{3})(?:[.,]([0-9]+))?|,([0-9]{3})\.([0-9]+)|\.([0-9]{3}),([0-9]+))$`)
	// groupedPattern is a number whose one mark might also separate thousands.
	groupedPattern = regexp.MustCompile(`^[1-9][0-9]{0,2}[.,][0-9]{3}m?$`)
)

func looksLikeValue(cell string) bool { return cell != "" && valuePattern.MatchString(cell) }

// numberStyle is what a file's numbers show of its decimal mark.
type numberStyle struct {
	separator rune
	// points says whether some cell has one.
	points bool
	// surelyPoints and surelyCommas say whether that mark, in some cell, can only be decimal.
	surelyPoints, surelyCommas bool
}

func numberStyleOf(h header, rows []row) numberStyle {
	style := numberStyle{separator: h.separator}
	for _, r := range rows {
		for _, cell := range []string{r.arrival, r.duration, r.cpu} {
			last := strings.LastIndexAny(cell, ".,")
			// A date's points say nothing of the numbers.
			if last < 0 || strings.Contains(cell, ":") {
				continue
			}
			sure := !groupedPattern.MatchString(cell)
			style.points = style.points || strings.Contains(cell, ".")
			style.surelyPoints = style.surelyPoints || sure && cell[last] == '.'
			style.surelyCommas = style.surelyCommas || sure && cell[last] == ','
		}
	}
	return style
}

// commaIsDecimal reports whether 1,500 is 1.5. Spreadsheets write it so wherever they separate cells with semicolons.
func (s numberStyle) commaIsDecimal() bool {
	return s.surelyCommas && !s.surelyPoints || !s.points && s.separator == ';'
}

// withPoint turns a decimal comma into a point.
func (s numberStyle) withPoint(cell string) (string, error) {
	hasComma, grouped := strings.Contains(cell, ","), groupedPattern.MatchString(cell)
	switch {
	case thousandsPattern.MatchString(cell):
		return strings.TrimSuffix(thousandsPattern.ReplaceAllString(cell, "$1$2$4$6.$3$5$7"), "."), nil
	case !hasComma && grouped && s.surelyCommas:
		return "", errors.New("other cells have a decimal comma, so this point may separate thousands; leave it out, or write a comma")
	case !hasComma && grouped && !s.surelyPoints && s.separator != ',':
		return "", errors.New("this point may be decimal or separate thousands; leave it out, or add a 0 at the end")
	case !hasComma || strings.Contains(cell, ":"):
		return strings.Replace(cell, ",", ".", 1), nil
	case strings.Count(cell, ",")+strings.Count(cell, ".") > 1:
		return "", errors.New("want a number without separators of thousands")
	case grouped && !s.commaIsDecimal():
		return "", errors.New("this comma may be decimal or separate thousands; leave it out, or write a point")
	default:
		return strings.Replace(cell, ",", ".", 1), nil
	}
}

// ParseCPU reads a request.
func ParseCPU(text string) (resource.Quantity, error) {
	if text = withoutExponent(text); cpuPattern.MatchString(text) {
		if cpu, err := resource.ParseQuantity(text); err == nil && cpu.Sign() > 0 {
			return cpu, nil
		}
	}
	return resource.Quantity{}, errors.New("want " + WantCPU)
}

// withoutExponent spells out a number such as 1.5E+02, which spreadsheets write.
func withoutExponent(text string) string {
	if number, err := strconv.ParseFloat(text, 64); err == nil && exponentPattern.MatchString(text) {
		return strconv.FormatFloat(number, 'f', -1, 64)
	}
	return text
}
