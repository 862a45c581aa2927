package main

import (
	"errors"
	"log/slog"
	"strings"

	"github.com/spf13/cobra"
)

func addLogFlags(tool *cobra.Command) {
	tool.Flags().Var(new(logFormat("text")), "log-format", "the `FORMAT` of standard error: text or json")
	tool.Flags().Var(new(logLevel), "log-level", "log from this `LEVEL` up: debug (each batch), info, warn or error")
}

// logsJSON is true if all that a tool writes to standard error must go through its logger.
func logsJSON(tool *cobra.Command) bool {
	format := tool.Flag("log-format")
	return format != nil && format.Value.String() == "json"
}

// logger is that of a tool with the log flags.
func logger(tool *cobra.Command) *slog.Logger {
	options := &slog.HandlerOptions{Level: slog.Level(*tool.Flag("log-level").Value.(*logLevel))}
	if logsJSON(tool) {
		return slog.New(slog.NewJSONHandler(tool.ErrOrStderr(), options))
	}
	return slog.New(slog.NewTextHandler(tool.ErrOrStderr(), options))
}

type logFormat string

func (f *logFormat) Set(text string) error {
	if text = strings.ToLower(text); text != "text" && text != "json" {
		return errors.New("choose text or json")
	}
	*f = logFormat(text)
	return nil
}

func (f *logFormat) String() string { return string(*f) }
func (*logFormat) Type() string     { return "format" }

type logLevel slog.Level

func (l *logLevel) Set(text string) error {
	level, known := map[string]slog.Level{
		"debug": slog.LevelDebug, "info": slog.LevelInfo, "warn": slog.LevelWarn, "warning": slog.LevelWarn, "error": slog.LevelError,
	}[strings.ToLower(text)]
	if !known {
		return errors.New("choose debug, info, warn or error")
	}
	*l = logLevel(level)
	return nil
}

func (l *logLevel) String() string { return strings.ToLower(slog.Level(*l).String()) }
func (*logLevel) Type() string     { return "level" }
