//go:build apache

package gateway

import (
	"fmt"
	"os/exec"
	"testing"

	"github.com/vkconf/vkconf/test/sandboxtest"
	"github.com/vkconf/vkconf/test/servers"
)

func TestPgjdbc(t *testing.T) {
	f := newKafkaFixture(t)
	classpath, err := servers.Classpath(t.Context(), "scripts/pgjdbc-pom.xml")
	must(t, err)
	login := f.Conn.Config()
	url := fmt.Sprintf("jdbc:postgresql://%s/%s?user=%s&password=%s&sslmode=verify-full&sslrootcert=%s", f.address, login.Database, login.User, login.Password, file("ca.crt"))
	java := exec.CommandContext(t.Context(), "java", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData", "-cp", classpath,
		"testdata/Jdbc.java", url, f.topic.Name, f.sql("@BROKERS"))
	java.Stderr = t.Output()
	got, err := java.Output()
	const want = `executeUpdate 3, records rejected, and kept in public.t_rejects: 1
executeQuery 3
executeBatch [6, 3]
prepared 2:2 1:0 2:2 1:0 2:2 1:0 2:2
failed 22000
timed out 57014
12	118
`
	if err != nil || string(got) != want {
		t.Errorf("got %v:\n%s\nwant:\n%s", err, got, want)
	}
}

func TestPsycopg(t *testing.T) {
	f := newKafkaFixture(t)
	got := sandboxtest.Python(t, "testdata/use_psycopg.py", f.url("sslmode=verify-full", "sslrootcert="+file("ca.crt")), f.topic.Name, f.sql("@BROKERS"))
	const want = `Rows Loaded (3,) COPY 3 1
(2,) [(2,)]
(2,) [(2,)]
(2,) [(2,)]
22000
(8, 141)
`
	if string(got) != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}
