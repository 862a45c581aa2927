package main

import (
	"github.com/spf13/cobra"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/admin"
)

func loadSpecTool() *cobra.Command {
	return objectTool(admin.LoadSpec(), &cobra.Command{
		Short: "Define how messages become rows",
		Example: `vkconf load-spec --create --conf kafka.props --load-spec json --parser KafkaJSONParser
vkconf load-spec --create --conf kafka.props --load-spec commas --parser DELIMITED --parser-parameters "DELIMITER ','"`,
	})
}
