package doctor

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/rejects"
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
	// Mend says what to do, unless Detail does. SQL or Command does it.
	Mend    string `json:"mend,omitempty"`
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

func (f Finding) advise(mend string) Finding {
	f.Mend = mend
	return f
}

func (f Finding) withSQL(mend, format string, args ...any) Finding {
	f.Mend, f.SQL = mend, fmt.Sprintf(format, args...)
	return f
}

func (f Finding) withCommand(mend, command string) Finding {
	f.Mend, f.Command = mend, command
	return f
}

func concerning(users []*user, found ...Finding) []Finding {
	for i := range found {
		found[i].users = users
	}
	return found
}

func (f *Finding) excusePaused() {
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
	var text strings.Builder
	const indent = "\n      "
	for _, f := range found {
		if asJSON {
			if err := json.NewEncoder(&text).Encode(f); err != nil {
				return err
			}
			continue
		}
		status := string(f.Status)
		if f.Status == Failure {
			status = strings.ToUpper(status)
		}
		lines := strings.Split(f.Detail, "\n")
		lines[0] = fmt.Sprintf("%-4s  %s: %s", status, f.Subject, lines[0])
		if paste := f.SQL + f.Command; paste != "" {
			lines = append(lines, "Mend: "+f.Mend+":", "    "+paste)
		} else if f.Mend != "" {
			lines = append(lines, "Mend: "+f.Mend+".")
		}
		for i, line := range lines {
			lines[i] = rejects.Harmless(strings.TrimPrefix(line, "\t"))
		}
		fmt.Fprintln(&text, strings.Join(lines, indent))
	}
	_, err := io.WriteString(out, text.String())
	return err
}
