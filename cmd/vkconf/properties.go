package main

import (
	"fmt"
	"strings"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/output"
	"github.com/vkconf/vkconf/internal/conffile"
	"github.com/vkconf/vkconf/internal/kafka/conf"
	"github.com/vkconf/vkconf/internal/registry"
)

// addPropertyFlag adds the flag with which Kafka's scripts take one client setting.
func (c *kafkaToolFlags) addPropertyFlag(olderName string) {
	flags := c.tool.Flags()
	flags.StringArrayVar(&c.properties, "command-property", nil, "a Kafka client setting, as `NAME=VALUE`; may be repeated; also spelt --"+olderName)
	mark(flags, isSecret, "command-property")
	mark(flags, isNeverFromConf, "command-property")
}

// addTuningFlags takes flags of Kafka's scripts that each stand for a client setting.
func (c *kafkaToolFlags) addTuningFlags(settings map[string]string) {
	flags := c.tool.Flags()
	for flag, setting := range settings {
		flags.Func(flag, "", func(value string) error {
			c.own[setting] = value
			return nil
		})
		flags.Lookup(flag).Hidden = true
		mark(flags, isNeverFromConf, flag)
	}
}

// readProperties moves each setting that is in flagOf to its flag, unless that is given.
func (c *kafkaToolFlags) readProperties(flagOf map[string]string) error {
	flagOf[conf.Bootstrap] = "brokers"
	for _, property := range c.properties {
		name, value, found := strings.Cut(property, "=")
		if name = strings.TrimSpace(name); !found {
			return output.Usagef("--command-property must be NAME=VALUE")
		} else if registry.IsSetting(name) {
			return output.Usagef("--command-property takes Kafka's settings; give a schema registry's with --kafka_conf or --command-config")
		}
		var err error
		if c.own[name], err = conffile.Expand(value); err != nil {
			return fmt.Errorf("--command-property: %w", err)
		}
	}
	for name, flag := range flagOf {
		if value, given := c.own[name]; given && !c.tool.Flag(flag).Changed {
			if err := c.tool.Flags().Set(flag, strings.TrimSpace(value)); err != nil {
				return output.Usagef("%s: %w", name, err)
			}
		}
		delete(c.own, name)
	}
	return nil
}
