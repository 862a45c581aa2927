package main

import (
	"fmt"
	"math/rand/v2"
	"strconv"

	"github.com/google/uuid"
)

const (
	sites      = 1000
	deviceRule = "FOREIGN KEY (site) REFERENCES sites"
)

// devices is a workload unlike accounts: a wide key in no order, twelve
// columns, and updates that are spread evenly and change most of a row.
func devices(rows, changes int64) workload {
	return workload{
		name: "devices", key: "tenant, serial", index: "site",
		columns: `tenant uuid, serial text, site int NOT NULL, model varchar(20) NOT NULL, firmware text, online bool NOT NULL,
			battery smallint, latitude float8, longitude float8, uptime bigint, seen timestamptz NOT NULL, settings jsonb`,
		history: func(yield func(change) bool) {
			random := rand.New(rand.NewPCG(1, 4))
			var stored []int64
			for n := -rows; n < changes; n++ {
				op, number := "ccduuuuuuu"[random.IntN(10)], rows+n
				if n < 0 {
					op = 'r'
				}
				switch i := random.IntN(max(1, len(stored))); op {
				case 'u':
					number = stored[i]
				case 'd':
					number, stored[i] = stored[i], stored[len(stored)-1]
					stored = stored[:len(stored)-1]
				default:
					stored = append(stored, number)
				}
				if !yield(deviceChange(random, op, number, touchedBy(max(n, -1)))) {
					return
				}
			}
		},
	}
}

func deviceChange(random *rand.Rand, op byte, number int64, seen string) change {
	key := fmt.Sprintf(`"tenant":"%s","serial":"SN-%08X"`, uuid.NewMD5(uuid.Nil, strconv.AppendInt(nil, number%500, 10)), uint32(number*2654435761))
	return change{op: op, key: "{" + key + "}", row: fmt.Sprintf(`{%s,"site":%d,"model":"model %d","firmware":"4.%d.%d","online":%t,"battery":%d,`+
		`"latitude":%.5f,"longitude":%.5f,"uptime":%d,"seen":%q,"settings":{"interval":%d,"alerts":["heat","door"],"radio":{"channel":%d,"power":"low"}}}`,
		key, number%sites, number%40, random.IntN(9), random.IntN(30), random.IntN(10) > 0, random.IntN(101),
		80*random.Float64(), 170*random.Float64(), random.IntN(1e8), seen, 5*random.IntN(60), random.IntN(14))}
}
