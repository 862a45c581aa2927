package main

import (
	"errors"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/admin"
	"github.com/vkconf/vkconf/cmd/vkconf/internal/monitor"
	"github.com/vkconf/vkconf/cmd/vkconf/internal/output"
	"github.com/vkconf/vkconf/loadspec"
)

func statusTool() *cobra.Command {
	tool := &cobra.Command{
		Use:   "status",
		Short: "Show each microbatch's health, lag, rate, rejects and last error",
		Long: `Show each microbatch's health, lag, rate, rejects and last error, with those in trouble first, and then the exports.
It asks only the database, so it works from any host. It exits with 1 if any is failing or no scheduler runs, and with 3 if a lag is unknown.`,
		Example: `vkconf status --conf kafka.props
vkconf status --conf kafka.props --watch`,
	}
	var report monitor.Report
	interval := 2 * time.Second
	flags := tool.Flags()
	flags.StringVar(&report.Microbatch, "microbatch", "", "only the microbatch of this `NAME`, with each of its partitions")
	watch := flags.Bool("watch", false, "keep it up to date until Ctrl-C, also across a restart of the database")
	flags.Var(parsed(&interval, loadspec.ParseInterval), "interval", "with --watch, the `TIME` between readings")
	flags.BoolVar(&report.JSON, "json", false, "print JSON lines")
	flags.BoolVar(&report.Strict, "strict", false, "exit with 1 for a warning too")
	c := addCommonFlags(tool)

	tool.RunE = func(*cobra.Command, []string) error {
		if interval <= 0 {
			return output.Usagef("--interval must be more than 0")
		}
		return c.administer(func(a *admin.Admin) error {
			report.DB, report.Schema, report.Out, report.Warn = a.DB, a.Schema, a.Out, a.Warn
			if *watch {
				report.Out = os.Stdout // it redraws the screen, and escapes each cell itself
				return report.Watch(tool.Context(), interval)
			}
			err := report.Print(tool.Context())
			if unhealthy, ok := errors.AsType[*monitor.UnhealthyError](err); ok && unhealthy.Unsure {
				return unsureError{err}
			}
			return err
		})
	}
	return tool
}
