package main

import (
	"github.com/spf13/cobra"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/admin"
	"github.com/vkconf/vkconf/cmd/vkconf/internal/output"
)

func newRoot(name string) *cobra.Command {
	if name != "vkconfig" {
		name = "vkconf"
	}
	cobra.EnableCommandSorting = false // the tools are listed in the order of their use
	root := &cobra.Command{
		Use:   name,
		Short: "Load Kafka into PostgreSQL, exactly once",
		RunE: func(root *cobra.Command, _ []string) error {
			root.PrintErrln(root.UsageString())
			return output.Usagef("name a tool")
		},
		PersistentPreRunE: applyConf,
		Version:           versionInFull(),
		SilenceErrors:     true,
		SilenceUsage:      true,
	}
	addGroup(root, "Get started", demoTool(), ingestTool(), mirrorTool(), testTool(), doctorTool())
	addGroup(root, "Configure", schedulerTool(), objectTool(admin.Cluster()), objectTool(admin.Source()), objectTool(admin.Target()),
		objectTool(admin.LoadSpec()), objectTool(admin.Microbatch()), objectTool(admin.Export()), syncTool(), extensionTool(),
		dumpTool(), applyTool(), importTool())
	addGroup(root, "Load", launchTool(), rebuildTool(), rewindTool(), moveTool(), waitTool(), shutdownTool(), sqlTool(), gatewayTool())
	addGroup(root, "Watch", statusTool(), statisticsTool(), rejectsTool(), verifyTool())
	addGroup(root, "Work with Kafka", topicTool(), produceTool(), consumeTool(), groupTool())
	root.SetGlobalNormalizationFunc(normalizeFlag)
	root.SetFlagErrorFunc(explainFlagError)
	root.SetVersionTemplate("vkconf {{.Version}}\n")
	root.SetUsageFunc(printUsage)
	return root
}

func addGroup(root *cobra.Command, title string, tools ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title})
	for _, tool := range tools {
		tool.GroupID, tool.Version = title, root.Version
		tool.Flags().SortFlags = false
		if tool.Args == nil {
			tool.Args = noArguments
		}
		root.AddCommand(tool)
	}
}
