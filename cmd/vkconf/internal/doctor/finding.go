package doctor

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/output"
)

// Status is how a check came out.
type Status string

// The statuses. Only a failure stops something from loading.
const (
	OK      Status = "ok"
	Warning Status = "warn"
	Failure Status = "fail"
	Skipped Status = "skip"
)

// Finding is the outcome of one check.
type Finding struct {
	Subject string `json:"check"`
	Status  Status `json:"status"`
	Detail  string `json:"detail"`
	// Fix says what to do, unless Detail does. SQL or Command is ready to paste.
	Fix     string `json:"fix,omitempty"`
	SQL     string `json:"sql,omitempty"`
	Command string `json:"command,omitempty"`

	// users are the microbatches and exports that depend on the subject. With none, all do.
	users []*user
}

func passed(subject, detail string) Finding {
	return Finding{Subject: subject, Status: OK, Detail: detail}
}
func warned(subject, detail string) Finding {
	return Finding{Subject: subject, Status: Warning, Detail: detail}
}
func failed(subject, detail string) Finding {
	return Finding{Subject: subject, Status: Failure, Detail: detail}
}
func skipped(subject, detail string) Finding {
	return Finding{Subject: subject, Status: Skipped, Detail: detail}
}

func (f Finding) advise(fix string) Finding {
	f.Fix = fix
	return f
}

func (f Finding) withSQL(fix, format string, args ...any) Finding {
	f.Fix, f.SQL = fix, fmt.Sprintf(format, args...)
	return f
}

func (f Finding) withCommand(fix, command string) Finding {
	f.Fix, f.Command = fix, command
	return f
}

func affecting(users []*user, found ...Finding) []Finding {
	for i := range found {
		found[i].users = users
	}
	return found
}

func (f *Finding) downgradeIfPaused() {
	if f.Status == Failure && len(f.users) > 0 && !slices.ContainsFunc(f.users, func(u *user) bool { return u.State != "paused" }) {
		f.Status, f.Detail = Warning, f.Detail+" (all that need it are paused)"
	}
}

// Failures counts the checks that failed.
func Failures(found []Finding) (n int) {
	for _, f := range found {
		if f.Status == Failure {
			n++
		}
	}
	return n
}

// Print writes findings for people, or as JSON lines.
func Print(out io.Writer, found []Finding, asJSON bool) error {
	if asJSON {
		return output.JSONLines(out, found...)
	}
	var text strings.Builder
	const indent = "\n      "
	for _, f := range found {
		status := string(f.Status)
		if f.Status == Failure {
			status = strings.ToUpper(status)
		}
		lines := strings.Split(f.Detail, "\n")
		lines[0] = fmt.Sprintf("%-4s  %s: %s", status, f.Subject, lines[0])
		if paste := f.SQL + f.Command; paste != "" {
			lines = append(lines, "Fix: "+f.Fix+":", "    "+paste)
		} else if f.Fix != "" {
			lines = append(lines, "Fix: "+f.Fix+".")
		}
		for i, line := range lines {
			lines[i] = output.Escape(strings.TrimPrefix(line, "\t"))
		}
		fmt.Fprintln(&text, strings.Join(lines, indent))
	}
	_, err := io.WriteString(out, text.String())
	return err
}
