package main

import (
	"fmt"
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/monitor"
	"github.com/vkconf/vkconf/cmd/vkconf/internal/output"
	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/scheduler"
)

// minConnections are one for leader election, one for status updates and one for batches.
const minConnections = 3

func launchTool() *cobra.Command {
	tool := &cobra.Command{
		Use:   "launch",
		Short: "Run the scheduler",
		Long: `Run the scheduler in the foreground. Of several instances, one loads and the others stand by, or with scale-out all load.
SIGTERM or Ctrl-C finishes the current batches; a second one ends it at once, and loses nothing.`,
		Example: `vkconf launch --conf kafka.props --http 8080
vkconf launch --conf kafka.props --stop-on-eof`,
	}
	launch, gateway := addLaunchFlags(tool), addGatewayFlags(tool, "")
	c := addCommonFlags(tool)
	tool.RunE = func(*cobra.Command, []string) error {
		gateway.config.TrustSchema, gateway.config.MemoryBytes = true, launch.config.MemoryBytes
		return gateway.serveDuring(c, func() error { return launch.run(c) })
	}
	return tool
}

// launchFlags are those of every tool that runs the scheduler.
type launchFlags struct {
	tool         *cobra.Command
	config       scheduler.Config
	connections  int32
	http         string
	showMessages bool
}

func addLaunchFlags(tool *cobra.Command) *launchFlags {
	l := &launchFlags{tool: tool, config: scheduler.Config{Version: version()}}
	flags := tool.Flags()
	flags.StringVar(&l.config.InstanceName, "instance-name", "", "a `NAME` for shutdown and stream_scheduler_history")
	flags.BoolVar(&l.config.StopOnEOF, "stop-on-eof", false, "load up to the end offsets seen at the start, then exit: with 1 if a microbatch failed")
	flags.Var(parsed(&l.config.IdleTimeout, loadspec.ParseInterval), "idle-timeout", "exit once no message has come for this `TIME`")
	flags.Int32Var(&l.connections, "max-connections", 10, "open at most `N` database connections, 3 or more")
	flags.Int64Var(&l.config.MemoryBytes, "memory-bytes", 0, "hold at most about `N` bytes of fetched messages (default: the scheduler chooses)")
	flags.Var(parsed(&l.http, parseAddress), "http", "serve a status page, /metrics, /healthz and /readyz at this `[HOST:]PORT`; a bare port is on loopback")
	flags.BoolVar(&l.showMessages, "http-show-messages", false, "let the page show rejected records, and errors in full, which can quote messages")
	addLogFlags(tool)
	flags.String("refresh-interval", "", "`HOURS`; no effect: connections are renewed as needed")
	return l
}

// check refuses wrong usage. run calls it; a tool that changes something first calls it earlier.
func (l *launchFlags) check() error {
	switch {
	case l.connections < minConnections:
		return output.Usagef("--max-connections must be %d or more", minConnections)
	case l.connections == minConnections && l.http != "":
		return output.Usagef("--max-connections must be %d or more with --http, which takes one", minConnections+1)
	case l.config.MemoryBytes < 0:
		return output.Usagef("--memory-bytes must not be negative")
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
	config.Logger = logger(l.tool)
	slog.SetDefault(config.Logger) // for what libraries log
	kafka, database, connections := c.connector(), c.database(), l.connections
	warn := func(message string) { config.Logger.Warn(message) }
	kafka.Warn, database.Warn = warn, warn
	if err := kafka.Check(); err != nil {
		return err
	}
	if config.Registries, err = c.kafka.Registries(); err != nil {
		return err
	}
	config.Connect = kafka.Connect
	if l.http != "" {
		stop, err := l.serve(database, &config)
		if err != nil {
			return err
		}
		defer stop()
		connections--
	}
	if config.Pool, err = pg.NewPool(ctx, database, connections); err != nil {
		return err
	}
	defer config.Pool.Close()
	return scheduler.Run(ctx, config)
}

// serve starts the HTTP server, on a connection of its own.
func (l *launchFlags) serve(database pg.Options, config *scheduler.Config) (stop func(), _ error) {
	database.Warn = func(string) {} // the scheduler's pool gives the same warnings
	pool, err := pg.NewPool(l.tool.Context(), database, 1)
	if err != nil {
		return nil, err
	}
	server := &monitor.Server{DB: pool, Schema: config.Schema, ShowMessages: l.showMessages, Version: config.Version, Logger: config.Logger}
	page, stopServing, err := server.Start(l.tool.Context(), l.http)
	if err != nil {
		pool.Close()
		return nil, fmt.Errorf("--http: %w; choose another address", err)
	}
	config.Logger.Info("serving", "url", page)
	config.Probe = server.Probe()
	return func() {
		stopServing()
		pool.Close()
	}, nil
}

// parseAddress returns a host:port to listen on, or "" for none.
func parseAddress(text string) (string, error) {
	if text == "" {
		return "", nil
	}
	return monitor.ParseAddress(text)
}
