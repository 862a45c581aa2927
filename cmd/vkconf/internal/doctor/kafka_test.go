package doctor

import (
	"fmt"
	"net"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/vkconf/vkconf/test/sandboxtest"
)

func ownCluster(t *testing.T, options ...kfake.Opt) *kfake.Cluster {
	cluster, err := kfake.NewCluster(append([]kfake.Opt{kfake.NumBrokers(1), kfake.SeedTopics(2, "own")}, options...)...)
	must(t, err)
	t.Cleanup(cluster.Close)
	return cluster
}

func TestBootstrapHosts(t *testing.T) {
	r := newRig(t)
	healthy, stranger := ownCluster(t).ListenAddrs()[0], ownCluster(t, kfake.ClusterID("other")).ListenAddrs()[0]
	dead := hangsUp(t)
	r.pipelineFrom("m", dead+","+healthy+","+stranger, "own", "t")
	for _, f := range r.examine("warn cluster m, host "+dead, "fail cluster m, host "+stranger+": it is in Kafka cluster other") {
		if want := "vkconf cluster --update --cluster m --hosts " + healthy; f.Command != want {
			t.Errorf("got %s, want %s", f.Command, want)
		}
	}

	// Neither hides the fault of the table, and a password in a list stays there.
	r.Exec("DROP TABLE t; UPDATE stream_clusters SET hosts = '" + dead + "'")
	r.examine("fail cluster m, hosts: ..."+dead, "skip cluster m, brokers and topics", "fail microbatch m: table", "skip microbatch m")
	r.Exec("UPDATE stream_clusters SET hosts = 'me:" + password + "@" + healthy + "'")
	r.examine("fail cluster m, Kafka settings: ...credentials", "fail microbatch m: table", "skip microbatch m")
}

// lying is a cluster whose metadata a test may edit.
func lying(t *testing.T) (host string, edit *atomic.Pointer[func(*kmsg.MetadataResponse)]) {
	cluster := ownCluster(t, kfake.NumBrokers(2))
	must(t, cluster.MoveTopicPartition("own", 0, 0))
	must(t, cluster.MoveTopicPartition("own", 1, 1))
	truth, err := kmsg.NewPtrMetadataRequest().RequestWith(t.Context(), sandboxtest.Client(t, kgo.SeedBrokers(cluster.ListenAddrs()...)))
	must(t, err)
	edit = new(atomic.Pointer[func(*kmsg.MetadataResponse)])
	cluster.ControlKey(kmsg.Metadata.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		cluster.KeepControl()
		lie := edit.Load()
		if lie == nil {
			return nil, nil, false
		}
		response := &kmsg.MetadataResponse{Version: truth.Version}
		err := response.ReadFrom(truth.AppendTo(nil))
		response.Version = request.GetVersion()
		(*lie)(response)
		return response, err, true
	})
	return cluster.ListenAddrs()[0], edit
}

func TestAdvertisedAddresses(t *testing.T) {
	r := newRig(t)
	host, edit := lying(t)
	r.pipelineFrom("m", host, "own", "t")
	stranger := ownCluster(t, kfake.ClusterID("other")).ListenAddrs()[0]
	for address, want := range map[string][2]string{
		"kafka.invalid:9092": {"lookup kafka.invalid", "/etc/hosts"},
		hangsUp(t):           {"closed the connection", "advertised.listeners"},
		stranger:             {"another cluster", "advertised.listeners"},
	} {
		edit.Store(new(func(m *kmsg.MetadataResponse) {
			for i := range m.Brokers {
				if b := &m.Brokers[i]; b.NodeID == 1 {
					name, digits, _ := net.SplitHostPort(address)
					port, _ := strconv.Atoi(digits)
					b.Host, b.Port = name, int32(port)
				}
			}
		}))
		f := r.examine("fail cluster m, broker 1: a bootstrap host answers, but this broker advertises "+address+"..."+want[0], "skip cluster m, topic own")[0]
		if !strings.Contains(f.Fix, want[1]) {
			t.Errorf("the fix for %s is: %s", address, f.Fix)
		}
	}
	edit.Store(new(func(m *kmsg.MetadataResponse) { m.Topics[0].Partitions[1].Leader = -1 }))
	r.examine("fail cluster m, topic own: these partitions have no leader")
	edit.Store(nil)
	r.examine()
}

