package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/output"
	"github.com/vkconf/vkconf/internal/params"
)

// The annotations that a flag can have.
const (
	isCommon   = "common"
	isSecret   = "secret"
	isFromConf = "from conf"
	// isNeverFromConf marks a flag that a conf file cannot set, since the line may be meant for another tool.
	isNeverFromConf = "never from conf"
	// expandsLater leaves ${...} to the reader of the value, who knows its parts.
	expandsLater = "expands later"
	// asWritten holds a value before its ${...} were expanded.
	asWritten = "as written"
)

func mark(flags *pflag.FlagSet, mark string, names ...string) {
	for _, name := range names {
		cobra.CheckErr(flags.SetAnnotation(name, mark, nil))
	}
}

func marked(f *pflag.Flag, mark string) bool {
	_, found := f.Annotations[mark]
	return found
}

// execute runs the tool that args name, and returns it.
func execute(ctx context.Context, root *cobra.Command, args []string) (*cobra.Command, error) {
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd(args...)
	tool, rest, err := root.Find(args)
	if err == nil && tool.Name() == "topic" && isTopicAdd(rest) {
		root.RemoveCommand(tool)
		tool = topicAddTool()
		root.AddCommand(tool)
	}
	switch {
	case len(args) > 0 && strings.HasPrefix(args[0], cobra.ShellCompRequestCmd): // cobra adds that tool only as it runs
	case err != nil:
		return root, output.Usagef("%s", strings.TrimSpace(err.Error()))
	case tool.Flags().Lookup("conf") != nil:
		rest = append(optionsFor(tool), rest...)
		fallthrough
	default:
		args = slices.Concat(strings.Fields(tool.CommandPath())[1:], joinBooleans(tool.Flags(), rest))
	}
	root.SetArgs(args)
	return root.ExecuteContextC(ctx)
}

// joinBooleans turns --enable-ssl TRUE into --enable-ssl=true, the only way in
// which pflag lets a switch have a value.
func joinBooleans(flags *pflag.FlagSet, args []string) []string {
	var joined []string
	for i := 0; i < len(args); i++ {
		name, isFlag := strings.CutPrefix(args[i], "--")
		f := flags.Lookup(name)
		switch {
		case !isFlag || f == nil || i+1 == len(args):
			joined = append(joined, args[i])
		case f.NoOptDefVal == "":
			joined = append(joined, args[i], args[i+1])
			i++
		case slices.Contains([]string{"true", "false"}, strings.ToLower(args[i+1])):
			joined = append(joined, args[i]+"="+strings.ToLower(args[i+1]))
			i++
		default:
			joined = append(joined, args[i])
		}
	}
	return joined
}

// normalizeFlag lets _ stand for -, and knows the flags' older names.
func normalizeFlag(_ *pflag.FlagSet, name string) pflag.NormalizedName {
	switch name = strings.ReplaceAll(name, "_", "-"); name {
	case "add":
		name = "create"
	case "num-partitions":
		name = "partitions"
	case "bootstrap-server", "broker-list":
		name = "brokers"
	case "consumer.config", "producer.config":
		name = "command-config"
	case "producer-property", "consumer-property":
		name = "command-property"
	case "reader-property", "formatter-property":
		name = "property"
	case "request-required-acks":
		name = "acks"
	case "exit-at-end":
		name = "stop-on-eof"
	case "kafka-conf", "kafka-conf-secret":
		name = strings.ReplaceAll(name, "-", "_")
	}
	return pflag.NormalizedName(name)
}

// explainFlagError offers the nearest flag, and quotes no value of a mistyped one.
func explainFlagError(tool *cobra.Command, err error) error {
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok {
		name := "--" + unknown.GetSpecifiedName()
		if letters := unknown.GetSpecifiedShortnames(); letters != "" {
			name, _, _ = strings.Cut("-"+letters, "=")
		}
		var known []string
		tool.Flags().VisitAll(func(f *pflag.Flag) {
			if !f.Hidden {
				known = append(known, "--"+f.Name)
			}
		})
		err = params.Unknown("flag", name, known)
	}
	return output.Usagef("%w", err)
}

func noArguments(tool *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	if strings.ContainsAny(args[0], "@=") { // it may hold a password
		return output.Usagef("a word belongs to no flag; a database's URL goes after --db-url")
	}
	word := "the word " + args[0]
	tool.Flags().Visit(func(f *pflag.Flag) {
		if marked(f, isSecret) {
			word = "a word" // it may be the rest of a password
		}
	})
	return output.Usagef("%s belongs to no flag; put a value with spaces in quotes", word)
}

// parsedValue is a flag whose text a function checks and converts.
type parsedValue[T comparable] struct {
	value *T
	parse func(string) (T, error)
}

func parsed[T comparable](value *T, parse func(string) (T, error)) pflag.Value {
	return parsedValue[T]{value, parse}
}

func (v parsedValue[T]) Set(text string) error {
	value, err := v.parse(text)
	if err == nil {
		*v.value = value
	}
	return err
}

func (v parsedValue[T]) String() string {
	if *v.value == *new(T) {
		return ""
	}
	return fmt.Sprint(*v.value)
}

func (parsedValue[T]) Type() string { return "string" }
