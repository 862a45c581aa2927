package main

import (
	"github.com/spf13/cobra"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/admin"
)

func clusterTool() *cobra.Command {
	return objectTool(admin.Cluster(), &cobra.Command{
		Short:   "Register a Kafka cluster and its brokers",
		Example: `vkconf cluster --create --conf kafka.props --cluster main --hosts kafka1:9092,kafka2:9092`,
	})
}
