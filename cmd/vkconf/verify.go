package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/admin"
	"github.com/vkconf/vkconf/cmd/vkconf/internal/output"
	"github.com/vkconf/vkconf/cmd/vkconf/internal/verify"
)

func verifyTool() *cobra.Command {
	tool := &cobra.Command{
		Use:   "verify --microbatch NAME",
		Short: "Read Kafka again, and check that every message is accounted for",
		Long: `Read Kafka again, and check that history and the running totals account for every message that is still there.
Where the target is only appended to and has kafka_partition and kafka_offset, check its rows too.
It says what it could not check, and why. It changes nothing, and is safe beside a running scheduler.
It exits with 0 only if all is verified: with 1 on a mismatch, and with 3 if it could not tell.`,
		Example: `vkconf verify --conf kafka.props --microbatch orders`,
	}
	var options verify.Options
	tool.Flags().StringVar(&options.Microbatch, "microbatch", "", "the microbatch's `NAME`")
	asJSON := tool.Flags().Bool("json", false, "print a JSON line for each partition")
	c := addCommonFlags(tool)

	tool.RunE = func(*cobra.Command, []string) (err error) {
		if options.Microbatch == "" {
			return output.Usagef("name the microbatch with --microbatch")
		}
		if options.Registries, err = c.kafka.Registries(); err != nil {
			return err
		}
		return c.administer(func(a *admin.Admin) error {
			options.DB, options.Schema, options.Connect = a.DB, a.Schema, a.Kafka.Connect
			reports, err := verify.Run(tool.Context(), options)
			if err == nil {
				err = verify.Print(a.Out, reports, *asJSON)
			}
			if err != nil {
				return err
			}
			return verifyError(options.Microbatch, reports)
		})
	}
	return tool
}

func verifyError(microbatch string, reports []*verify.Report) error {
	mismatched := 0
	for _, r := range reports {
		if r.Mismatched() {
			mismatched++
		}
	}
	if mismatched > 0 {
		return fmt.Errorf("microbatch %s has a mismatch in %d of %d partitions", microbatch, mismatched, len(reports))
	}
	if _, verified := verify.Conclusion(reports); !verified {
		return unsureError{fmt.Errorf("microbatch %s has no mismatch, but could not be verified in full", microbatch)}
	}
	return nil
}
