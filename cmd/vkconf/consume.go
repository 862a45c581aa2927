package main

import (
	"cmp"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/consume"
	"github.com/vkconf/vkconf/cmd/vkconf/internal/kafkatool"
	"github.com/vkconf/vkconf/cmd/vkconf/internal/output"
	"github.com/vkconf/vkconf/internal/kafka/conf"
)

type consumeFlags struct {
	*kafkaToolFlags
	consume.Options
	fromBeginning     bool
	offset, isolation string
	timeoutMillis     int32
}

func consumeTool() *cobra.Command {
	tool := &cobra.Command{
		Use:   "consume --topic TOPIC",
		Short: "Print a topic's messages",
		Long: `Print a topic's committed messages, with the flags of kafka-console-consumer.sh.
It waits for new ones, unless it is given an end; then it begins at the oldest.
With a schema registry, Avro and Protobuf are printed as JSON.`,
		Example: `vkconf consume --bootstrap-server kafka1:9092 --topic orders --from-beginning --property print.key=true
vkconf consume --bootstrap-server kafka1:9092 --topic orders --start-time '1 hour' --stop-on-eof --json`,
	}
	var f consumeFlags
	flags := tool.Flags()
	flags.StringVar(&f.Topic, "topic", "", "the `TOPIC` to read")
	flags.Int32SliceVar(&f.Partitions, "partition", nil, "read only partition `N`, or a list")
	flags.StringVar(&f.Group, "group", "", "join this consumer `GROUP`, go on from its offsets, and commit what is printed")
	flags.BoolVar(&f.fromBeginning, "from-beginning", false, "begin at the oldest message, unless the group has an offset")
	flags.StringVar(&f.offset, "offset", "", "begin at this `OFFSET`, or at earliest or latest")
	flags.Func("start-time", "begin at this `TIME` (UTC unless it has an offset), or this long ago, as in '2 hours'", setOptional(&f.StartTime, parseTimeOrAge))
	flags.BoolVar(&f.StopOnEOF, "stop-on-eof", false, "exit at the end offsets seen at the start; also spelt --exit-at-end")
	flags.Func("end-offset", "exit before this `OFFSET`, or at the end if that comes first", setOptional(&f.EndOffset, parseNumber))
	flags.Func("end-time", "exit before this `TIME`, or at the end if that comes first", setOptional(&f.EndTime, parseTimeOrAge))
	flags.Int64Var(&f.MaxMessages, "max-messages", 0, "exit after `N` messages")
	flags.Int32Var(&f.timeoutMillis, "timeout-ms", 0, "exit once no message has come for `N` milliseconds")
	flags.StringVar(&f.isolation, "isolation-level", "read_committed", "the only `LEVEL` that there is")
	flags.StringArrayVar(&f.Properties, "property", nil, "what to print, as `NAME=VALUE`: print.timestamp, print.partition, print.offset, print.headers, print.key, "+
		"print.value, key.separator, line.separator, headers.separator, null.literal; may be repeated; also spelt --formatter-property")
	flags.BoolVar(&f.SkipErrors, "skip-message-on-error", false, "warn of a message that cannot be decoded, and go on")
	f.kafkaToolFlags = addKafkaToolFlags(tool, true)
	f.addPropertyFlag("consumer-property")
	flags.StringVar(&f.RegistryURL, "schema-registry-url", "", "decode by the registry at this `URL` (default: schema.registry.url in --command-config)")
	mark(flags, isSecret, "schema-registry-url")

	tool.RunE = func(*cobra.Command, []string) (err error) {
		if err = cmp.Or(f.readProperties(map[string]string{"group.id": "group", "isolation.level": "isolation-level"}), f.check(), f.chooseStart()); err != nil {
			return err
		}
		if f.Registries, err = f.kafka.Registries(); err != nil {
			return err
		}
		if f.RegistryURL == "" && !flags.Changed("schema-registry-url") && len(f.Registries) > 0 {
			f.RegistryURL = f.Registries[0]["schema.registry.url"]
		}
		if f.Group != "" {
			signal.Ignore(syscall.SIGPIPE) // so as to leave the group when the output's reader has gone
		}
		f.IdleTimeout, f.Terminal = time.Duration(f.timeoutMillis)*time.Millisecond, isTerminal(os.Stdout)
		return f.run(func(env *kafkatool.Env) error { return consume.Run(tool.Context(), env, f.Options) })
	}
	return tool
}

func (f *consumeFlags) check() error {
	changed := f.tool.Flags().Changed
	switch {
	case f.Topic == "":
		return output.Usagef("name the topic with --topic")
	case changed("group") && f.Group == "":
		return output.Usagef("--group is empty")
	case !strings.EqualFold(f.isolation, "read_committed"):
		return output.Usagef("--isolation-level must be read_committed: vkconf never reads aborted or open transactions")
	case changed("max-messages") && f.MaxMessages < 1, changed("timeout-ms") && f.timeoutMillis < 1:
		return output.Usagef("--max-messages and --timeout-ms must be 1 or more")
	case f.StartTime != nil && f.StartTime.After(time.Now()):
		return output.Usagef("--start-time is in the future; it is UTC unless it has an offset")
	case f.StartTime != nil && f.EndTime != nil && f.EndTime.Before(*f.StartTime):
		return output.Usagef("--end-time is before --start-time")
	}
	return cmp.Or(f.exclusive("from-beginning", "offset", "start-time"), f.exclusive("group", "partition"), f.exclusive("group", "offset"), f.exclusive("group", "start-time"))
}

func (f *consumeFlags) chooseStart() (err error) {
	f.StopOnEOF = f.StopOnEOF || f.EndOffset != nil || f.EndTime != nil
	if reset, given := f.own[conf.OffsetReset]; given && len(f.given("from-beginning", "offset", "start-time")) == 0 {
		if err := f.followOffsetReset(conf.Settings{conf.OffsetReset: reset}); err != nil {
			return err
		}
	}
	switch offset := strings.ToLower(f.offset); {
	case offset == "earliest", offset == "" && (f.fromBeginning || f.StopOnEOF):
		f.Start = consume.FromEarliest
	case offset == "latest", offset == "":
		f.Start = consume.FromLatest
	default:
		if f.Start, err = strconv.ParseInt(offset, 10, 64); err != nil || f.Start < 0 {
			return output.Usagef("--offset must be earliest, latest, or a number from 0, not %q", f.offset)
		}
	}
	if f.EndOffset != nil && *f.EndOffset < max(f.Start, 0) {
		return output.Usagef("--end-offset is before the start")
	}
	return nil
}

func (f *consumeFlags) followOffsetReset(settings conf.Settings) error {
	switch age, byDuration := settings.StartAge(); {
	case byDuration && f.Group != "":
		return output.Usagef("%s=by_duration does not go with --group; set the group's offsets with vkconf group --reset-offsets", conf.OffsetReset)
	case byDuration:
		f.StartTime = new(time.Now().Add(-age))
	case settings.StartsAtEnd():
		f.offset = "latest"
	case settings.StartsAtOldest():
		f.offset = "earliest"
	}
	return nil
}