func TestTopicThatMayNotBeRead(t *testing.T) {
	r := newRig(t)
	describe := kfake.ACL{Resource: kmsg.ACLResourceTypeTopic, Name: "own", Pattern: kmsg.ACLResourcePatternTypeLiteral, Operation: kmsg.ACLOperationDescribe, Allow: true}
	hosts := ownCluster(t, kfake.EnableSASL(), kfake.EnableACLs(), kfake.Superuser("PLAIN", "root", "root"),
		kfake.User("PLAIN", "looker", password, describe), kfake.User("PLAIN", "nobody", password)).ListenAddrs()
	r.pipelineFrom("m", hosts[0], "own", "t")
	login := func(user, password string) {
		r.settings = map[string]string{"security.protocol": "SASL_PLAINTEXT", "sasl.mechanism": "PLAIN", "sasl.username": user, "sasl.password": password}
	}
	login("looker", password+"!")
	r.examine("fail cluster m, hosts", "skip cluster m")

	admin := kadm.NewClient(sandboxtest.Client(t, kgo.SeedBrokers(hosts...), kgo.SASL(plain.Auth{User: "root", Pass: "root"}.AsMechanism())))
	for _, user := range []string{"looker", "nobody"} {
		login(user, password)
		got := r.examine("fail cluster m, topic own: this login may not read it")[0].Command
		if want := "--add --allow-principal User:NAME --operation Read --topic own"; !strings.HasSuffix(got, want) {
			t.Errorf("got %s, want one that ends in %s", got, want)
		}
		_, err := admin.CreateACLs(t.Context(), kadm.NewACLs().Allow("User:"+user).AllowHosts("*").Topics("own").ResourcePatternType(kadm.ACLPatternLiteral).Operations(kadm.OpRead))
		must(t, err)
		r.examine()
	}
}

func TestPatterns(t *testing.T) {
	r := newRig(t)
	r.pipelineFrom("m", ownCluster(t).ListenAddrs()[0], "ow", "t", "topic_pattern => true")
	r.examine("warn microbatch m: it reads no topic")
	r.Exec("UPDATE stream_sources SET topic_pattern = 'ow.'; INSERT INTO stream_offsets SELECT id, 'own', 1, 7 FROM stream_microbatches")
	r.examine("fail microbatch m, topic own: partition own|1: offsets 0 to 6 are lost")
	r.Exec("UPDATE stream_microbatches SET on_data_loss = 'continue'")
	r.examine("warn microbatch m, topic own")
}

func TestRegistries(t *testing.T) {
	r := newRig(t)
	server := srfake.New(srfake.WithAuth("Bearer " + password))
	t.Cleanup(server.Close)
	server.SeedSchema("orders", 1, 1, sr.Schema{Schema: `"int"`})
	avro := func(name, parameters string, args ...any) {
		parameters = strings.ReplaceAll(fmt.Sprintf(parameters, args...), "'", "''")
		r.pipeline(name, "t", "parser => 'KafkaAvroParser'", "parser_parameters => '"+parameters+"'")
	}
	const login = "schema_registry_url='%s', schema_registry_token='" + password + "%s'"
	avro("a", login, server.URL(), "")
	avro("b", login+", schema_registry_subject='orders', schema_registry_version=1", server.URL(), "")
	r.examine()
	avro("c", login, server.URL(), "!")
	avro("d", login+", schema_registry_subject='odrers', schema_registry_version=1", server.URL(), "")
	dead := hangsUp(t)
	avro("e", "schema_registry_url='http://me:%s@%s'", password, dead)
	avro("f", "schema_registry_url='http://me:%s@%s'", password, dead)
	r.examine("fail registry of microbatch c: ...refused the login", `fail registry of microbatch d: ...does not have version 1 of subject "odrers"`,
		"fail registry of microbatch e, microbatch f: cannot reach")
}
