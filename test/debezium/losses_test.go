//go:build apache

package debezium

import "strings"

// These are the only differences between a source and its target. docs/debezium.md lists them too.

type stored = map[string]string

func inTime(mode string) func(modes) bool     { return func(m modes) bool { return m.time == mode } }
func inDecimals(mode string) func(modes) bool { return func(m modes) bool { return m.decimal == mode } }

var postgresLosses = []loss{
	{"the converter sends a column's default in place of NULL", func(m modes) bool { return m.defaults }, stored{
		"customer.tier NULL": "basic", "customer.credit NULL": "100",
	}},
	{"renaming a column sends no event for the rows that it has", always, stored{"evolving.full_name two": "NULL"}},
	{"the insert that stands for a change of key lacks the row's TOASTed value, so it is rejected", always, stored{
		"film.title Big2": missing, "film.title_up BIG2": missing, "film.description " + strings.Repeat("e", 50): missing,
		"film.year 2007": missing, "film.rating G": missing, "film.rate 1.99": missing,
	}},
	{"a TOASTed geometry that an update left alone is sent as null", always, stored{
		"parcel.shape 0103000020E610000001000000F1000000000000000000F03F": "NULL",
	}},
	{"so is a TOASTed bytea, in base64", func(m modes) bool { return strings.HasPrefix(m.binary, "base64") }, stored{
		`film.poster \x` + strings.Repeat("00ff", 12): "NULL",
	}},
	{"a varbit is sent as whole bytes, without its length", always, stored{
		"zoo.vb 00101": "00000101", "rare.vb 101": "00000101", "rare.vbn 1": "00000001", "rare.vbn 10100000001": "0000010100000001",
	}},

	{"a precise decimal cannot be NaN or infinite, and is sent without trailing zeros", inDecimals("precise"), stored{
		"zoo.n NaN": "NULL", "rare.ns NaN": "NULL", "rare.n Infinity": "NULL", "rare.n -Infinity": "NULL", "zoo.n 1.500": "1.5",
	}},
	{"a double has no scale, and at most 17 digits", inDecimals("double"), stored{
		"zoo.n 1.500": "1.5", "rare.n 1234": "1234.0", "rare.n -0.000000001": "-0.0000000010",
		"zoo.n 123456789012345678901234567890.123456789": "123456789012345680000000000000", "zoo.ns -12345678901234.000001": "-12345678901234.000000",
	}},

	{"an interval is sent as microseconds", func(m modes) bool { return m.interval == "numeric" && m.time != "structured" }, stored{
		"zoo.iv 1 year 2 mons 3 days 04:05:06.789": "10303:05:06.789", "zoo.iv -1 days": "-24:00:00", "rare.iv -1 years +2 days -03:04:05.5": "-8721:04:05.5",
	}},
	{"a timetz is sent in UTC", func(m modes) bool { return m.time != "structured" }, stored{
		"zoo.ttz 10:00:00+02": "08:00:00+00", "rare.ttz 01:00:00-09:30": "10:30:00+00",
	}},
	{"times are cut to milliseconds", inTime("connect"), stored{
		"zoo.t 23:59:59.999999": "23:59:59.999", "zoo.ts 2024-01-02 03:04:05.678901": "2024-01-02 03:04:05.678",
		"rare.ts 1969-12-31 23:59:59.999999": "1969-12-31 23:59:59.999", "rare.ts 1970-01-01 00:00:20.240304": "1970-01-01 00:00:20.24",
	}},
	{"64 bits of nanoseconds reach only from 1677 to 2262", inTime("nanoseconds"), stored{
		"zoo.ts 1500-01-01 00:00:00": "NULL", "rare.ts3 1500-01-01 00:00:00": "NULL", "rare.ts 0044-03-15 12:00:00 BC": "NULL",
		"rare.ts 9999-12-31 23:59:59": "NULL", "rare.ts 12000-01-01 00:00:00": "NULL",
	}},
	{"the end of a day is sent as its start", inTime("isostring"), stored{"zoo.t 24:00:00": "00:00:00", "rare.t3 24:00:00": "00:00:00"}},
	{"the end of a day is sent as null", inTime("structured"), stored{"zoo.t 24:00:00": "NULL", "rare.t3 24:00:00": "NULL"}},
}

// A zero date is sent as null, which is what copyMariaDB expects. In the mode structured it is sent, and rejected.
var mariaLosses = []loss{
	{"a BIGINT UNSIGNED overflows, and only its source type shows that", func(m modes) bool { return m.defaults && !m.sourceTypes }, stored{
		"zoo.u8 18446744073709551615": "-1",
	}},
}

// ownTypesLimits are where an event says too little for a column of the source's type.
var ownTypesLimits = []loss{
	{"with no schema, these may be milliseconds, so a column with no precision rejects them", func(m modes) bool {
		return !m.schemas && strings.HasPrefix(m.time, "adaptive")
	}, stored{"rare.ts 1969-12-31 23:59:59.999999": missing, "rare.ts 1970-01-01 00:00:20.240304": missing}},
	{"and so may this", func(m modes) bool { return !m.schemas && m.time == "adaptive" }, stored{"rare.t 00:00:01": missing}},
}

// ingestLimits are where a table that ingest makes differs from the source's.
var ingestLimits = []loss{
	{"json becomes jsonb, which keeps the last of two keys", func(m modes) bool { return m.hstore != "" }, stored{`zoo.j {"a": 1,  "a":2}`: `{"a": 2}`}},
	{"adding a column with a default sends no event for the stored rows", always, stored{"evolving.flag 7": "NULL"}},
	{"only its source type tells a varbit(20) from a bit(20)", func(m modes) bool { return m.hstore != "" && !m.sourceTypes }, stored{
		"zoo.vb 00101": "00000000000000000101",
	}},
}
