package main

import (
	"bufio"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/admin"
	"github.com/vkconf/vkconf/cmd/vkconf/internal/output"
	"github.com/vkconf/vkconf/cmd/vkconf/internal/verify"
	"github.com/vkconf/vkconf/loadspec"
)

type verifyFlags struct {
	verify.Options
	repair, yes, asJSON bool
}

func verifyTool() *cobra.Command {
	tool := &cobra.Command{
		Use:   "verify --microbatch NAME",
		Short: "Read Kafka again, and compare the table's rows with what the messages give",
		Long: `Read Kafka again, work out what a microbatch's or a mirror's tables should hold, and name the rows and columns that differ.
It says what it could not check, and why. It is safe beside a running scheduler, and changes nothing without --repair.
It exits with 0 only if all is verified: with 1 on a mismatch, and with 3 if it could not tell.`,
		Example: `vkconf verify --conf kafka.props --microbatch orders
vkconf verify --microbatch orders --repair`,
	}
	var f verifyFlags
	flags := tool.Flags()
	flags.StringVar(&f.Microbatch, "microbatch", "", "the microbatch's `NAME`")
	flags.StringSliceVar(&f.Tables, "table", nil, "compare only these `TABLES` of a mirror")
	flags.StringSliceVar(&f.IgnoreColumns, "ignore-columns", nil, "do not compare these `COLUMNS`, each as column or table.column")
	flags.StringVar(&f.IgnoreRows, "ignore-rows", "", "neither report nor repair the rows that meet this SQL `CONDITION`, such as those erased on purpose")
	flags.IntVar(&f.Limit, "limit", 20, "name at most `N` rows of each finding")
	flags.BoolVar(&f.repair, "repair", false, "show which rows can be repaired, ask, and repair them")
	flags.BoolVar(&f.yes, "yes", false, "repair without asking")
	flags.BoolVar(&f.DeleteExtra, "delete-extra", false, "let the repair delete rows that no message accounts for")
	addTrustFlag(tool, &f.TrustSQL)
	flags.BoolVar(&f.asJSON, "json", false, "print a JSON line for each partition and each table")
	c := addCommonFlags(tool)

	tool.RunE = func(*cobra.Command, []string) (err error) {
		if err := f.parse(); err != nil {
			return err
		}
		if f.repair {
			f.Repair = func(report *verify.Report) (bool, error) { return f.confirm(tool, report) }
		}
		if f.Registries, err = c.kafka.Registries(); err != nil {
			return err
		}
		return c.administer(func(a *admin.Admin) error {
			f.DB, f.Schema, f.Connect = a.DB, a.Schema, a.Kafka.Connect
			report, err := verify.Run(tool.Context(), f.Options)
			if err == nil {
				err = report.Print(a.Out, f.asJSON)
			}
			if err != nil {
				return err
			}
			return verifyError(f.Microbatch, report)
		})
	}
	return tool
}

func (f *verifyFlags) parse() (err error) {
	switch {
	case f.Microbatch == "":
		return output.Usagef("name the microbatch with --microbatch")
	case !f.repair && (f.yes || f.DeleteExtra):
		return output.Usagef("--yes and --delete-extra need --repair")
	case f.Limit < 0:
		return output.Usagef("--limit must be 0 or more")
	}
	if f.IgnoreRows, err = loadspec.ParseCondition(f.IgnoreRows); err != nil {
		return output.Usagef("--ignore-rows: %w", err)
	}
	return nil
}

func (f *verifyFlags) confirm(tool *cobra.Command, report *verify.Report) (bool, error) {
	out := tool.ErrOrStderr()
	if err := report.PrintRepairs(out); err != nil {
		return false, err
	}
	fmt.Fprintln(out, "\nThat also undoes any change that was made on purpose, such as erasing a person's data. Leave such rows out with --ignore-rows.")
	if f.yes {
		return true, nil
	}
	if in, isFile := tool.InOrStdin().(*os.File); !isFile || !isTerminal(in) {
		fmt.Fprintln(out, "Nothing was changed, since there is no terminal to ask on. To repair these rows, add --yes.")
		return false, nil
	}
	fmt.Fprint(out, "Repair these rows? [y/N] ")
	answers := make(chan string, 1)
	go func() {
		answer, _ := bufio.NewReader(tool.InOrStdin()).ReadString('\n')
		answers <- strings.ToLower(strings.TrimSpace(answer))
	}()
	select {
	case answer := <-answers:
		return answer == "y" || answer == "yes", nil
	case <-tool.Context().Done():
		return false, tool.Context().Err()
	}
}

func verifyError(microbatch string, report *verify.Report) error {
	if report.Mismatched() {
		return fmt.Errorf("microbatch %s has a mismatch", microbatch)
	}
	if _, verified := report.Conclusion(); !verified {
		return unsureError{fmt.Errorf("microbatch %s has no mismatch, but could not be verified in full", microbatch)}
	}
	return nil
}
