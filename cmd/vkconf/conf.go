package main

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/output"
	"github.com/vkconf/vkconf/internal/conffile"
	"github.com/vkconf/vkconf/internal/params"
)

// applyConf fills the flags that the command line left out from the conf file,
// and expands the references in both.
func applyConf(tool *cobra.Command, _ []string) error {
	flags := tool.Flags()
	conf := flags.Lookup("conf")
	if conf == nil {
		return nil
	}
	var failure error
	flags.Visit(func(f *pflag.Flag) {
		if marked(f, isCommon) { // the others may be stored, where no secret belongs
			failure = errors.Join(failure, setExpanded(f, f.Value.String()))
		}
	})
	path := cmp.Or(conf.Value.String(), os.Getenv("VKCONFIG_CONF"))
	if failure != nil || path == "" {
		return failure
	}
	entries, err := conffile.Read(path)
	if err != nil {
		return err
	}
	known := confKeys(tool.Root())
	nameOf := func(key string) string { return string(normalizeFlag(flags, strings.TrimPrefix(key, "--"))) }
	keys := slices.Sorted(maps.Keys(entries))
	if i := slices.IndexFunc(keys, func(key string) bool { return nameOf(key) == "log-format" }); i >= 0 {
		keys[0], keys[i] = keys[i], keys[0] // it says how to report errors in the others
	}
	for _, key := range keys {
		name, value := nameOf(key), entries[key]
		f := flags.Lookup(name)
		if !slices.Contains(known, name) {
			problem := fmt.Sprintf("%s: %s", path, unknownKey(key, value, known))
			if securityKey.MatchString(key + " " + unknownKey(key, "any", known)) {
				return errors.New(problem + " (it affects security, so it is not ignored; Kafka's settings go in --command-config, and the database's in --db-url)")
			}
			warner(tool)(problem)
		} else if f != nil && !f.Changed && !marked(f, isNeverFromConf) {
			mark(flags, isFromConf, name)
			if err := setExpanded(f, trimValue(f, value)); err != nil {
				return fmt.Errorf("%s: %w", path, err)
			}
		}
	}
	return nil
}

// securityKey matches an unknown key, or the one that it is a misspelling of, that could leave a connection unencrypted.
var securityKey = regexp.MustCompile(`(?i)\b(ssl|tls|sasl\.|security\.|command-config|kafka.conf)`)

// optionsFor returns the words of VKCONFIG_OPTS, less the database's flags if the tool has none.
func optionsFor(tool *cobra.Command) (words []string) {
	for all := strings.Fields(os.Getenv("VKCONFIG_OPTS")); len(all) > 0; all = all[1:] {
		name, _, hasValue := strings.Cut(strings.TrimPrefix(all[0], "--"), "=")
		if !strings.HasPrefix(all[0], "--") || tool.Flag(name) != nil || !isDatabaseFlag(name) {
			words = append(words, all[0])
		} else if !hasValue && len(all) > 1 {
			all = all[1:]
		}
	}
	return words
}

// trimValue drops spaces at a line's end, which nobody sees, unless they may be part of a password.
func trimValue(f *pflag.Flag, value string) string {
	if f.Value.Type() == "bool" {
		value = cmp.Or(strings.TrimSpace(value), "true")
		if !strings.Contains(value, "${") {
			return strings.ToLower(value)
		}
	}
	if strings.HasSuffix(f.Name, "password") {
		return value
	}
	return strings.TrimSpace(value)
}

func setExpanded(f *pflag.Flag, value string) (err error) {
	if !marked(f, expandsLater) {
		if conffile.HasReference(value) {
			f.Annotations = maps.Collect(maps.All(f.Annotations)) // which may be nil
			f.Annotations[asWritten] = []string{value}
		}
		if value, err = conffile.Expand(value); err != nil {
			return fmt.Errorf("%s: %w", f.Name, err)
		}
	}
	if err := f.Value.Set(value); err != nil {
		return output.Usagef("%s: %w", f.Name, err)
	}
	return nil
}

// confKeys lists the flags of all tools, since one file serves them all.
func confKeys(root *cobra.Command) []string {
	var keys []string
	for _, tool := range root.Commands() {
		tool.Flags().VisitAll(func(f *pflag.Flag) {
			if f.Name != "conf" && !marked(f, isNeverFromConf) && !marked(f, cobra.FlagSetByCobraAnnotation) {
				keys = append(keys, f.Name)
			}
		})
	}
	return keys
}

func unknownKey(key, value string, known []string) string {
	if value == "" { // perhaps a password that slipped onto a line of its own
		return "a line holds no known key, and no value"
	}
	message, _, _ := strings.Cut(params.Unknown("key", key, known).Error(), "; choose from")
	return message
}
