package admin

import (
	"os"
	"path/filepath"

	"github.com/vkconf/vkconf/schema"
)

// WriteExtension puts the files of CREATE EXTENSION vkconf in dir, which it makes if need be.
func WriteExtension(s schema.Schema, dir string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	for name, text := range s.ExtensionFiles() {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644); err != nil {
			return err
		}
	}
	return nil
}
