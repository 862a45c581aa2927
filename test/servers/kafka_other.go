//go:build !linux

package servers

import (
	"syscall"

	"github.com/vkconf/vkconf/internal/sandbox"
)

func javaChild() *syscall.SysProcAttr { return sandbox.ChildAttributes(nil) }
