package main

import (
	"log/slog"
	"time"

	"github.com/spf13/cobra"

	"github.com/vkconf/vkconf/internal/admin"
	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/scheduler"
)

// fewestConnections are one for the lead, one for the bookkeeping and one for batches.
const fewestConnections = 3

func launchTool() *cobra.Command {
	tool := &cobra.Command{
		Use:   "launch",
		Short: "Run the scheduler",
		Long: `Run the scheduler in the foreground. Of several instances, one loads and the others stand by, or with scale-out all load.
SIGTERM or Ctrl-C finishes the batches in hand; a second one ends it at once, and loses nothing.`,
		Example: `vkconf launch --conf kafka.props
vkconf launch --conf kafka.props --stop-on-eof`,
	}
	config := scheduler.Config{Version: version()}
	flags := tool.Flags()
	flags.StringVar(&config.InstanceName, "instance-name", "", "a `NAME` for shutdown and stream_scheduler_history")
	flags.BoolVar(&config.StopOnEOF, "stop-on-eof", false, "load up to the end offsets seen at the start, then exit: with 1 if a microbatch failed")
	flags.Var((*intervalValue)(&config.IdleTimeout), "idle-timeout", "exit once no message has come for this `TIME`")
	connections := flags.Int32("max-connections", 10, "open at most `N` database connections, 3 or more")
	flags.Int64Var(&config.MemoryBytes, "memory-bytes", 0, "hold at most about `N` bytes of fetched messages (default: the scheduler chooses)")
	flags.String("refresh-interval", "", "`HOURS`; no effect: connections are renewed as needed")
	c := addCommonFlags(tool)

	tool.RunE = func(*cobra.Command, []string) (err error) {
		switch {
		case *connections < fewestConnections:
			return admin.Usagef("--max-connections must be %d or more", fewestConnections)
		case config.MemoryBytes < 0:
			return admin.Usagef("--memory-bytes must not be negative")
		}
		if config.Schema, err = c.schema(); err != nil {
			return err
		}
		config.Logger = slog.New(slog.NewTextHandler(tool.ErrOrStderr(), nil))
		kafka := c.connector()
		kafka.Warn = func(message string) { config.Logger.Warn(message) }
		if err := kafka.Check(); err != nil {
			return err
		}
		if config.Registries, err = c.kafka.Registries(); err != nil {
			return err
		}
		config.Connect = kafka.Connect
		if config.Pool, err = pg.NewPool(tool.Context(), c.database(), *connections); err != nil {
			return err
		}
		defer config.Pool.Close()
		return scheduler.Run(tool.Context(), config)
	}
	return tool
}

// intervalValue is a length of time, spelt as in the config's flags.
type intervalValue time.Duration

func (v *intervalValue) Set(text string) error {
	length, err := loadspec.ParseInterval(text)
	*v = intervalValue(length)
	return err
}

func (v *intervalValue) String() string {
	if *v == 0 {
		return ""
	}
	return time.Duration(*v).String()
}

func (*intervalValue) Type() string { return "interval" }
