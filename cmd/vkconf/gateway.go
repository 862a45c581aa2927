package main

import (
	"context"
	"log/slog"
	"sync"

	"github.com/spf13/cobra"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/gateway"
	"github.com/vkconf/vkconf/cmd/vkconf/internal/output"
	"github.com/vkconf/vkconf/loadspec"
)

func gatewayTool() *cobra.Command {
	tool := &cobra.Command{
		Use:   "gateway",
		Short: "Let any PostgreSQL client run a COPY from Kafka",
		Long: `Accept connections from psql, JDBC and any other client, and log each in to the database as its own role.
The gateway does COPY ... SOURCE KafkaSource and the Kafka functions itself; all else passes through.
SIGTERM or Ctrl-C closes every connection, which rolls back its open transaction.`,
		Example: `vkconf gateway --conf kafka.props --listen 127.0.0.1:5433
vkconf gateway --conf kafka.props --listen 0.0.0.0:5433 --tls-cert server.crt --tls-key server.key --kafka-role loaders`,
	}
	g := addGatewayFlags(tool, "127.0.0.1:5433")
	tool.Flags().Int64Var(&g.config.MemoryBytes, "memory-bytes", 0, "hold at most about `N` bytes of fetched messages, for all clients together (default 256 MiB)")
	addLogFlags(tool)
	c := addCommonFlags(tool)
	tool.RunE = func(*cobra.Command, []string) error {
		if g.address == "" {
			return output.Usagef("--listen needs an address")
		}
		g.config.TrustSchema = tool.Flag("config-schema").Changed || marked(tool.Flag("config-schema"), isFromConf)
		return g.serveDuring(c, func() error {
			<-tool.Context().Done()
			return nil
		})
	}
	return tool
}

// gatewayFlags are those of gateway, which launch has too.
type gatewayFlags struct {
	address string
	config  gateway.Config
}

func addGatewayFlags(tool *cobra.Command, address string) *gatewayFlags {
	g := &gatewayFlags{address: address}
	flags := tool.Flags()
	flags.Var(parsed(&g.address, parseAddress), "listen", "run the gateway for SQL clients at this `[HOST:]PORT`; a bare port is on loopback")
	flags.StringVar(&g.config.CertFile, "tls-cert", "", "the gateway's certificate chain, as a PEM `FILE`; needed except on loopback")
	flags.StringVar(&g.config.KeyFile, "tls-key", "", "that certificate's key, as a PEM `FILE`")
	flags.StringVar(&g.config.KafkaRole, "kafka-role", "", "let this `ROLE` and its members reach Kafka through the gateway, as superusers and operators may")
	flags.IntVar(&g.config.MaxClients, "max-clients", gateway.DefaultMaxClients, "let the gateway serve at most `N` clients at a time")
	return g
}

// serveDuring runs the gateway, if it has an address, until work returns.
func (g *gatewayFlags) serveDuring(c *common, work func() error) (err error) {
	if g.address == "" {
		return work()
	}
	config := g.config
	switch {
	case (config.CertFile == "") != (config.KeyFile == ""):
		return output.Usagef("--tls-cert and --tls-key go together")
	case config.MaxClients < 1:
		return output.Usagef("--max-clients must be 1 or more")
	case config.MemoryBytes < 0:
		return output.Usagef("--memory-bytes must not be negative")
	case config.KafkaRole != "":
		if config.KafkaRole, err = loadspec.ParseName(config.KafkaRole); err != nil {
			return output.Usagef("--kafka-role: %w", err)
		}
	}
	if config.Schema, err = c.schema(); err != nil {
		return err
	}
	config.Logger, config.Kafka, config.Database = logger(c.tool), c.connector(), c.database()
	slog.SetDefault(config.Logger) // for what libraries log
	warn := func(message string) { config.Logger.Warn(message) }
	config.Kafka.Warn, config.Database.Warn = warn, warn

	server, err := gateway.New(config)
	if err != nil {
		return err
	}
	listener, err := server.Listen(g.address)
	if err != nil {
		return err
	}
	config.Logger.Info("the gateway is listening", "address", listener.Addr().String())
	ctx, stop := context.WithCancel(c.tool.Context())
	var serving sync.WaitGroup
	serving.Go(func() { server.Serve(ctx, listener) })
	defer serving.Wait()
	defer stop()
	return work()
}
