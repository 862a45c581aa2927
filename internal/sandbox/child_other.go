//go:build !linux

package sandbox

import "syscall"

// ChildAttributes keeps a server out of reach of the terminal's Ctrl-C, so that it
// stops after its clients.
func ChildAttributes(owner *syscall.Credential) *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Credential: owner, Setpgid: true}
}
