//go:build !linux

package sandbox

import "syscall"

func javaChild() *syscall.SysProcAttr { return childOf(nil) }
