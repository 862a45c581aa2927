package settings

import (
	"fmt"
	"strings"
	"testing"
)

func TestARegistryInheritsOnlyTheLoginBesideIt(t *testing.T) {
	const inherits = "schema.registry.url=https://r\nbasic.auth.credentials.source=SASL_INHERIT\n"
	const jaas = `sasl.jaas.config=a.B required username="me" password="a:b";`
	for _, kafka := range []Kafka{
		{Files: file(t, inherits+jaas)},
		{Conf: strings.ReplaceAll(inherits, "\n", ";") + "sasl.username=me", SecretConf: "sasl.password=a:b"},
	} {
		if got := fmt.Sprint(kafka.Registries()); got != "[map[basic.auth.user.info:me:a:b schema.registry.url:https://r]] <nil>" {
			t.Errorf("got %s", got)
		}
	}
	if _, err := (Kafka{Files: file(t, inherits) + "," + file(t, jaas)}).Registries(); err == nil || !strings.Contains(err.Error(), "beside it have no user name") {
		t.Errorf("got %v", err)
	}
}
