package sink

import (
	"cmp"
	"context"
	_ "embed"
	"fmt"
	"slices"
	"strings"
	"text/template"

	"github.com/jackc/pgerrcode"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/internal/pg"
)

//go:embed rowbyrow.sql
var rowByRowSQL string

var rowByRowLoop = template.Must(template.New("").Parse(rowByRowSQL))

// loopParts fill in rowbyrow.sql. A part that is empty is left out.
type loopParts struct {
	Steps                                    int
	Target, Matches, StoredValues, IsOlder   string
	Assignments, Insert, Values, Unavailable string
	KeepStored, RowSecurity                  bool
	// These are for an update that changes the key, and lacks columns which the old row has.
	FormerValues, CarryOver string
	// These are for a load that notes each deletion.
	NoteDeletion, OlderThanDeleted, IsHeld, Revive, Unhold string

	UndoTrial, NoteError, NoteOutcome, ConfigStates string
}

// The SQLSTATEs that the loop raises, and the codes of its other findings.
const (
	unavailableState = "VK001"
	deniedState      = "VK002"

	outdatedCode, suppressedCode, divertedCode = "outdated", "suppressed", "diverted"
)

var ownRefusals = map[string]Refusal{
	unavailableState: {Code: fault.UnavailableValue, Reason: "the change event lacks an unchanged value, such as a TOASTed one, and there is no stored row with its key to take it from; " +
		"replay it after that row's insert, or have the source send whole rows, as PostgreSQL does after ALTER TABLE ... REPLICA IDENTITY FULL"},
	deniedState: {Code: fault.RowSecurity, Reason: "row-level security has no policy that lets the stored row be changed", SQLState: pgerrcode.InsufficientPrivilege},
}

// applyAll applies every change by itself.
func (s *changeSet) applyAll(ctx context.Context) error {
	if s.grouped = nil; s.w.seesOrder() || len(s.rows) <= fewRows {
		return s.applySteps(ctx, s.changes, s.chunk.search.hasScreened())
	}
	versions := 0
	for _, h := range s.histories() {
		versions = max(versions, len(h.changes))
	}
	if s.w.shorten(s.chunk, s.rows, versions) {
		return errRangeTooLong
	}
	return s.applySteps(ctx, s.changes, true)
}

// applySteps applies changes in their order. With tries, those that are not certain are tried first,
// and rejected if that fails. A trial is always undone: a kept subtransaction would slow other sessions.
func (s *changeSet) applySteps(ctx context.Context, steps []change, tries bool) error {
	if len(steps) == 0 {
		return nil
	}
	slices.SortFunc(steps, func(a, b change) int { return cmp.Compare(a.row, b.row) })
	stage := s.stageSteps(steps, tries)
	staged, err := stage.send(ctx)
	if err != nil {
		return err
	}
	var body strings.Builder
	if err := rowByRowLoop.Execute(&body, s.loopParts(stage)); err != nil {
		return err
	}
	staged.sql = "SELECT * FROM " + staged.sql
	findings, err := s.w.loop(ctx, staged, body.String())
	for i := range findings {
		switch f, row := &findings[i], int(steps[findings[i].Rows[0]-1].row); {
		case f.Code == outdatedCode:
			s.result.outdated = append(s.result.outdated, row)
		case f.Code == suppressedCode:
			s.result.skipped = append(s.result.skipped, row)
		case f.Code == divertedCode:
			s.result.diverted++
		case rowError(&f.PgError) == nil:
			return &f.PgError
		default:
			if s.chunk.EndsMidRecord(row + 1) { // the old key of an update whose new row is not written
				row++
			}
			s.result.refuse(row, refusalOf(&f.PgError))
			if s.chunk.EndsMidRecord(row) {
				s.result.skipped = append(s.result.skipped, row-1)
			}
		}
	}
	return err
}

func (s *changeSet) stageSteps(steps []change, tries bool) *changeStage {
	extra := []stageColumn{{"vkconf_deletes", boolType}, {"vkconf_moves", boolType}, {"vkconf_try", boolType}, {"vkconf_record_end", integerType}, {"vkconf_message_end", integerType}}
	if s.notesEachDeletion() {
		extra = append(extra, originColumns...)
	}
	stage, fields, rows := s.newStage("steps", s.allColumns(), extra...), s.newFields(), s.chunk.Rows
	stage.ordered = true
	messageEnd, uncertain := 0, false
	for n := range steps {
		ch, recordEnd := &steps[n], n+1
		for uncertain = uncertain && n < messageEnd; messageEnd < len(steps) && rows[steps[messageEnd].row].Message == rows[ch.row].Message; messageEnd++ {
			uncertain = uncertain || !steps[messageEnd].certain
		}
		if ch.movesKey && ch.deletes && n+1 < len(steps) && steps[n+1].row == ch.row+1 {
			recordEnd++
		}
		stage.add(n+1, decodeFields(fields, ch.fields))
		stage.addBool(ch.deletes)
		stage.addBool(ch.movesKey)
		// A message's first step stands for all of it.
		stage.addBool(tries && (!ch.certain || uncertain && (n == 0 || rows[steps[n-1].row].Message != rows[ch.row].Message)))
		stage.addInteger(recordEnd)
		stage.addInteger(messageEnd)
		if s.notesEachDeletion() {
			stage.addOrigin(&rows[ch.row].Origin)
		}
	}
	return stage
}

func (s *changeSet) loopParts(stage *changeStage) loopParts {
	w := s.w
	p := loopParts{
		Steps: stage.rows, Target: s.target(), Matches: s.matches(), IsOlder: s.isOlder(), KeepStored: w.method.KeepStored, RowSecurity: w.table.rowSecurity,
		UndoTrial: undoTrial, NoteError: noteError("ARRAY[vkconf_last]"), NoteOutcome: noteCode("ARRAY[vkconf_place]", "vkconf_outcome"),
		ConfigStates: pg.Literal("^(" + strings.Join(configStates, "|") + ")"),
	}
	assignments := s.assignments(stage)
	// Otherwise the chunk's other rows would decide whether a trigger on UPDATE OF fires.
	for i, slot := range w.slots {
		if c := slot.column; w.traits.WatchesColumns && c != nil && s.chunk.leavesOut(i) && slot.role == noRole && w.isAssigned(c) {
			assignments = append(assignments, fmt.Sprintf("%[1]s = stored.%[1]s", pg.Name(c.Name)))
		}
	}
	var values, lacking []string
	for i, marks := range stage.marked {
		if mark(marks)&unavailable != 0 {
			lacking = append(lacking, hasMark(i, unavailable))
		}
	}
	if w.rules.Producer.PartialRows {
		s.addCarryOver(&p, stage)
	}
	p.Insert, values = s.insertion(stage)
	p.Assignments, p.Values, p.Unavailable = commaList(assignments), commaList(values), strings.Join(lacking, " OR ")
	if s.notesEachDeletion() {
		s.addDeletionParts(&p, values)
	}
	return p
}

// addCarryOver has a row keep the values that its update lacks as it moves to another key.
func (s *changeSet) addCarryOver(p *loopParts, stage *changeStage) {
	var former []string
	for i, marks := range stage.marked {
		if mark(marks)&keepsStored != 0 {
			former = append(former, fmt.Sprintf("%s AS v%d", s.storedValue(i), i))
			p.CarryOver += fmt.Sprintf("IF %s THEN %s := vkconf_former.v%d; vkconf_change.vkconf_marks := set_byte(vkconf_change.vkconf_marks, %[3]d, 0); END IF; ",
				hasMark(i, keepsStored), s.value(i), i)
		}
	}
	p.FormerValues = commaList(former)
}
