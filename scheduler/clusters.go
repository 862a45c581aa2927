package scheduler

import (
	"errors"
	"fmt"
	"sync"

	"github.com/vkconf/vkconf/pipeline"
	"github.com/vkconf/vkconf/source"
)

type connector = func(cluster string, brokers []string, conf map[string]string) (*source.Cluster, error)

// clusters lets the microbatches that read one cluster share its connections.
type clusters struct {
	connect connector

	mu   sync.Mutex
	open map[string]*sharedCluster
}

type sharedCluster struct {
	*source.Cluster
	users int
}

func newClusters(connect connector) *clusters {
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

func clusterKey(j *pipeline.Input) string {
	return fmt.Sprintf("%q %q %q", j.Cluster, j.Brokers, j.Conf)
}

// use returns a job's cluster, which stays open until release is called.
func (c *clusters) use(j *pipeline.Input) (_ *source.Cluster, release func(), _ error) {
	key := clusterKey(j)
	c.mu.Lock()
	defer c.mu.Unlock()
	shared := c.open[key]
	if shared == nil {
		cluster, err := j.Connect(c.connect)
		if err != nil {
			return nil, nil, err
		}
		shared = &sharedCluster{Cluster: cluster}
		c.open[key] = shared
	}
	shared.users++
	return shared.Cluster, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if shared.users--; shared.users == 0 {
			delete(c.open, key)
			shared.Close()
		}
	}, nil
}
