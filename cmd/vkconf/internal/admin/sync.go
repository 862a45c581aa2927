package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/flagvalue"
	"github.com/vkconf/vkconf/internal/kafka"
	"github.com/vkconf/vkconf/schema"
	"github.com/vkconf/vkconf/source"
)

// Sync brings each cluster's hosts and each source's count of partitions up to
// date. A cluster or a topic that fails does not stop the others.
func (a *Admin) Sync(ctx context.Context) error {
	var config schema.Config
	err := a.transact(ctx, func(tx pgx.Tx) (err error) {
		config, err = schema.ReadConfig(ctx, tx)
		return err
	})
	if err != nil {
		return err
	}
	var failures []error
	for _, c := range config.Clusters {
		err := a.syncHosts(ctx, c)
		if err == nil {
			err = a.syncPartitions(ctx, c)
		}
		failures = append(failures, err)
	}
	return errors.Join(failures...)
}

// syncHosts lists the live brokers. It keeps any other address that still
// answers, such as a load balancer's, which may outlast them all.
func (a *Admin) syncHosts(ctx context.Context, c schema.Cluster) error {
	brokers, err := a.brokers(ctx, c.Name, c.Hosts)
	if err != nil {
		return err
	}
	var live []string
	for _, broker := range brokers {
		live = append(live, kafka.Address(broker.Host, broker.Port))
	}
	hosts := slices.DeleteFunc(flagvalue.Split(c.Hosts), func(host string) bool {
		if slices.Contains(live, host) {
			return false
		}
		_, err := a.brokers(ctx, c.Name, host)
		return err != nil
	})
	for _, host := range live {
		if !slices.Contains(hosts, host) {
			hosts = append(hosts, host)
		}
	}
	list := strings.Join(hosts, ",")
	return a.store(ctx, fmt.Sprintf("cluster %s now has the hosts %s", c.Name, list),
		"UPDATE stream_clusters SET hosts = $1 WHERE id = $2 AND hosts = $3 AND hosts <> $1", list, c.ID, c.Hosts)
}

func (a *Admin) syncPartitions(ctx context.Context, c schema.Cluster) error {
	topics, err := a.topics(ctx, c.Name, c.Hosts)
	if err != nil {
		return err
	}
	var failures []error
	for _, s := range c.Sources {
		name := s.Name
		if s.Pattern != "" {
			continue
		}
		i := slices.IndexFunc(topics, func(t source.Topic) bool { return t.Name == name })
		if i < 0 {
			failures = append(failures, fmt.Errorf("cluster %s has no topic %s; create the topic, or delete the source", c.Name, name))
			continue
		}
		count := len(topics[i].Partitions)
		failures = append(failures, a.store(ctx, fmt.Sprintf("source %s now has %d partitions", name, count),
			"UPDATE stream_sources SET partitions = $1 WHERE (cluster, source) = ($2, $3) AND partitions <> $1", count, c.ID, name))
	}
	return errors.Join(failures...)
}

// store runs an update, and prints the message if it changed a row.
func (a *Admin) store(ctx context.Context, message, update string, args ...any) error {
	var changed bool
	err := a.transact(ctx, func(tx pgx.Tx) error {
		tag, err := tx.Exec(ctx, update, args...)
		changed = tag.RowsAffected() > 0
		return err
	})
	if err == nil && changed {
		a.Note(message)
	}
	return err
}
