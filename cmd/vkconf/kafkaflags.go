package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/term"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/kafkatool"
	"github.com/vkconf/vkconf/cmd/vkconf/internal/output"
	"github.com/vkconf/vkconf/internal/kafka"
	"github.com/vkconf/vkconf/loadspec"
)

// kafkaToolFlags are the flags of a tool that works on Kafka alone.
type kafkaToolFlags struct {
	*common
	brokers string
	asJSON  bool
	// properties are NAME=VALUE, and own is the client settings that they give.
	properties []string
	own        map[string]string
}

// addKafkaToolFlags comes after the tool's own flags, and keeps the conf file from
// setting those: there, it only says how to connect.
func addKafkaToolFlags(tool *cobra.Command, printsData bool) *kafkaToolFlags {
	c := &kafkaToolFlags{common: &common{tool: tool}, own: map[string]string{}}
	flags := tool.Flags()
	flags.SortFlags = false
	if printsData {
		flags.BoolVar(&c.asJSON, "json", false, "print JSON lines")
	}
	flags.VisitAll(func(f *pflag.Flag) { mark(flags, isNeverFromConf, f.Name) })
	flags.StringVar(&c.brokers, "brokers", "", "the first brokers to ask, as `HOST:PORT,...`; also spelt --bootstrap-server")
	c.addFlags(c.kafkaFlags())
	return c
}

func (c *kafkaToolFlags) run(work func(*kafkatool.Env) error) error {
	brokers := kafka.SplitBrokers(c.brokers)
	if len(brokers) == 0 {
		return output.Usagef("name the brokers with --bootstrap-server HOST:PORT, or brokers= in the conf file")
	}
	cluster, err := c.connector().Connect("", brokers, c.own)
	if err != nil {
		return err
	}
	env := &kafkatool.Env{Cluster: cluster, Out: c.tool.OutOrStdout(), JSON: c.asJSON, Note: noter(c.tool, ""), Warn: warner(c.tool)}
	defer env.Close()
	return work(env)
}

// given returns those of the flags that the command line has, but for switches that it turns off.
func (c *kafkaToolFlags) given(names ...string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		f := c.tool.Flag(name)
		return !f.Changed || f.Value.Type() == "bool" && f.Value.String() == "false"
	})
}

// oneOf returns the only one of the flags that is given.
func (c *kafkaToolFlags) oneOf(names ...string) (string, error) {
	if given := c.given(names...); len(given) == 1 {
		return given[0], nil
	}
	return "", output.Usagef("give exactly one of --%s", strings.Join(names, ", --"))
}

// exclusive refuses more than one of the flags.
func (c *kafkaToolFlags) exclusive(names ...string) error {
	if given := c.given(names...); len(given) > 1 {
		return output.Usagef("--%s does not go with --%s", given[1], given[0])
	}
	return nil
}

// action returns the one action that is given. Each is listed with the flags that it takes.
func (c *kafkaToolFlags) action(actions ...[]string) (string, error) {
	var names []string
	for _, action := range actions {
		names = append(names, action[0])
	}
	name, err := c.oneOf(names...)
	if err != nil {
		return "", err
	}
	for _, flag := range c.given(slices.Concat(actions...)...) {
		if !slices.Contains(actions[slices.Index(names, name)], flag) {
			return "", c.exclusive(name, flag)
		}
	}
	return name, nil
}

func isTerminal(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }

// parseTimeOrAge reads a timestamp, or an interval that is counted back from now.
func parseTimeOrAge(text string) (time.Time, error) {
	at, _, err := loadspec.ParseTimestamp(text)
	if err == nil {
		return at, nil
	}
	if ago, notInterval := loadspec.ParseInterval(text); notInterval == nil {
		return time.Now().Add(-ago), nil
	}
	return at, fmt.Errorf("%w, nor a length such as '30 days'", err)
}

func parseNumber(text string) (int64, error) {
	number, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		return 0, errors.New("it must be a whole number")
	}
	return number, nil
}

// setOptional is for a flag whose value stays nil unless it is given.
func setOptional[T any](to **T, parse func(string) (T, error)) func(string) error {
	return func(text string) error {
		value, err := parse(text)
		*to = &value
		return err
	}
}
