package main

import (
	"github.com/spf13/cobra"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/admin"
	"github.com/vkconf/vkconf/cmd/vkconf/internal/output"
	"github.com/vkconf/vkconf/pipeline"
)

func schedulerTool() *cobra.Command {
	o := newObjectFlags(admin.Scheduler())
	tool := o.tool
	tool.Use = "scheduler --create|--read|--update|--drop|--upgrade"
	flags := tool.Flags()
	flags.BoolVar(&o.remove, "drop", false, "stop the scheduler and drop its schema, with the offsets and history; rejects are kept; the schema's name may follow")
	flags.Lookup("delete").Usage = "the same as --drop"
	upgrade := flags.Bool("upgrade", false, "upgrade the schema to this vkconf's version, in place")
	revoke := flags.Bool("remove", false, "with --operator, the same as --update --remove-operator")
	fix := flags.Bool("fix-config", false, "no effect: the schema is created in one transaction")
	elsewhere := flags.String("upgrade-to-schema", "", "refused for any other `SCHEMA`: an upgrade is in place, and all or nothing")
	flags.String("brokers", "", "")
	flags.Lookup("brokers").Hidden = true

	tool.Args = func(tool *cobra.Command, args []string) error {
		if len(args) != 1 || !o.remove {
			return noArguments(tool, args)
		}
		if flags.Changed("config-schema") && o.schemaName != args[0] {
			return output.Usagef("--drop names %s, and --config-schema names %s", args[0], o.schemaName)
		}
		return flags.Set("config-schema", args[0])
	}
	tool.RunE = func(*cobra.Command, []string) error {
		switch {
		case flags.Changed("brokers"):
			return runWithBrokers(o)
		case *elsewhere != "" && *elsewhere != o.schemaName:
			return output.Usagef("--upgrade-to-schema: an upgrade is in place, and all or nothing; leave the flag out, and copy the schema with pg_dump if you want a backup")
		case *upgrade:
			return upgradeScheduler(o)
		case *revoke:
			return removeOperator(o)
		case *fix && o.update && !setsAny(o):
			warner(tool)("--fix-config has no effect")
			return nil
		}
		return o.run()
	}
	return tool
}

// runWithBrokers is Vertica 7.2's form, in which the scheduler itself has the brokers.
func runWithBrokers(o *objectFlags) error {
	hosts, err := pipeline.ParseBrokers(o.tool.Flag("brokers").Value.String())
	switch {
	case err != nil:
		return output.Usagef("--brokers: %w", err)
	case o.create == o.update || o.read || o.remove:
		return output.Usagef("--brokers goes with --create or --update")
	case o.create || setsAny(o):
		if err := o.run(); err != nil {
			return err
		}
	}
	if o.skipValidation {
		o.validation = "SKIP"
	}
	return o.administer(func(a *admin.Admin) error { return a.SetBrokers(o.tool.Context(), hosts, o.validation) })
}

func setsAny(o *objectFlags) bool {
	return len(fieldValues(o.tool, o.object).Flags)+len(o.unset) > 0
}

func upgradeScheduler(o *objectFlags) error {
	if o.create || o.read || o.remove || o.dump || setsAny(o) {
		return output.Usagef("--upgrade goes with no other action or setting")
	}
	return o.administer(func(a *admin.Admin) error { return a.Schema.Upgrade(o.tool.Context(), a.DB) })
}

// removeOperator reads --remove --operator as --update --remove-operator.
func removeOperator(o *objectFlags) error {
	operator := o.tool.Flag("operator")
	if !operator.Changed {
		return output.Usagef("--remove needs --operator; to drop the scheduler, use --drop")
	}
	if err := o.tool.Flags().Set("remove-operator", operator.Value.String()); err != nil {
		return err
	}
	operator.Changed, o.update = false, true
	return o.run()
}
