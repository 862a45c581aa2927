// Package conffile reads files of Java properties, and expands references to secrets.
package conffile

import (
	"bytes"
	"fmt"
	"os"

	"github.com/magiconair/properties"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Read reads a file of key=value lines, by the rules of Java's properties.
// It leaves references for [Expand], so that only those in use need to resolve.
func Read(path string) (map[string]string, error) {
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
