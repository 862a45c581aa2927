package scheduler

import (
	"errors"
	"fmt"
	"sync"

	"github.com/vkconf/vkconf/pipeline"
	"github.com/vkconf/vkconf/source"
)

// clusters lets the microbatches that read one cluster share its connections.
type clusters struct {
	connect pipeline.Connector

	mu   sync.Mutex
	open map[string]*sharedCluster
}

type sharedCluster struct {
	cluster *source.Cluster
	users   int
}

func newClusters(connect pipeline.Connector) *clusters {
	if connect == nil {
		connect = connectPlainly
	}
	return &clusters{connect: connect, open: map[string]*sharedCluster{}}
}

func connectPlainly(_ string, brokers []string, conf map[string]string) (*source.Cluster, error) {
	if len(conf) > 0 {
		return nil, errors.New("the load spec has a kafka_conf, but the scheduler was given no Connect to apply it")
	}
	return source.Connect(source.Config{Brokers: brokers})
}

func clusterKey(input *pipeline.Input) string {
	return fmt.Sprintf("%q %q %q", input.Cluster, input.Brokers, input.Conf)
}

// use returns an input's cluster, which stays open until release is called.
func (c *clusters) use(input *pipeline.Input) (_ *source.Cluster, release func(), _ error) {
	key := clusterKey(input)
	c.mu.Lock()
	defer c.mu.Unlock()
	shared := c.open[key]
	if shared == nil {
		cluster, err := input.Connect(c.connect)
		if err != nil {
			return nil, nil, err
		}
		shared = &sharedCluster{cluster: cluster}
		c.open[key] = shared
	}
	shared.users++
	return shared.cluster, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if shared.users--; shared.users == 0 {
			delete(c.open, key)
			shared.cluster.Close()
		}
	}, nil
}
