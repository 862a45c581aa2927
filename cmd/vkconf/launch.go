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
	launch := addLaunchFlags(tool)
	c := addCommonFlags(tool)
	tool.RunE = func(*cobra.Command, []string) error { return launch.run(c) }
	return tool
}

// launchFlags are those of every tool that runs the scheduler.
type launchFlags struct {
	tool        *cobra.Command
	config      scheduler.Config
	connections int32
}

func addLaunchFlags(tool *cobra.Command) *launchFlags {
	l := &launchFlags{tool: tool, config: scheduler.Config{Version: version()}}
	flags := tool.Flags()
	flags.StringVar(&l.config.InstanceName, "instance-name", "", "a `NAME` for shutdown and stream_scheduler_history")
	flags.BoolVar(&l.config.StopOnEOF, "stop-on-eof", false, "load up to the end offsets seen at the start, then exit: with 1 if a microbatch failed")
	flags.Var((*intervalValue)(&l.config.IdleTimeout), "idle-timeout", "exit once no message has come for this `TIME`")
	flags.Int32Var(&l.connections, "max-connections", 10, "open at most `N` database connections, 3 or more")
	flags.Int64Var(&l.config.MemoryBytes, "memory-bytes", 0, "hold at most about `N` bytes of fetched messages (default: the scheduler chooses)")
	flags.String("refresh-interval", "", "`HOURS`; no effect: connections are renewed as needed")
	return l
}

// check refuses wrong usage. run calls it; a tool that changes something first calls it earlier.
func (l *launchFlags) check() error {
	switch {
	case l.connections < fewestConnections:
		return admin.Usagef("--max-connections must be %d or more", fewestConnections)
	case l.config.MemoryBytes < 0:
		return admin.Usagef("--memory-bytes must not be negative")
	}
	return nil
}

// run runs the scheduler until it is told to stop.
func (l *launchFlags) run(c *common) (err error) {
	if err := l.check(); err != nil {
		return err
	}
	ctx, config := l.tool.Context(), l.config
	if config.Schema, err = c.schema(); err != nil {
		return err
	}
	config.Logger = slog.New(slog.NewTextHandler(l.tool.ErrOrStderr(), nil))
	kafka := c.connector()
	kafka.Warn = func(message string) { config.Logger.Warn(message) }
	if err := kafka.Check(); err != nil {
		return err
	}
	if config.Registries, err = c.kafka.Registries(); err != nil {
		return err
	}
	config.Connect = kafka.Connect
	if config.Pool, err = pg.NewPool(ctx, c.database(), l.connections); err != nil {
		return err
	}
	defer config.Pool.Close()
	return scheduler.Run(ctx, config)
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
