package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// relocate gives the server an extension folder of its own. PostgreSQL finds
// its files relative to its program, so a copy of that program goes into a tree
// of the same layout, in which all else is a link. conda-forge's builds keep to
// their own folder regardless, but that belongs to whoever installed them.
func (p *Postgres) relocate(ctx context.Context) error {
	output, err := exec.CommandContext(ctx, filepath.Join(p.Bin, "pg_config"), "--bindir", "--sharedir", "--pkglibdir").Output()
	dirs := strings.Split(strings.TrimSpace(string(output)), "\n")
	if err != nil || len(dirs) != 3 {
		return fmt.Errorf("asking pg_config for PostgreSQL's folders: %w", err)
	}
	bin, share, modules := dirs[0], dirs[1], dirs[2]
	moved := func(path string) string { return filepath.Join(p.dir, "tree", path) }

	program, err := os.ReadFile(p.program)
	if err != nil {
		return err
	}
	p.program = moved(bin + "/postgres")
	if err := errors.Join(os.MkdirAll(moved(bin), 0o755), os.MkdirAll(moved(share+"/extension"), 0o755), os.WriteFile(p.program, program, 0o755)); err != nil {
		return err
	}
	links, _ := filepath.Glob(share + "/*")
	// Some builds find their shared libraries relative to the program too.
	libraries, _ := filepath.Glob(filepath.Dir(bin) + "/lib")
	for _, path := range append(append(links, libraries...), modules) {
		if _, err := os.Lstat(moved(path)); err == nil {
			continue
		}
		if err := errors.Join(os.MkdirAll(filepath.Dir(moved(path)), 0o755), os.Symlink(path, moved(path))); err != nil {
			return err
		}
	}
	return nil
}
