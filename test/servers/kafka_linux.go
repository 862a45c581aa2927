package servers

import (
	"syscall"

	"github.com/vkconf/vkconf/internal/sandbox"
)

// javaChild is [sandbox.ChildAttributes] for a JVM, which would answer SIGQUIT with a thread dump and live on.
func javaChild() *syscall.SysProcAttr {
	attributes := sandbox.ChildAttributes(nil)
	attributes.Pdeathsig = syscall.SIGKILL
	return attributes
}
