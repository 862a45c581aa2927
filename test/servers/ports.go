package servers

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
)

// LastingAddresses returns free addresses on loopback, with ports below those
// that the kernel hands out, so that none is taken while its server is down.
func LastingAddresses(ctx context.Context, count int) (addresses []string) {
	for port := 10000 + rand.IntN(20000); len(addresses) < count; port++ {
		address := fmt.Sprint("127.0.0.1:", port)
		if listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address); err == nil && listener.Close() == nil {
			addresses = append(addresses, address)
		}
	}
	return addresses
}
