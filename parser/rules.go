package parser

import (
	"fmt"
	"strings"
	"time"
	_ "time/tzdata" // a static binary may run where there are no zone files

	"github.com/vkconf/vkconf/internal/params"
	"github.com/vkconf/vkconf/parser/record"
)

func readRules(p *params.Reader) record.Rules {
	units := map[string]record.Unit{"s": record.Seconds, "ms": record.Millis, "us": record.Micros, "ns": record.Nanos}
	orders := map[string]record.DateOrder{"dmy": record.DayFirst, "mdy": record.MonthFirst}
	zone, zoneGiven := readZone(p)
	return record.Rules{
		EpochUnit:       units[p.Choice("epoch_unit", "", "s", "ms", "us", "ns")],
		Zone:            zone,
		ZoneGiven:       zoneGiven,
		DateOrder:       orders[p.Choice("date_order", "", "dmy", "mdy")],
		DecimalComma:    p.Choice("decimal_separator", ".", ".", ",") == ",",
		TimesAsIntegers: p.Bool("times_as_integers", false),
		StripNUL:        p.Choice("on_nul", "reject", "reject", "strip") == "strip",
		CutLong:         !p.Bool("enforce_length", true),
		NullOnTypeError: !p.Bool("reject_on_materialized_type_error", true),
	}
}

func readZone(p *params.Reader) (zone *time.Location, given bool) {
	name, given := p.Lookup("timezone")
	if !given || strings.EqualFold(name, "UTC") {
		return time.UTC, given
	}
	// The host's own zone would make a value depend on where it was loaded.
	zone, err := time.LoadLocation(name)
	if err != nil || name == "" || name == "Local" || name == "localtime" {
		p.Refuse("timezone", fmt.Sprintf("must be an IANA name such as 'Europe/Paris' or 'UTC', not %q", name))
		return time.UTC, true
	}
	return zone, true
}
