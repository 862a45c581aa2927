package fault

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
)

func TestRedactedShowsOnlyWhatIsDeclaredPublic(t *testing.T) {
	value := []byte("secret")
	inner := Errorf("invalid %s %.40q at byte %d of %d", Public("integer"), value, 3, int64(4711))
	err := Mark(Record, fmt.Errorf("secret: %w", Errorf("column %q: %w; %w", Public("id"), inner, io.EOF)))
	clear(value)

	if want := `secret: column "id": invalid integer "secret" at byte 3 of 4711; EOF`; err.Error() != want {
		t.Errorf("the reason is %q, want %q", err, want)
	}
	if got, want := Redacted(err), `column "id": invalid integer <redacted> at byte 3 of <redacted>; <redacted>`; got != want {
		t.Errorf("redacted, it is %q, want %q", got, want)
	}
	if !errors.Is(err, inner) || !errors.Is(err, io.EOF) {
		t.Error("the error does not wrap its causes")
	}
	if got := Redacted(errors.New("secret")); strings.Contains(got, "secret") {
		t.Errorf("an undeclared error is shown: %q", got)
	}
}
