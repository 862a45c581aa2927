package main

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/vkconf/vkconf/internal/admin"
)

// topicTool answers Vertica 7.2's one command with the four that replaced it.
func topicTool() *cobra.Command {
	tool := &cobra.Command{
		Use:                "topic",
		Short:              "Give today's commands for Vertica 7.2's topic --add",
		Example:            "vkconf topic --add --topic orders --target public.orders --parser KafkaJSONParser",
		Hidden:             true,
		FParseErrWhitelist: cobra.FParseErrWhitelist{UnknownFlags: true},
	}
	flags := tool.Flags()
	flags.Bool("create", false, "also spelt --add")
	topic := flags.String("topic", "", "the `TOPIC`")
	target := flags.String("target", "", "the `SCHEMA.TABLE` to load")
	rejects := flags.String("rejection-table", "", "the `SCHEMA.TABLE` for rejects")
	parser := flags.String("parser", "KafkaParser", "the parser's `NAME`")
	tool.RunE = func(*cobra.Command, []string) error {
		name, table := shellWord(cmp.Or(*topic, "TOPIC")), shellWord(cmp.Or(*target, "SCHEMA.TABLE"))
		var rejection string
		if *rejects != "" {
			rejection = " --rejection-table " + shellWord(*rejects)
		}
		return admin.Usagef(`topic --add is from Vertica 7.2; today the commands are:
  vkconf source --create --cluster CLUSTER --source %[1]s
  vkconf target --create --target-table %[2]s
  vkconf load-spec --create --load-spec %[1]s --parser %[3]s
  vkconf microbatch --create --microbatch %[1]s --add-source %[1]s --load-spec %[1]s --target-table %[2]s%[4]s`,
			name, table, shellWord(*parser), rejection)
	}
	return tool
}

var plainWord = regexp.MustCompile(`^[\w.,:-]+$`)

// shellWord quotes text for a command that the user may paste.
func shellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
