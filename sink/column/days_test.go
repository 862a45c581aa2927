package column

import (
	"testing"
	"time"

	"github.com/vkconf/vkconf/parser/record"
)

func TestACountOfDaysIsNotReadInEpochUnit(t *testing.T) {
	s := newServer(t)
	const refused = "!FORMAT 'epoch_days'"
	s.expect(t, record.Rules{Zone: time.UTC, EpochUnit: record.Millis}, []example{
		{"date", number("19783"), refused},
		{"date", number("19783.0"), refused},
		{"date", text("-3652"), refused},
		{"date", whole(2932896), refused},
		{"date[]", nested("[19783]"), refused},
		{"date", number("0"), "1970-01-01"},
		{"date", number("86400000"), "1970-01-02"},
		{"date", number("1709251200000"), "2024-03-01"},
		{"date FORMAT epoch_days", number("19783"), "2024-03-01"},
		{"date FORMAT epoch_ms", number("19783"), "~1970-01-01"},
	})
	s.expect(t, record.Rules{Zone: time.UTC, EpochUnit: record.Seconds}, []example{
		{"date", number("19783"), refused},
		{"date", number("86400"), "1970-01-02"},
	})
}
