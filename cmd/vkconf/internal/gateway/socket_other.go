//go:build !linux

package gateway

import "net"

func withRawCalls(conn net.Conn) net.Conn { return conn }
