package settings

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"regexp"
	"strings"
	"time"

	"github.com/vkconf/vkconf/internal/conffile"
	"github.com/vkconf/vkconf/internal/fault"
)

const commandTimeout = 30 * time.Second

var (
	quoted = regexp.MustCompile(`"[^"]*"|'[^']*'`)
	word   = regexp.MustCompile(`(?:` + quoted.String() + `|[^\s"'])+`)
)

func unquote(text string) string {
	return quoted.ReplaceAllStringFunc(text, func(part string) string { return part[1 : len(part)-1] })
}

// RunPasswordCommand returns the line that a command prints. There is no shell:
// references expand after the words are split, so none can add a word. Neither
// what the command prints nor its arguments get into an error.
func RunPasswordCommand(ctx context.Context, line string) (_ string, err error) {
	words := word.FindAllString(line, -1)
	if len(words) == 0 || strings.TrimSpace(word.ReplaceAllString(line, "")) != "" {
		return "", errors.New("--password-command must be a program and its arguments, with quotes in pairs")
	}
	for i := range words {
		if words[i], err = conffile.Expand(unquote(words[i])); err != nil {
			return "", fmt.Errorf("--password-command: %w", err)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	command := exec.CommandContext(ctx, words[0], words[1:]...)
	command.WaitDelay = time.Second
	output, err := command.Output()
	if command.Process == nil && ctx.Err() == nil {
		return "", errors.New("--password-command: its first word is not a program that can be run")
	}
	if err != nil && !errors.Is(err, exec.ErrWaitDelay) { // the latter is an agent that it left running
		return "", fault.Mark(fault.Transient, fmt.Errorf("--password-command failed (%w); run it by hand to see why", err))
	}
	password := strings.TrimRight(string(output), "\r\n")
	if password == "" || strings.Contains(password, "\n") {
		return "", errors.New("--password-command must print one line: the password")
	}
	return password, nil
}
