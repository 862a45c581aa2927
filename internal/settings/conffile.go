package settings

import (
	"bytes"
	"fmt"
	"os"
	"regexp"
	"strings"

	"github.com/magiconair/properties"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// ReadConf reads a file of key=value lines, by the rules of Java's properties.
// It leaves references for [Expand], so that only those in use need to resolve.
func ReadConf(path string) (map[string]string, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("reading the conf file: %w", err)
	}
	text, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), text)
	if err != nil || bytes.IndexByte(text, 0) >= 0 { // UTF-16 with no BOM, whose security settings would go unread
		return nil, fmt.Errorf("conf file %s is not plain text; save it as UTF-8", path)
	}
	loader := properties.Loader{Encoding: properties.UTF8, DisableExpansion: true}
	conf, err := loader.LoadBytes(text)
	if err != nil {
		return nil, fmt.Errorf(`conf file %s: %w; write key=value lines, with each \ doubled`, path, err)
	}
	return conf.Map(), nil
}

var reference = regexp.MustCompile(`\$\{(env|file):([^}]*)\}`)

// Expand replaces ${env:NAME} with a variable, and ${file:PATH} with a file's
// text less its last line break. It is never for text that came from a table.
func Expand(text string) (string, error) {
	var failure error
	expanded := reference.ReplaceAllStringFunc(text, func(match string) string {
		parts := reference.FindStringSubmatch(match)
		if parts[1] == "env" {
			value, set := os.LookupEnv(parts[2])
			if !set {
				failure = fmt.Errorf("%s: the variable is not set", match)
			}
			return value
		}
		content, err := os.ReadFile(parts[2])
		if err != nil {
			failure = fmt.Errorf("%s: %w", match, err)
		}
		return strings.TrimSuffix(strings.TrimSuffix(string(content), "\n"), "\r")
	})
	if failure != nil {
		return "", failure
	}
	return expanded, nil
}
