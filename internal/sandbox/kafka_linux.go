package sandbox

import "syscall"

// javaChild is [childOf] for a JVM, which would answer SIGQUIT with a thread dump and live on.
func javaChild() *syscall.SysProcAttr {
	attributes := childOf(nil)
	attributes.Pdeathsig = syscall.SIGKILL
	return attributes
}
