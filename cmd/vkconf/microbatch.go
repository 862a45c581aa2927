package main

import (
	"github.com/spf13/cobra"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/admin"
)

func microbatchTool() *cobra.Command {
	return objectTool(admin.Microbatch(), &cobra.Command{
		Short: "Join sources, a load spec and a target into a pipeline",
		Example: `vkconf microbatch --create --conf kafka.props --microbatch orders --load-spec json \
    --target-schema public --target-table orders --add-source orders --add-source-cluster main
vkconf microbatch --update --conf kafka.props --microbatch orders --offset 4200 --partition 3`,
	})
}
