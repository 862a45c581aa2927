package gateway

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/vkconf/vkconf/test/sandboxtest"
)

// script is a random pipeline. The server has its own get_num_rejected_rows, which
// gives what the gateway's does, so the same script can run with and without the gateway.
type script struct {
	*rand.Rand
	sent    messages
	ready   int
	numbers int
}

func (s *script) statements() []string {
	s.numbers++
	choices := [][]string{
		{fmt.Sprintf("INSERT INTO t VALUES (%d)", s.numbers)},
		{fmt.Sprintf("INSERT INTO t VALUES (%d + get_num_rejected_rows())", s.numbers)},
		{"SELECT n + get_num_rejected_rows() FROM t ORDER BY 1"},
		{"SELECT get_num_rejected_rows()"},
		{"SELECT 1"}, {"BEGIN"}, {"COMMIT"}, {"ROLLBACK"},
		{"BEGIN", "COMMIT AND CHAIN"},
		{"BEGIN", "SAVEPOINT s", fmt.Sprintf("INSERT INTO t VALUES (-%d)", s.numbers), "SELECT get_num_rejected_rows()", "ROLLBACK TO s"},
	}
	if s.IntN(8) == 0 {
		choices = [][]string{{"SELECT 1 / (random() * 0)::int"}, {"SELECT get_num_rejected_rows() / (random() * 0)::int"}, {"SELECT get_num_rejected_rows(), nope"}}
	}
	return choices[s.IntN(len(choices))]
}

func (s *script) add(parts ...pgproto3.FrontendMessage) { s.sent = append(s.sent, parts...) }

func (s *script) addQuery() {
	statements := slices.Concat(s.statements(), s.statements(), s.statements())[:1+s.IntN(3)]
	if s.IntN(6) > 0 {
		s.add(query(strings.Join(statements, "; "))...)
		return
	}
	s.add(query(strings.Join(slices.Insert(statements, s.IntN(2), "COPY t FROM STDIN"), "; "))...)
	s.addRows()
}

func (s *script) addRows() {
	s.numbers++
	s.add(&pgproto3.CopyData{Data: fmt.Appendln(nil, s.numbers)},
		messages{&pgproto3.CopyDone{}, &pgproto3.CopyDone{}, &pgproto3.CopyFail{}}[s.IntN(3)])
}

func (s *script) addBatch() {
	for range 1 + s.IntN(4) {
		for _, sql := range s.statements() {
			switch name := fmt.Sprint("s", s.IntN(3)); s.IntN(8) {
			case 0:
				s.add(&pgproto3.Close{ObjectType: 'S', Name: name}, &pgproto3.Parse{Name: name, Query: sql}, &pgproto3.Describe{ObjectType: 'S', Name: name})
				s.add(prepared(name)...)
			case 1:
				s.add(&pgproto3.Parse{Query: sql}, &pgproto3.Bind{DestinationPortal: "p", ResultFormatCodes: []int16{1}}, &pgproto3.Execute{Portal: "p", MaxRows: 1})
				if strings.HasPrefix(sql, "SELECT") {
					s.add(&pgproto3.Flush{}, &pgproto3.Execute{Portal: "p"})
				}
				s.add(&pgproto3.Close{ObjectType: 'P', Name: "p"})
			case 2: // the unnamed statement outlives a Kafka statement
				s.add(slices.Concat(messages{&pgproto3.Parse{Query: sql}}, prepared("kafka"), prepared(""))...)
			default:
				s.add(unnamed(sql)...)
			}
		}
		if s.IntN(12) == 0 {
			s.add(unnamed("COPY t FROM STDIN")...)
			s.addRows()
		}
	}
	s.add(syncs...)
}

func TestAnswersAsTheServerWould(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "CREATE FUNCTION get_num_rejected_rows() RETURNS bigint RETURN 0")
	clients := []wire{{f.Connect().PgConn(), t}, f.wire()}
	for _, client := range clients {
		client.expect("<CREATE TABLE> ZI 1 ZI", query("CREATE TEMPORARY TABLE t (n int)"),
			messages{&pgproto3.Parse{Name: "kafka", Query: "SELECT get_num_rejected_rows()"}}, syncs)
	}
	for _, seed := range sandboxtest.Seeds(t, "1-80") {
		s := &script{Rand: rand.New(rand.NewPCG(seed, 0)), ready: 6}
		for range s.ready {
			if s.IntN(3) == 0 {
				s.addQuery()
			} else {
				s.addBatch()
			}
		}
		var got [2]string
		for i, client := range clients {
			client.send(s.sent, query("ROLLBACK"), query("WITH gone AS (DELETE FROM t RETURNING n) SELECT array_agg(n ORDER BY n) FROM gone"))
			got[i] = client.read(s.ready + 2)
		}
		if got[0] != got[1] {
			for _, message := range s.sent {
				t.Logf("%T %[1]v", message)
			}
			t.Fatalf("seed %d\nserver:  %q\ngateway: %q", seed, got[0], got[1])
		}
	}
}
