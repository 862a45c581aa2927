//go:build upgrade

package main

import (
	"errors"
	"os"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

// TestUpgrade runs its scripts with the released program in RELEASED.
func TestUpgrade(t *testing.T) {
	params := scripts("testdata/upgrade", extensibleDatabase)
	setUp := params.Setup
	params.Setup = func(env *testscript.Env) error {
		if os.Getenv("VKCONF_RELEASED") == "" {
			return errors.New("VKCONF_RELEASED is not set; run: make test-upgrade")
		}
		env.Setenv("RELEASED", os.Getenv("VKCONF_RELEASED"))
		return setUp(env)
	}
	testscript.Run(t, params)
}
