package main

import (
	"context"
	"errors"
	"os"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/admin"
	"github.com/vkconf/vkconf/cmd/vkconf/internal/kafkaconn"
	"github.com/vkconf/vkconf/cmd/vkconf/internal/output"
	"github.com/vkconf/vkconf/internal/conffile"
	"github.com/vkconf/vkconf/internal/kafka"
	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/internal/settings"
	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/schema"
)

// common is the flags that say where the database, the config and Kafka are.
type common struct {
	tool       *cobra.Command
	schemaName string
	kafka      settings.Kafka
}

func addCommonFlags(tool *cobra.Command) *common {
	c := &common{tool: tool}
	c.addFlags(c.databaseFlags(), c.kafkaFlags())
	return c
}

func (c *common) addFlags(sets ...*pflag.FlagSet) {
	flags := c.tool.Flags()
	flags.String("conf", "", "a `FILE` of flag=value lines; the command line wins over it")
	mark(flags, isCommon, "conf")
	for _, set := range sets {
		set.SortFlags = false
		set.VisitAll(func(f *pflag.Flag) { mark(set, isCommon, f.Name) })
		flags.AddFlagSet(set)
	}
}

func (c *common) databaseFlags() *pflag.FlagSet {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.StringVar(&c.schemaName, "config-schema", string(schema.Default), "the `SCHEMA` of the config tables, which names the scheduler")
	flags.String("db-url", "", "the database, as a postgres:// `URL` or keyword=value pairs (default $DATABASE_URL, else the PG* variables)")
	flags.String("dbhost", "", "the database's `HOST`, or a list of them")
	flags.String("dbport", "", "its `PORT` (default 5432)")
	flags.String("dbname", "", "the database's `NAME` (default: the user's)")
	flags.String("username", "", "the `ROLE` to log in as")
	flags.String("password", "", "its `PASSWORD`; better ${env:NAME}, ${file:PATH} or .pgpass")
	flags.String("password-command", "", "a `COMMAND` that prints the password, run without a shell for each connection")
	flags.String("jdbc-url", "", "a jdbc:postgresql: or jdbc:vertica: `URL`, in place of --dbhost and --dbport")
	flags.String("jdbc-opt", "", "JDBC `OPTIONS`, as k=v&k2=v2")
	mark(flags, isSecret, "db-url", "password", "password-command", "jdbc-url", "jdbc-opt")
	mark(flags, expandsLater, "password-command")
	return flags
}

func isDatabaseFlag(name string) bool {
	flags := new(common).databaseFlags()
	flags.SetNormalizeFunc(normalizeFlag)
	return flags.Lookup(name) != nil
}

func (c *common) kafkaFlags() *pflag.FlagSet {
	c.kafka.Environ = os.Environ()
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.BoolVar(&c.kafka.EnableSSL, "enable-ssl", false, "demand verified TLS to the database and to Kafka")
	flags.StringVar(&c.kafka.CAAlias, "ssl-ca-alias", "", "the root certificate's `ALIAS` in Kafka's trust store")
	flags.StringVar(&c.kafka.KeyAlias, "ssl-key-alias", "", "the client key's `ALIAS` in Kafka's key store")
	flags.StringVar(&c.kafka.KeyPassword, "ssl-key-password", "", "that key's `PASSWORD`")
	flags.StringVar(&c.kafka.Files, "command-config", "", "Kafka and registry client settings, in a list of `[CLUSTER=]FILE` of Java properties")
	flags.StringVar(&c.kafka.Conf, "kafka_conf", "", "Kafka client `SETTINGS`, as a=b;c=d or a JSON object; never stored")
	flags.StringVar(&c.kafka.SecretConf, "kafka_conf_secret", "", "more such `SETTINGS`, for passwords")
	mark(flags, isSecret, "ssl-key-password", "kafka_conf", "kafka_conf_secret")
	mark(flags, expandsLater, "ssl-key-password", "kafka_conf", "kafka_conf_secret")
	return flags
}

func (c *common) schema() (schema.Schema, error) {
	name, err := loadspec.ParseName(c.schemaName)
	if err != nil {
		return "", output.Usagef("--config-schema: %w", err)
	}
	return schema.Schema(name), nil
}

// addresses returns the conf file's, and then the command line's.
func (c *common) addresses(read func(*pflag.Flag) string) []pg.Address {
	address := func(fromConf bool) pg.Address {
		value := func(name string) string {
			if f := c.tool.Flag(name); marked(f, isFromConf) == fromConf {
				return read(f)
			}
			return ""
		}
		return pg.Address{
			URL: value("db-url"), Host: value("dbhost"), Port: value("dbport"), Database: value("dbname"),
			User: value("username"), Password: value("password"), JDBCURL: value("jdbc-url"), JDBCOptions: value("jdbc-opt"),
		}
	}
	return []pg.Address{address(true), address(false)}
}

func (c *common) rereadAddresses() (addresses []pg.Address, failure error) {
	addresses = c.addresses(func(f *pflag.Flag) string {
		if !marked(f, asWritten) {
			return f.Value.String()
		}
		value, err := conffile.Expand(f.Annotations[asWritten][0])
		failure = errors.Join(failure, err)
		return value
	})
	return addresses, failure
}

func (c *common) database() pg.Options {
	options := pg.Options{
		Environment: os.Getenv("DATABASE_URL"),
		Addresses:   c.addresses(func(f *pflag.Flag) string { return f.Value.String() }),
		Reread:      c.rereadAddresses,
		VerifyTLS:   c.kafka.EnableSSL,
		Warn:        warner(c.tool),
	}
	if command := c.tool.Flag("password-command").Value.String(); command != "" {
		options.Password = func(ctx context.Context) (string, error) { return settings.RunPasswordCommand(ctx, command) }
	}
	return options
}

func (c *common) connector() *kafkaconn.Connector {
	connector := &kafkaconn.Connector{Settings: c.kafka, Warn: warner(c.tool)}
	for _, name := range []string{"brokers", "hosts"} {
		if f := c.tool.Flag(name); f != nil {
			connector.Typed = append(connector.Typed, kafka.SplitBrokers(f.Value.String())...)
		}
	}
	return connector
}

// administer runs work on the config schema. It connects only if work needs it to.
func (c *common) administer(work func(*admin.Admin) error) error {
	name, err := c.schema()
	if err != nil {
		return err
	}
	pool, err := pg.NewPool(c.tool.Context(), c.database(), 1)
	if err != nil {
		return err
	}
	defer pool.Close()
	return work(&admin.Admin{
		DB: pool, Schema: name, Kafka: c.connector(),
		Out: c.tool.OutOrStdout(), Note: noter(c.tool, ""), Warn: warner(c.tool),
	})
}

// addTrustFlag is for the tools that run a microbatch's SQL with their caller's rights.
func addTrustFlag(tool *cobra.Command, digests *[]string) {
	tool.Flags().StringSliceVar(digests, "trust-sql", nil, "agree to run another role's SQL with your rights, by the `DIGESTS` that were printed with it")
}
