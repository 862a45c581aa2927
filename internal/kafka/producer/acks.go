package producer

import (
	"bytes"
	"context"
	"encoding/binary"
	"io"
	"net"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Acks says which replicas must have a message before it counts as sent.
type Acks int8

const (
	// AcksAll waits for all replicas that are in sync.
	AcksAll Acks = iota
	// AcksLeader is acks=1. A retry still makes no duplicate, but what a leader has
	// acknowledged is lost if it fails before its followers have it.
	AcksLeader
	// AcksNone is acks=0. A broker that refuses a message only closes the connection.
	AcksNone
)

// dialer returns connections that ask for these acks. Brokers drop a repeated batch
// under any acks, but kgo is idempotent only with acks=all. So kgo is always set
// to that, and the connection changes the field in its requests.
func (a Acks) dialer(cluster Cluster) kgo.Opt {
	return kgo.Dialer(func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := cluster.Dial(ctx, network, address)
		if err != nil || a == AcksAll {
			return conn, err
		}
		return &acksConn{Conn: conn, acks: a}, nil
	})
}

// acksConn lowers the acks of produce requests.
//
// Under acks=0 a produce request has no response, so an ApiVersions request
// follows it. The answer to that shows that the broker has read the messages and
// kept the connection open. kgo gets a successful produce response in its place.
type acksConn struct {
	net.Conn
	acks      Acks
	responses sync.Map // of []byte, by correlation id
	unread    []byte
}

// Write relies on kgo writing each request in one call.
func (c *acksConn) Write(request []byte) (int, error) {
	r := kbin.Reader{Src: request}
	_, key, version, correlation, _ := r.Int32(), r.Int16(), r.Int16(), r.Int32(), r.NullableString()
	if key != kmsg.Produce.Int16() {
		return c.Conn.Write(request)
	}
	// Two bytes precede the acks in every version: a null transactional id, or no tags and a compact null.
	acks := r.Src[2:]
	if c.acks == AcksLeader {
		binary.BigEndian.PutUint16(acks, 1)
		return c.Conn.Write(request)
	}
	binary.BigEndian.PutUint16(acks, 0)
	c.responses.Store(correlation, successResponse(r.Src, version, correlation))
	probe := kmsg.NewRequestFormatter().AppendRequest(nil, kmsg.NewPtrApiVersionsRequest(), correlation)
	n, err := c.Conn.Write(slices.Concat(request, probe))
	return min(n, len(request)), err
}

// successResponse answers a produce request, given what follows its client id.
func successResponse(rest []byte, version int16, correlation int32) []byte {
	request, response := kmsg.ProduceRequest{Version: version}, kmsg.ProduceResponse{Version: version}
	header := kbin.AppendInt32(nil, correlation)
	if request.IsFlexible() { // both headers end with an empty list of tags
		rest, header = rest[1:], append(header, 0)
	}
	_ = request.ReadFrom(rest) // kgo has just encoded it
	for _, t := range request.Topics {
		topic := kmsg.ProduceResponseTopic{Topic: t.Topic, TopicID: t.TopicID}
		for _, p := range t.Partitions {
			partition := kmsg.NewProduceResponseTopicPartition()
			partition.Partition = p.Partition
			topic.Partitions = append(topic.Partitions, partition)
		}
		response.Topics = append(response.Topics, topic)
	}
	return kbin.AppendBytes(nil, response.AppendTo(header))
}

func (c *acksConn) Read(p []byte) (int, error) {
	if len(c.unread) == 0 {
		var head [8]byte // the size and the correlation id
		if _, err := io.ReadFull(c.Conn, head[:]); err != nil {
			return 0, err
		}
		frame := bytes.NewBuffer(head[:])
		if _, err := io.CopyN(frame, c.Conn, int64(binary.BigEndian.Uint32(head[:]))-4); err != nil {
			return 0, err
		}
		c.unread = frame.Bytes()
		if response, isProbe := c.responses.LoadAndDelete(int32(binary.BigEndian.Uint32(head[4:]))); isProbe {
			c.unread = response.([]byte)
		}
	}
	n := copy(p, c.unread)
	c.unread = c.unread[n:]
	return n, nil
}
