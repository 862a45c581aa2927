package pg

import (
	"fmt"

	"github.com/jackc/pgx/v5"
)

// RequireUTF8 refuses a connection whose text is in another encoding. SQL_ASCII means the database's own.
func RequireUTF8(conn *pgx.Conn) error {
	status := conn.PgConn().ParameterStatus
	if encoding := status("client_encoding"); encoding != "UTF8" && (encoding != "SQL_ASCII" || status("server_encoding") != "UTF8") {
		return fmt.Errorf("the connection's client_encoding is %s; set it to UTF8", encoding)
	}
	return nil
}
