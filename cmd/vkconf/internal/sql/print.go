package sql

import (
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/kafkasql"
	"github.com/vkconf/vkconf/cmd/vkconf/internal/output"
)

// Send prints a message of the current statement as psql would.
func (c *console) Send(message pgproto3.BackendMessage) error {
	c.eraseProgress()
	switch message := message.(type) {
	case *pgproto3.NoticeResponse:
		fmt.Fprintln(c.Stderr, kafkasql.NoticeText(message))
	case *pgproto3.NotificationResponse:
		fmt.Fprintf(c.Stderr, "NOTIFY:  %s %q\n", message.Channel, message.Payload)
	case *pgproto3.RowDescription:
		columns := make([]output.Column, len(message.Fields))
		for i, field := range message.Fields {
			columns[i] = output.Column{Name: string(field.Name), TypeOID: field.DataTypeOID}
		}
		c.printer = c.NewPrinter(c.out, columns)
	case *pgproto3.DataRow:
		c.printer.Row(message.Values)
	case *pgproto3.CopyOutResponse:
		c.copiesOut = true
	case *pgproto3.CopyData:
		_, _ = c.out.Write(message.Data)
	case *pgproto3.CommandComplete:
		c.complete(string(message.CommandTag))
	}
	_, err := c.out.Write(nil) // a buffered writer keeps its first error
	return err
}

func (c *console) complete(tag string) {
	if c.printer != nil {
		c.printer.End()
	}
	verb, _, _ := strings.Cut(tag, " ")
	changesRows := verb == "INSERT" || verb == "UPDATE" || verb == "DELETE" || verb == "MERGE"
	if !c.Quiet && c.Format != output.JSON && !c.copiesOut && (c.printer == nil || changesRows) {
		fmt.Fprintln(c.out, tag)
	}
	c.printer, c.copiesOut = nil, false
}
