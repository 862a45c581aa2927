package main

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/vkconf/vkconf/test/faultproxy"
)

const avroSchema = `{"type": "record", "name": "order_%d", "fields": [
	{"name": "n", "type": "long"}, {"name": "quantity", "type": "long"}, {"name": "note", "type": "string"}]}`

// registry is a schema registry behind a proxy.
type registry struct {
	server *srfake.Registry
	proxy  *faultproxy.Proxy
	// newest is the id of the schema to write with.
	newest atomic.Uint32
}

func (r *registry) start(ctx context.Context) (err error) {
	r.server = srfake.New()
	r.addVersion()
	r.proxy, err = faultproxy.Start(ctx, r.address())
	return err
}

func (r *registry) close() {
	if r.proxy != nil {
		r.proxy.Close()
	}
	r.server.Close()
}

func (r *registry) address() string { return strings.TrimPrefix(r.server.URL(), "http://") }

func (r *registry) url() string { return "http://" + r.proxy.Address }

func (r *registry) addVersion() {
	id := int(r.newest.Load()) + 1
	r.server.SeedSchema("orders", id, id, sr.Schema{Schema: fmt.Sprintf(avroSchema, id)})
	r.newest.Add(1)
}

func (r *registry) interrupt() (restore func()) {
	r.proxy.Redirect("")
	r.proxy.Cut()
	return func() { r.proxy.Redirect(r.address()) }
}
