package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/vkconf/vkconf/internal/kafka"
	"github.com/vkconf/vkconf/pipeline"
	"github.com/vkconf/vkconf/source"
)

// cluster is a Kafka cluster with one set of client settings, and those who use it with them.
type cluster struct {
	name    string // empty for --brokers
	brokers []string
	conf    map[string]string
	users   []*user
	readers []*microbatch
	exports []*outbox
	topics  []*topic

	// The rest is set once a host has answered.
	*source.Cluster
	// addresses are those of the brokers that answer at their advertised addresses.
	addresses map[int32]string
}

func (c *cluster) subject(what string) string {
	if c.name == "" {
		return what
	}
	return "cluster " + c.name + ", " + what
}

// group sorts the microbatches and exports by cluster. A load spec with its own settings gets a separate entry.
func (c *config) group() (clusters []*cluster, faults []Finding) {
	clusterFor := func(name string, conf map[string]string) *cluster {
		i := slices.IndexFunc(clusters, func(known *cluster) bool { return known.name == name && maps.Equal(known.conf, conf) })
		if i < 0 {
			i, clusters = len(clusters), append(clusters, &cluster{name: name, brokers: kafka.SplitBrokers(c.hosts[name]), conf: conf})
		}
		return clusters[i]
	}
	for _, m := range c.microbatches {
		var err error
		if m.input, err = pipeline.ParseInput(m.Microbatch); err == nil && m.Hosts == "" {
			err = pipeline.ErrNoSource
		}
		if err != nil {
			faults = append(faults, affecting([]*user{m.user}, failed(m.user.Subject, err.Error()))...)
			continue
		}
		used := clusterFor(m.Cluster, m.input.Conf)
		used.users, used.readers = append(used.users, m.user), append(used.readers, m)
	}
	for _, e := range c.exports {
		used := clusterFor(e.Cluster, nil)
		used.users, used.exports = append(used.users, &e.user), append(used.exports, e)
	}
	for _, name := range slices.Sorted(maps.Keys(c.hosts)) {
		if !slices.ContainsFunc(clusters, func(known *cluster) bool { return known.name == name }) {
			clusterFor(name, nil)
		}
	}
	return clusters, faults
}

// hostReply is what one bootstrap host answered.
type hostReply struct {
	host     string
	cluster  *source.Cluster
	metadata *kmsg.MetadataResponse
	err      error
}

func (d *doctor) checkCluster(ctx context.Context, c *cluster) []Finding {
	whole, err := d.Connect(c.name, c.brokers, c.conf)
	if err != nil {
		return affecting(c.users, failed(c.subject("Kafka settings"), err.Error()))
	}
	whole.Close()
	replies := inParallel(c.brokers, func(host string) hostReply {
		r := hostReply{host: host}
		if r.cluster, r.err = d.Connect(c.name, []string{host}, c.conf); r.err == nil {
			r.err = d.withTimeout(ctx, func(ctx context.Context) (err error) {
				r.metadata, err = r.cluster.Metadata(ctx, []string{})
				return err
			})
		}
		return r
	})
	for _, r := range replies {
		if r.cluster != nil {
			defer r.cluster.Close()
		}
	}
	first := slices.IndexFunc(replies, func(r hostReply) bool { return r.err == nil })
	if first < 0 {
		return affecting(c.users, noHostAnswers(c, replies), skipped(c.subject("brokers and topics"), "not checked until a host answers"))
	}
	firstReply := replies[first]
	c.Cluster = firstReply.cluster
	found := slices.Concat(d.checkHosts(c, replies, firstReply), d.checkAdvertised(ctx, c, firstReply.metadata))
	return slices.Concat(affecting(c.users, found...), d.checkTopics(ctx, c), d.checkTransactions(ctx, c))
}

func noHostAnswers(c *cluster, replies []hostReply) Finding {
	f := failed(c.subject("hosts"), "none can be used")
	for _, r := range replies {
		f.Detail += fmt.Sprintf("\n%s: %v", r.host, r.err)
	}
	if c.name == "" {
		return f.advise("if a host times out or refuses the connection, check --brokers and any firewall")
	}
	return f.advise("if a host times out or refuses the connection, check any firewall, or name others with vkconf cluster --update --hosts")
}

func clusterID(metadata *kmsg.MetadataResponse) string {
	return *cmp.Or(metadata.ClusterID, new(""))
}

func (d *doctor) checkHosts(c *cluster, replies []hostReply, firstReply hostReply) (found []Finding) {
	var healthy []string
	for _, r := range replies {
		switch subject := c.subject("host " + r.host); {
		case r.err != nil:
			found = append(found, warned(subject, r.err.Error()))
		case clusterID(r.metadata) != clusterID(firstReply.metadata):
			found = append(found, failed(subject, fmt.Sprintf("it is in Kafka cluster %s, and %s is in %s", clusterID(r.metadata), firstReply.host, clusterID(firstReply.metadata))))
		default:
			healthy = append(healthy, r.host)
		}
	}
	for i, f := range found {
		if found[i] = f.advise("if it does not belong, take it off the list"); c.name != "" {
			found[i] = f.withCommand("if it does not belong, run", d.tool("cluster", "--update", "--cluster", c.name, "--hosts", strings.Join(healthy, ",")))
		}
	}
	return append([]Finding{passed(c.subject("hosts"), "answered: "+listFirst(healthy))}, found...)
}

// checkAdvertised contacts each broker at its advertised address, because fetches go there.
func (d *doctor) checkAdvertised(ctx context.Context, c *cluster, metadata *kmsg.MetadataResponse) (found []Finding) {
	brokers := slices.SortedFunc(slices.Values(metadata.Brokers), func(a, b kmsg.MetadataResponseBroker) int { return cmp.Compare(a.NodeID, b.NodeID) })
	failures := inParallel(brokers, func(b kmsg.MetadataResponseBroker) error {
		return d.withTimeout(ctx, func(ctx context.Context) error {
			id, err := c.IDAt(ctx, kafka.Address(b.Host, b.Port))
			if err == nil && id != clusterID(metadata) {
				return errors.New("a broker of another cluster answers there")
			}
			return err
		})
	})
	c.addresses = map[int32]string{}
	var healthy []string
	for i, b := range brokers {
		address := kafka.Address(b.Host, b.Port)
		if failures[i] == nil {
			c.addresses[b.NodeID], healthy = address, append(healthy, address)
			continue
		}
		fix := "set its advertised.listeners to an address that this host can reach"
		if _, unknown := errors.AsType[*net.DNSError](failures[i]); unknown {
			fix += ", or make " + b.Host + " known to this host, in DNS or /etc/hosts"
		}
		found = append(found, failed(c.subject(fmt.Sprint("broker ", b.NodeID)), fmt.Sprintf("a bootstrap host answers, but this broker advertises %s, which fails: %v",
			address, failures[i])).advise(fix))
	}
	if healthy != nil {
		found = slices.Insert(found, 0, passed(c.subject("brokers"), "answered at their advertised addresses: "+listFirst(healthy)))
	}
	return found
}
