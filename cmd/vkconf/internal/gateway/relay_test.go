package gateway

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/vkconf/vkconf/test/sandboxtest"
)

func TestRelayingAllocatesNothing(t *testing.T) {
	socket := newFixture(t).wire().Conn()
	var request []byte
	for _, message := range slices.Concat(unnamed("SELECT 'kafka' AS abalance"), syncs, query("SELECT 1")) {
		request, _ = message.Encode(request)
	}
	reply, ready := make([]byte, 1000), []byte("Z\x00\x00\x00\x05I")
	allocations := testing.AllocsPerRun(500, func() {
		_, err := socket.Write(request)
		for length := 0; err == nil && bytes.Count(reply[:length], ready) < 2; {
			var n int
			n, err = socket.Read(reply[length:])
			length += n
		}
		if err != nil {
			t.Fatal(err)
		}
	})
	if allocations > 0 {
		t.Errorf("got %v allocations", allocations)
	}
}

func TestLargeMessagesAndPlainCopy(t *testing.T) {
	f := newKafkaFixture(t, "CREATE TABLE texts (s text)")
	conn := f.connect("sslmode=require")
	large := strings.Repeat("KafkaOffsets(); ", maxQuery/8)
	var echoed string
	if err := conn.QueryRow(t.Context(), "SELECT '"+large+"' || $1", large).Scan(&echoed); err != nil || echoed != large+large {
		t.Errorf("got %d bytes, %v", len(echoed), err)
	}
	rows := strings.Repeat(strings.Repeat("x", 999)+"\n", 1000)
	for _, kafka := range []string{"", "SELECT get_num_rejected_rows(); "} {
		var out strings.Builder
		_, err := conn.PgConn().CopyFrom(t.Context(), strings.NewReader(rows), kafka+"TRUNCATE texts; COPY texts FROM STDIN")
		must(t, err)
		_, err = conn.PgConn().CopyFrom(t.Context(), strings.NewReader(rows), kafka+"COPY t FROM STDIN")
		failsWith(t, err, "22P02", "invalid input syntax")
		if _, err = conn.PgConn().CopyTo(t.Context(), &out, kafka+"COPY texts TO STDOUT"); err != nil || out.String() != rows {
			t.Errorf("got %d bytes, %v", out.Len(), err)
		}
	}
	_, err := conn.PgConn().CopyTo(t.Context(), io.Discard, "COPY (SELECT '"+large+"') TO STDOUT")
	must(t, err)

	// libpq sends a Sync before the rows, which the server ignores.
	w := f.wire()
	w.expect("1 2 n G <COPY 1> ZI T [0] <SELECT 1> ZI", unnamed("COPY t FROM STDIN"), syncs,
		messages{&pgproto3.CopyData{Data: []byte("1\n")}, &pgproto3.CopyDone{}}, syncs, query("SELECT get_num_rejected_rows()"))

	tooLong := f.sql("@COPY) STREAM NAME '" + large + "'")
	w.expect("E54000 ZI E54000 ZI", query(tooLong), unnamed(tooLong), syncs)
	w.expect("1 E54000 ZI", messages{&pgproto3.Parse{Query: f.sql("@COPY, group_id=$1)")}, &pgproto3.Bind{Parameters: [][]byte{[]byte(large)}}}, syncs)
	_, err = w.Conn().Write(binary.BigEndian.AppendUint32([]byte("Q"), maxMessage))
	must(t, err)
	w.expect("E54000")
}

func TestForgetsOnlyTheStatementsThatAreNotUsed(t *testing.T) {
	t.Parallel()
	var statements named[int]
	for i := range 100 {
		statements.add(fmt.Sprint(i), &i, maxNamedBytes/10)
		statements.get([]byte("0"))
	}
	if statements.bytes > maxNamedBytes || statements.get([]byte("0")) == nil || statements.get([]byte("99")) == nil || statements.get([]byte("1")) != nil {
		t.Errorf("got %+v", statements)
	}
}

func (f *fixture) dial() (net.Conn, *pgproto3.Frontend) {
	f.t.Helper()
	conn, err := new(net.Dialer).DialContext(f.t.Context(), "tcp", f.address)
	must(f.t, err)
	f.t.Cleanup(func() { _ = conn.Close() })
	return conn, pgproto3.NewFrontend(conn, conn)
}

func expectRefusal(t *testing.T, from *pgproto3.Frontend, code string) {
	t.Helper()
	message, err := from.Receive()
	if refusal, ok := message.(*pgproto3.ErrorResponse); !ok || refusal.Code != code {
		t.Errorf("got %+v, %v; want %s", message, err, code)
	}
}

func TestLimitsOnConnections(t *testing.T) {
	t.Parallel()
	f := newFixture(t).with(t, func(f *fixture) { f.config.MaxClients = 1 })

	// Connections that say no more than this keep nobody out.
	var oldest *pgproto3.Frontend
	for i := range 1 + spareLogins {
		conn, frontend := f.dial()
		if frontend.Send(&pgproto3.GSSEncRequest{}); i == 0 {
			oldest = frontend
		}
		must(t, frontend.Flush())
		_, err := conn.Read(make([]byte, 1))
		must(t, err)
	}
	w := f.wire()
	expectRefusal(t, oldest, "53300")

	_, err := f.tryConnect()
	failsWith(t, err, "53300", "raise --max-clients")
	w.send(query("SELECT pg_sleep(600)"))
	f.Await(fmt.Sprint("SELECT wait_event FROM pg_stat_activity WHERE pid = ", w.PID()), "PgSleep")
	must(t, w.CancelRequest(t.Context()))
	w.expect("T E57014 ZI")
	must(t, w.Close(t.Context()))
	sandboxtest.Await(t, func() error {
		_, err := f.tryConnect()
		return err
	})

	conn, frontend := f.dial()
	_, err = io.WriteString(conn, "GET / HTTP/1.1\r\n\r\n")
	must(t, err)
	expectRefusal(t, frontend, "08P01")
}
