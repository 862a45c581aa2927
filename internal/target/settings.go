package target

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/parser/record"
)

// Settings are the server's settings that bear on a load, by name.
type Settings map[string]string

// SettingsFor returns the settings under which the server reads text by the
// given rules, whatever its own defaults are.
func SettingsFor(rules record.Rules) Settings {
	dateStyle := "ISO, MDY"
	if rules.DateOrder == record.DayFirst {
		dateStyle = "ISO, DMY"
	}
	return Settings{
		"timezone":      rules.Zone.String(),
		"datestyle":     dateStyle,
		"intervalstyle": "postgres",
		"jit":           "off", // compiling takes longer than running a chunk's statements
	}
}

// Pin sets the settings until tx ends, and returns those that it replaced.
func (s Settings) Pin(ctx context.Context, tx pgx.Tx) (replaced Settings, err error) {
	var names, values []string
	for name, value := range s {
		names, values = append(names, name), append(values, value)
	}
	err = tx.QueryRow(ctx, `
		WITH setting AS MATERIALIZED (
			SELECT name, value, current_setting(name) AS before FROM unnest($1::text[], $2::text[]) AS given (name, value))
		SELECT json_object_agg(name, before) FROM setting WHERE set_config(name, value, true) IS NOT NULL`,
		names, values).Scan(&replaced)
	return replaced, err
}
