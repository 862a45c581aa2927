package output

import (
	"regexp"
	"strings"
)

var plainWord = regexp.MustCompile(`^[\w.,:-]+$`)

// ShellWord quotes text for a command that the user may paste.
func ShellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
