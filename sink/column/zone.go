package column

import (
	"bytes"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/vkconf/vkconf/internal/fault"
)

// abbreviations are those that have one meaning, in minutes east of Greenwich.
var abbreviations = map[string]int32{
	"Z": 0, "ZULU": 0, "UT": 0, "UTC": 0, "UCT": 0, "GMT": 0,
	"WET": 0, "WEST": 60, "CET": 60, "CEST": 120, "MET": 60, "MEST": 120, "MEZ": 60, "MESZ": 120, "EET": 120, "EEST": 180,
	"WAT": 60, "CAT": 120, "SAST": 120, "EAT": 180, "IDT": 180, "MSK": 180,
	"PKT": 300, "NPT": 345, "ICT": 420, "WIB": 420, "WITA": 480, "WIT": 540, "HKT": 480, "SGT": 480, "MYT": 480, "PHT": 480, "JST": 540, "KST": 540,
	"AWST": 480, "ACST": 570, "ACDT": 630, "AEST": 600, "AEDT": 660, "NZST": 720, "NZDT": 780,
	"NST": -210, "NDT": -150, "BRT": -180, "BRST": -120, "ART": -180, "COT": -300, "PET": -300,
	"EST": -300, "EDT": -240, "MST": -420, "MDT": -360, "PST": -480, "PDT": -420, "AKST": -540, "AKDT": -480, "HST": -600,
}

var (
	ambiguousAbbreviations = []string{"CST", "CDT", "IST", "BST", "AST"}
	// countryZones are the zones that have no slash in their names, and are not abbreviations.
	countryZones = []string{"cuba", "egypt", "eire", "hongkong", "iceland", "iran", "israel", "jamaica", "japan", "libya", "poland", "portugal", "singapore", "turkey"}
	zoneWord     = regexp.MustCompile(`[A-Za-z]+`)
)

const (
	skippedTime  fault.Public = "the zone's clocks skipped that time when they went forward; check timezone, or send the time with its offset"
	repeatedTime fault.Public = "the zone's clocks showed that time twice when they went back; send the time with its offset"
	variableZone fault.Public = "the zone's offset changes during the year, and there is no date to choose one by; send the time with its offset"
)

// zones reads the zone that a time names.
type zones struct {
	own    *time.Location // the parameter timezone
	byName map[string]*time.Location
	upper  []byte
}

// maxZones is more than there are, but for their spellings with extra slashes.
const maxZones = 1000

// apply gives m the offset of a zone's name or abbreviation, or says why it cannot.
func (z *zones) apply(name []byte, m *moment, hasDate bool) (refusal fault.Public) {
	var offset int64
	switch zone := z.load(name); {
	case zone != nil && hasDate:
		offset, refusal = m.offsetIn(zone)
	case zone != nil:
		offset, refusal = fixedOffset(zone)
	case hasDate:
		offset, refusal = z.abbreviated(name, m.wall())
	default:
		offset, refusal = z.abbreviated(name, time.Now().Unix())
	}
	m.offset, m.zoned = int32(offset), true
	return refusal
}

// load returns the zone of a name such as Europe/Paris or europe/paris, or nil.
func (z *zones) load(name []byte) *time.Location {
	if zone := z.byName[string(name)]; zone != nil {
		return zone
	}
	if bytes.IndexByte(name, '/') < 0 && !slices.ContainsFunc(countryZones, func(country string) bool { return isWord(name, country) }) {
		return nil
	}
	zone, err := time.LoadLocation(string(name))
	if err != nil {
		zone, err = time.LoadLocation(zoneWord.ReplaceAllStringFunc(string(name), func(word string) string {
			return strings.ToUpper(word[:1]) + strings.ToLower(word[1:])
		}))
	}
	if err != nil {
		return nil
	}
	if z.byName == nil || len(z.byName) == maxZones {
		z.byName = map[string]*time.Location{}
	}
	z.byName[string(name)] = zone
	return zone
}

// abbreviated prefers the meaning that the load's own zone had for the name in that year.
func (z *zones) abbreviated(name []byte, near int64) (offset int64, refusal fault.Public) {
	z.upper = z.upper[:0]
	for _, c := range name {
		z.upper = append(z.upper, c&^0x20)
	}
	for _, days := range [...]int64{0, -91, 91, -182, 182} {
		if used, offset := time.Unix(near+days*secondsPerDay, 0).In(z.own).Zone(); used == string(z.upper) {
			return int64(offset), ""
		}
	}
	if minutes, known := abbreviations[string(z.upper)]; known {
		return int64(minutes) * 60, ""
	}
	return 0, "its zone is unknown, or is an abbreviation with several meanings; set timezone to the zone that uses it, or send an offset"
}

// offsetIn returns a zone's offset when its clocks show m, unless they did so
// twice or never. A date alone is never refused: it means the start of its day.
func (m *moment) offsetIn(zone *time.Location) (offset int64, refusal fault.Public) {
	wall := m.wall()
	before, after := offsetAt(zone, wall-secondsPerDay), offsetAt(zone, wall+secondsPerDay)
	if before == after {
		return after, ""
	}
	switch isBefore, isAfter := offsetAt(zone, wall-before) == before, offsetAt(zone, wall-after) == after; {
	case isBefore == isAfter && m.dateOnly, isBefore && !isAfter:
		return before, ""
	case isBefore:
		return 0, repeatedTime
	case isAfter:
		return after, ""
	default:
		return 0, skippedTime
	}
}

// fixedOffset returns the offset of a zone that keeps one all year.
func fixedOffset(zone *time.Location) (offset int64, refusal fault.Public) {
	now := time.Now().In(zone)
	if _, end := now.ZoneBounds(); !end.IsZero() && end.Before(now.AddDate(1, 0, 0)) {
		return 0, variableZone
	}
	return offsetAt(zone, now.Unix()), ""
}

func offsetAt(zone *time.Location, instant int64) int64 {
	if zone == time.UTC {
		return 0
	}
	_, offset := time.Unix(instant, 0).In(zone).Zone()
	return int64(offset)
}
