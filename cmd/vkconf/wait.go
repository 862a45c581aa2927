package main

import (
	"math"
	"time"

	"github.com/spf13/cobra"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/admin"
	"github.com/vkconf/vkconf/cmd/vkconf/internal/output"
	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/schema"
)

func waitTool() *cobra.Command {
	tool := &cobra.Command{
		Use:   "wait --microbatch NAME",
		Short: "Wait until a microbatch has loaded what its topics hold now",
		Long: `Wait until the running scheduler has committed all that a microbatch's topics hold now. One with a cron runs at once.
It fails with the cause if the microbatch halts or is paused, if no scheduler runs, or if time is up.`,
		Example: `vkconf wait --microbatch orders --timeout '10 minutes' && dbt run
vkconf wait --microbatch orders --partition 3 --offset 1041`,
	}
	wait := schema.RunRequest{Timeout: 5 * time.Minute}
	var partition *int64
	flags := tool.Flags()
	flags.StringVar(&wait.Microbatch, "microbatch", "", "the `NAME` of the microbatch or mirror")
	flags.Var(parsed(&wait.Timeout, loadspec.ParseInterval), "timeout", "fail after this `TIME`; 0 waits for ever")
	flags.Func("until", "wait for all that has reached Kafka by this `TIME` (UTC unless it has an offset), or by this long ago", setOptional(&wait.Until, parseTimeOrAge))
	flags.Func("partition", "wait for one message of partition `N`", setOptional(&partition, parseNumber))
	flags.Func("offset", "that message's `OFFSET`", setOptional(&wait.Offset, parseNumber))
	flags.StringVar(&wait.Topic, "topic", "", "that message's `TOPIC`, if the microbatch reads several")
	c := addCommonFlags(tool)

	tool.RunE = func(*cobra.Command, []string) error {
		switch {
		case wait.Microbatch == "":
			return output.Usagef("name the microbatch with --microbatch")
		case partition == nil && wait.Offset == nil && wait.Topic == "":
		case partition == nil || wait.Offset == nil || wait.Until != nil:
			return output.Usagef("to wait for a message, give its --partition and its --offset, and no --until")
		case *partition < 0 || *partition > math.MaxInt32 || *wait.Offset < 0:
			return output.Usagef("no message has partition %d and offset %d", *partition, *wait.Offset)
		default:
			wait.Partition = new(int32(*partition))
		}
		return c.administer(func(a *admin.Admin) error { return schema.Explain(a.Schema.RunPipeline(tool.Context(), a.DB, wait)) })
	}
	return tool
}
