package kafkasql

import (
	"context"
	"encoding/binary"
	"fmt"

	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/vkconf/vkconf/internal/sqlscan"
)

// In the extended protocol, the server prepares and binds a stand-in for a Kafka
// statement: plain SQL with the same parameters and columns. So it answers
// Describe and Close itself. Only Execute runs the Kafka statement.

// A stand-in fails if it is ever run, as by SQL's EXECUTE, since its result would be wrong.
const (
	noSuchSetting = "a Kafka statement, which only the gateway can run"
	// neverRuns is an expression of type text. As a subquery, it is safe from the planner.
	neverRuns = "(SELECT pg_catalog.current_setting('" + noSuchSetting + "'))"
)

// Prepared is a Kafka statement of the extended protocol.
type Prepared struct {
	sqlscan.Statement
	// StandIn is what the server has prepared.
	StandIn pgproto3.Parse
	// IsCopy is true for a Kafka COPY.
	IsCopy bool
}

// Portal is a [Prepared] with its parameters.
type Portal struct {
	*Prepared
	// OmitRow makes a COPY give its count only in the command tag.
	OmitRow bool

	bind pgproto3.Bind
}

// Parse prepares a statement under a name. It does no Kafka work.
func (s *Session) Parse(ctx context.Context, name string, statement sqlscan.Statement, types []uint32) (*Prepared, error) {
	r := newRewrite(statement, nil)
	r.describing = true
	p := &Prepared{Statement: statement, StandIn: pgproto3.Parse{Name: name}, IsCopy: isKafkaCopy(r.tokens)}
	switch {
	case p.IsCopy:
		r.replace(0, len(r.tokens), fmt.Sprintf(`SELECT %s::bigint AS "%s"`, neverRuns, rowsLoaded))
	case r.command() != nil:
		r.replace(0, len(r.tokens), `RESET "`+noSuchSetting+`"`)
	default:
		if err := s.expand(ctx, r); err != nil {
			return nil, err
		}
	}
	p.StandIn.Query = r.sql()

	// The server cannot infer the type of a parameter that only the engine reads.
	all, seen := parametersIn(statement.Text), parametersIn(p.StandIn.Query)
	p.StandIn.ParameterOIDs = make([]uint32, max(len(types), len(all)))
	copy(p.StandIn.ParameterOIDs, types)
	for i, oid := range p.StandIn.ParameterOIDs {
		if (oid == 0 || oid == pgtype.UnknownOID) && (i >= len(seen) || !seen[i]) {
			p.StandIn.ParameterOIDs[i] = pgtype.TextOID
		}
	}
	inferred, err := s.request(ctx, &p.StandIn, &pgproto3.Describe{ObjectType: 'S', Name: name})
	if err != nil {
		return nil, r.locate(err)
	}
	p.StandIn.ParameterOIDs = inferred
	return p, nil
}

// Bind makes a portal. It keeps the message's values.
func (s *Session) Bind(ctx context.Context, statement *Prepared, bind pgproto3.Bind) (*Portal, error) {
	p := &Portal{Prepared: statement, bind: bind}
	bind.Parameters = p.parameters().valuesFor(statement.StandIn.Query)
	return p, s.Request(ctx, &bind)
}

func (p *Portal) parameters() *parameters {
	return &parameters{types: p.StandIn.ParameterOIDs, formats: p.bind.ParameterFormatCodes, values: p.bind.Parameters}
}

// Execute does a portal's Kafka work. If that completes the statement, it sends
// the result. Otherwise the server has a new portal of that name, for the caller to execute.
// The work is in an implicit transaction, which statusKnown says how to begin.
func (s *Session) Execute(ctx context.Context, p *Portal, statusKnown bool) (complete bool, _ error) {
	// Describe fails if the portal has ended with its transaction.
	name := p.bind.DestinationPortal
	if err := s.Request(ctx, &pgproto3.Describe{ObjectType: 'P', Name: name}, &pgproto3.Close{ObjectType: 'P', Name: name}); err != nil {
		return false, err
	}
	begin := s.BeginImplicitIfNone
	if statusKnown {
		begin = s.BeginImplicit
	}
	if err := begin(ctx); err != nil {
		return false, err
	}
	r := newRewrite(p.Statement, p.parameters())
	if err := s.expand(ctx, r); err != nil {
		return false, err
	}
	switch {
	case r.failure != nil:
		return false, r.failure
	case r.tag == "":
		bind := p.bind
		bind.PreparedStatement, bind.Parameters = "", r.parameters.valuesFor(r.sql())
		return false, r.locate(s.Request(ctx, &pgproto3.Parse{Query: r.sql(), ParameterOIDs: r.parameters.types}, &bind))
	case p.IsCopy && !p.OmitRow:
		count := fmt.Append(nil, s.lastCopy.Loaded)
		if formats := p.bind.ResultFormatCodes; len(formats) > 0 && formats[0] == pgtype.BinaryFormatCode {
			count = binary.BigEndian.AppendUint64(nil, uint64(s.lastCopy.Loaded))
		}
		if err := s.results.Send(&pgproto3.DataRow{Values: [][]byte{count}}); err != nil {
			return true, err
		}
	}
	return true, s.results.Send(&pgproto3.CommandComplete{CommandTag: []byte(r.tag)})
}
