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

// cluster is one way to reach a cluster, and what is wanted of it that way.
type cluster struct {
	name    string // empty for --brokers
	brokers []string
	conf    map[string]string
	users   []*user
	readers []reader
	topics  []*topic

	// The rest is set once a host has answered.
	*source.Cluster
	// addresses are those of the brokers that answer where they say they are.
	addresses map[int32]string
}

type reader struct {
	*microbatch
	input *pipeline.Input
}

func (c *cluster) subject(what string) string {
	if c.name == "" {
		return what
	}
	return "cluster " + c.name + ", " + what
}

// group gives each cluster its users. A load spec with settings of its own makes another way to it.
func (c *config) group() (clusters []*cluster, faults []Finding) {
	way := func(name string, conf map[string]string) *cluster {
		i := slices.IndexFunc(clusters, func(known *cluster) bool { return known.name == name && maps.Equal(known.conf, conf) })
		if i < 0 {
			i, clusters = len(clusters), append(clusters, &cluster{name: name, conf: conf})
		}
		return clusters[i]
	}
	for _, m := range c.microbatches {
		reading, err := pipeline.ParseInput(m.Microbatch)
		if err == nil && m.Hosts == "" {
			err = pipeline.ErrNoSource
		}
		if err != nil {
			faults = append(faults, concerning([]*user{m.user}, failed(m.user.Subject, err.Error()))...)
			continue
		}
		used := way(m.Cluster, reading.Conf)
		used.users, used.readers = append(used.users, m.user), append(used.readers, reader{m, reading})
	}
	for _, e := range c.exports {
		used := way(e.Cluster, nil)
		used.users = append(used.users, &e.user)
	}
	for _, stored := range c.clusters {
		if !slices.ContainsFunc(clusters, func(known *cluster) bool { return known.name == stored.Name }) {
			way(stored.Name, nil)
		}
		for _, known := range clusters {
			if known.name == stored.Name {
				known.brokers = strings.Fields(strings.ReplaceAll(stored.Hosts, ",", " "))
			}
		}
	}
	return clusters, faults
}

// greeting is what one bootstrap host answered.
type greeting struct {
	host     string
	cluster  *source.Cluster
	metadata *kmsg.MetadataResponse
	err      error
}

func (d *doctor) checkCluster(ctx context.Context, c *cluster) []Finding {
	whole, err := d.Connect(c.name, c.brokers, c.conf)
	if err != nil {
		return concerning(c.users, failed(c.subject("Kafka settings"), err.Error()))
	}
	whole.Close()
	greetings := eachAtOnce(c.brokers, func(host string) greeting {
		g := greeting{host: host}
		if g.cluster, g.err = d.Connect(c.name, []string{host}, c.conf); g.err == nil {
			g.err = d.timely(ctx, func(ctx context.Context) (err error) {
				g.metadata, err = kafka.Borrow(g.cluster).Metadata(ctx, []string{})
				return err
			})
		}
		return g
	})
	for _, g := range greetings {
		if g.cluster != nil {
			defer g.cluster.Close()
		}
	}
	first := slices.IndexFunc(greetings, func(g greeting) bool { return g.err == nil })
	if first < 0 {
		return concerning(c.users, silent(c, greetings), skipped(c.subject("brokers and topics"), "not checked until a host answers"))
	}
	contact := greetings[first]
	c.Cluster = contact.cluster
	found := slices.Concat(d.judgeHosts(c, greetings, contact), d.checkAdvertised(ctx, c, contact.metadata))
	return append(concerning(c.users, found...), d.checkTopics(ctx, c)...)
}

func silent(c *cluster, greetings []greeting) Finding {
	f := failed(c.subject("hosts"), "none can be used")
	for _, g := range greetings {
		f.Detail += fmt.Sprintf("\n%s: %v", g.host, g.err)
	}
	if c.name == "" {
		return f.advise("where a host is silent or refuses, check --brokers and any firewall")
	}
	return f.advise("where a host is silent or refuses, check any firewall, or name others with vkconf cluster --update --hosts")
}

func clusterID(metadata *kmsg.MetadataResponse) string {
	return *cmp.Or(metadata.ClusterID, new(""))
}

func (d *doctor) judgeHosts(c *cluster, greetings []greeting, contact greeting) (found []Finding) {
	var sound []string
	for _, g := range greetings {
		switch subject := c.subject("host " + g.host); {
		case g.err != nil:
			found = append(found, warned(subject, g.err.Error()))
		case clusterID(g.metadata) != clusterID(contact.metadata):
			found = append(found, failed(subject, fmt.Sprintf("it is in Kafka cluster %s, and %s is in %s", clusterID(g.metadata), contact.host, clusterID(contact.metadata))))
		default:
			sound = append(sound, g.host)
		}
	}
	for i, f := range found {
		if found[i] = f.advise("if it does not belong, take it off the list"); c.name != "" {
			found[i] = f.withCommand("if it does not belong, run", d.tool("cluster", "--update", "--cluster", c.name, "--hosts", strings.Join(sound, ",")))
		}
	}
	return append([]Finding{passed(c.subject("hosts"), "answered: "+some(sound))}, found...)
}

// checkAdvertised asks each broker where the cluster says that it is, since that is where fetches go.
func (d *doctor) checkAdvertised(ctx context.Context, c *cluster, metadata *kmsg.MetadataResponse) (found []Finding) {
	brokers := slices.SortedFunc(slices.Values(metadata.Brokers), func(a, b kmsg.MetadataResponseBroker) int { return cmp.Compare(a.NodeID, b.NodeID) })
	failures := eachAtOnce(brokers, func(b kmsg.MetadataResponseBroker) error {
		return d.timely(ctx, func(ctx context.Context) error {
			answer, err := kafka.Borrow(c.Cluster).Send(ctx, kafka.Address(b.Host, b.Port), &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{}})
			if err == nil && clusterID(answer.(*kmsg.MetadataResponse)) != clusterID(metadata) {
				return errors.New("a broker of another cluster answers there")
			}
			return err
		})
	})
	c.addresses = map[int32]string{}
	var sound []string
	for i, b := range brokers {
		address := kafka.Address(b.Host, b.Port)
		if failures[i] == nil {
			c.addresses[b.NodeID], sound = address, append(sound, address)
			continue
		}
		mend := "set its advertised.listeners to an address that this host can reach"
		if _, unknown := errors.AsType[*net.DNSError](failures[i]); unknown {
			mend += ", or make " + b.Host + " known to this host, in DNS or /etc/hosts"
		}
		found = append(found, failed(c.subject(fmt.Sprint("broker ", b.NodeID)), fmt.Sprintf("a bootstrap host answers, but this broker advertises %s, which fails: %s",
			address, strings.TrimPrefix(failures[i].Error(), "broker "+address+": "))).advise(mend))
	}
	if sound != nil {
		found = slices.Insert(found, 0, passed(c.subject("brokers"), "answered at their advertised addresses: "+some(sound)))
	}
	return found
}
