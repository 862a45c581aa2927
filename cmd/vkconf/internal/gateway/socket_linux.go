package gateway

import (
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"unsafe"
)

// socket is a TCP connection whose small reads and writes are raw system calls.
// They never block, and an ordinary call wakes the runtime's monitor thread, which
// costs about as much as relaying a short query. Large ones stay ordinary, since
// that thread is what makes a busy client give way to the others.
type socket struct {
	*net.TCPConn
	raw         syscall.RawConn
	read, write transfer
}

// transfer is a read or a write in progress.
type transfer struct {
	mu    sync.Mutex
	call  uintptr
	rest  []byte
	errno syscall.Errno
	// try is tryOnce, bound once so that it is not allocated each time.
	try func(fd uintptr) (done bool)
}

func withRawCalls(conn net.Conn) net.Conn {
	tcp, ok := conn.(*net.TCPConn)
	if !ok {
		return conn
	}
	raw, err := tcp.SyscallConn()
	if err != nil {
		return conn
	}
	s := &socket{TCPConn: tcp, raw: raw, read: transfer{call: syscall.SYS_READ}, write: transfer{call: syscall.SYS_WRITE}}
	s.read.try, s.write.try = s.read.tryOnce, s.write.tryOnce
	return s
}

func (t *transfer) tryOnce(fd uintptr) (done bool) {
	for {
		n, _, errno := syscall.RawSyscall(t.call, fd, uintptr(unsafe.Pointer(unsafe.SliceData(t.rest))), uintptr(len(t.rest)))
		switch errno {
		case syscall.EINTR:
		case syscall.EAGAIN:
			return false
		case 0:
			t.rest = t.rest[n:]
			return true
		default:
			t.errno = errno
			return true
		}
	}
}

func (s *socket) Read(p []byte) (int, error) {
	if len(p) > smallBuffer {
		return s.TCPConn.Read(p)
	}
	t := &s.read
	t.mu.Lock()
	defer t.mu.Unlock()
	t.rest, t.errno = p, 0
	err := s.raw.Read(t.try)
	n := len(p) - len(t.rest)
	if t.rest = nil; err == nil && t.errno != 0 {
		err = &net.OpError{Op: "read", Net: "tcp", Err: os.NewSyscallError("read", t.errno)}
	} else if err == nil && n == 0 && len(p) > 0 {
		err = io.EOF
	}
	return n, err
}

func (s *socket) Write(p []byte) (_ int, err error) {
	if len(p) > smallBuffer {
		return s.TCPConn.Write(p)
	}
	t := &s.write
	t.mu.Lock()
	defer t.mu.Unlock()
	for t.rest, t.errno = p, 0; err == nil && len(t.rest) > 0; {
		if err = s.raw.Write(t.try); t.errno != 0 {
			err = &net.OpError{Op: "write", Net: "tcp", Err: os.NewSyscallError("write", t.errno)}
		}
	}
	n := len(p) - len(t.rest)
	t.rest = nil
	return n, err
}
