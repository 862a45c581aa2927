package envelope

import (
	"github.com/vkconf/vkconf/internal/params"
	"github.com/vkconf/vkconf/parser/record"
)

// ReadModes reads the parameters that repeat the settings of Debezium's connector.
func (e *Envelope) ReadModes(p *params.Reader) record.Debezium {
	events := e.Name == debezium.Name || e.inner == &debezium
	return record.Debezium{
		Events:   events,
		Decimals: readMode(p, events, "decimal_handling_mode", record.DecimalsPrecise, record.DecimalsDouble, record.DecimalsString),
		Times: readMode(p, events, "time_precision_mode", record.TimesAdaptive, record.TimesAdaptiveMicros, record.TimesConnect,
			record.TimesISO, record.TimesMicros, record.TimesNanos, record.TimesStructured),
		Intervals: readMode(p, events, "interval_handling_mode", record.IntervalsNumeric, record.IntervalsString),
		Binary:    readMode(p, events, "binary_handling_mode", record.BinaryBytes, record.BinaryBase64, record.BinaryBase64URL, record.BinaryHex),
	}
}

func readMode[Mode ~string](p *params.Reader, allowed bool, name string, modes ...Mode) Mode {
	var choices []string
	for _, mode := range modes {
		choices = append(choices, string(mode))
	}
	mode := p.Choice(name, "", choices...)
	if mode != "" && !allowed {
		p.Refuse(name, "needs envelope='debezium'")
	}
	return Mode(mode)
}
