package admin

import (
	"context"
	"fmt"
	"strings"

	"github.com/vkconf/vkconf/internal/flagvalue"
	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/pipeline"
	"github.com/vkconf/vkconf/schema"
	"github.com/vkconf/vkconf/source"
)

// Cluster is a Kafka cluster.
func Cluster() *Object {
	return &Object{
		Tool:    "cluster",
		Summary: "Register a Kafka cluster and its brokers",
		Example: `vkconf cluster --create --conf kafka.props --cluster main --hosts kafka1:9092,kafka2:9092`,
		table:   schema.Clusters,
		Fields: []Field{
			{Flag: "cluster", Help: "the cluster's `NAME`, stored in lower case",
				On: anyAction, needed: write | Delete, key: true, column: "cluster", filter: anyCase("cluster")},
			{Flag: "hosts", Help: "some of its brokers, as a list of `HOST:PORT`",
				On: write, List: true, needed: Create, column: "hosts", parse: pipeline.ParseBrokers, checked: true, filter: hasHost},
			{Flag: "new-cluster", Help: "its new `NAME`", On: Update, column: "cluster", allowed: "a name"},
		},
		listing: listing{columns: "cluster, hosts", from: "stream_clusters", order: "cluster"},
		prepare: func(ctx context.Context, e *edit) error {
			return e.validate(ctx, func() error {
				_, err := e.brokers(ctx, e.name(), e.values["hosts"])
				return err
			})
		},
	}
}

// hasHost matches a cluster by any of its hosts, with or without the port.
func hasHost(text string) (string, error) {
	var patterns []string
	for _, host := range flagvalue.Split(text) {
		patterns = append(patterns, pg.Literal(host), pg.Literal(host+":%"))
	}
	return fmt.Sprintf("EXISTS (SELECT FROM unnest(string_to_array(hosts, ',')) AS host WHERE trim(host) ILIKE ANY (ARRAY[%s]::text[]))",
		strings.Join(patterns, ", ")), nil
}

// ask connects to a cluster for one request.
func ask[T any](a *Admin, name, hosts string, question func(*source.Cluster) (T, error)) (answer T, err error) {
	cluster, err := a.Kafka.Connect(name, flagvalue.Split(hosts), nil)
	if err == nil {
		defer cluster.Close()
		answer, err = question(cluster)
	}
	if err != nil {
		return answer, fmt.Errorf("cluster %s: %w", name, err)
	}
	return answer, nil
}

func (a *Admin) brokers(ctx context.Context, name, hosts string) ([]source.Broker, error) {
	return ask(a, name, hosts, func(cluster *source.Cluster) ([]source.Broker, error) { return cluster.Brokers(ctx) })
}
