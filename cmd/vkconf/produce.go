package main

import (
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/kafkatool"
	"github.com/vkconf/vkconf/cmd/vkconf/internal/output"
	"github.com/vkconf/vkconf/cmd/vkconf/internal/produce"
	"github.com/vkconf/vkconf/internal/kafka/producer"
)

func produceTool() *cobra.Command {
	tool := &cobra.Command{
		Use:   "produce --topic TOPIC",
		Short: "Send lines from standard input to a topic",
		Long: `Send each line of standard input as a message, with the flags of kafka-console-producer.sh.
A key goes to the partition that Java's producer chooses, and under --acks all a retry makes no duplicate.
It stops at a line that fails, and says which were delivered.`,
		Example: `vkconf produce --bootstrap-server kafka1:9092 --topic orders < orders.jsonl
vkconf produce --bootstrap-server kafka1:9092 --topic users --property parse.key=true --property key.separator=:`,
	}
	var p produce.Options
	flags := tool.Flags()
	flags.StringVar(&p.Topic, "topic", "", "the `TOPIC`, which must exist")
	flags.Int32Var(&p.Partition, "partition", 0, "send all to partition `N`, whatever their keys")
	flags.StringArrayVar(&p.Properties, "property", nil, "how to read a line, as `NAME=VALUE`: parse.key, key.separator, parse.headers, headers.delimiter, "+
		"headers.separator, headers.key.separator, null.marker, ignore.error; may be repeated; also spelt --reader-property")
	flags.StringVar(&p.Compression, "compression-codec", "none", "`none|gzip|snappy|lz4|zstd`: how to compress")
	acks := flags.String("acks", "all", "`all|1|0`: wait for all replicas in sync, only for the leader, or for no acknowledgement; also spelt --request-required-acks")
	flags.Bool("sync", false, "") // an error names its line either way
	flags.Lookup("sync").Hidden = true
	c := addKafkaToolFlags(tool, false)
	c.addPropertyFlag("producer-property")
	c.addTuningFlags(map[string]string{
		"request-timeout-ms": "request.timeout.ms", "timeout": "linger.ms", "batch-size": "batch.size", "max-partition-memory-bytes": "batch.size",
		"max-memory-bytes": "buffer.memory", "max-block-ms": "max.block.ms", "metadata-expiry-ms": "metadata.max.age.ms",
		"message-send-max-retries": "retries", "retry-backoff-ms": "retry.backoff.ms", "socket-buffer-size": "send.buffer.bytes",
	})

	tool.RunE = func(*cobra.Command, []string) error {
		if err := c.readProperties(map[string]string{"acks": "acks", "compression.type": "compression-codec"}); err != nil {
			return err
		}
		switch {
		case p.Topic == "":
			return output.Usagef("name the topic with --topic")
		case p.Partition < 0:
			return output.Usagef("--partition must not be negative")
		case !flags.Changed("partition"):
			p.Partition = producer.AnyPartition
		}
		switch strings.ToLower(*acks) {
		case "all", "-1":
		case "0":
			p.Acks = producer.AcksNone
		case "1":
			p.Acks = producer.AcksLeader
		default:
			return output.Usagef("--acks must be all, 1 or 0, not %q", *acks)
		}
		p.Compression = strings.ToLower(p.Compression)
		p.Ready = func() {
			if isTerminal(os.Stdin) {
				tool.PrintErrln("Type a message on each line, and Ctrl-D to end.")
			}
		}
		return c.run(func(env *kafkatool.Env) error { return produce.Run(tool.Context(), env, tool.InOrStdin(), p) })
	}
	return tool
}
