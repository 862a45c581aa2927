package pg

import (
	"context"
	"strings"

	"github.com/jackc/pgx/v5"
)

const ownDateStyle = "vkconf own DateStyle"

// UseISODates makes the server print dates in the only style that pgx can read.
// A start-up parameter would do that too, but would hide the database's own style.
func UseISODates(ctx context.Context, conn *pgx.Conn) error {
	own := conn.PgConn().ParameterStatus("DateStyle")
	if strings.HasPrefix(own, "ISO") {
		return nil
	}
	conn.PgConn().CustomData()[ownDateStyle] = own
	_, err := conn.Exec(ctx, "SET datestyle = ISO")
	return err
}

// OwnDateStyle returns the DateStyle that [UseISODates] replaced, or "" if it replaced none.
func OwnDateStyle(conn *pgx.Conn) string {
	own, _ := conn.PgConn().CustomData()[ownDateStyle].(string)
	return own
}
