package main

import (
	"errors"
	"log/slog"
	"strings"

	"github.com/spf13/cobra"
)

func addLogFlags(tool *cobra.Command) {
	tool.Flags().Var(parsed(new("text"), parseLogFormat), "log-format", "the `FORMAT` of standard error: text or json")
	tool.Flags().Var(parsed(new("info"), parseLogLevel), "log-level", "log from this `LEVEL` up: debug (each batch), info, warn or error")
}

// logsJSON is true if all that a tool writes to standard error must go through its logger.
func logsJSON(tool *cobra.Command) bool {
	format := tool.Flag("log-format")
	return format != nil && format.Value.String() == "json"
}

// logger is that of a tool with the log flags.
func logger(tool *cobra.Command) *slog.Logger {
	options := &slog.HandlerOptions{Level: logLevels[tool.Flag("log-level").Value.String()]}
	if logsJSON(tool) {
		return slog.New(slog.NewJSONHandler(tool.ErrOrStderr(), options))
	}
	return slog.New(slog.NewTextHandler(tool.ErrOrStderr(), options))
}

func parseLogFormat(text string) (string, error) {
	if text = strings.ToLower(text); text != "text" && text != "json" {
		return "", errors.New("choose text or json")
	}
	return text, nil
}

var logLevels = map[string]slog.Level{
	"debug": slog.LevelDebug, "info": slog.LevelInfo, "warn": slog.LevelWarn, "warning": slog.LevelWarn, "error": slog.LevelError,
}

func parseLogLevel(text string) (string, error) {
	if _, known := logLevels[strings.ToLower(text)]; !known {
		return "", errors.New("choose debug, info, warn or error")
	}
	return strings.ToLower(text), nil
}
