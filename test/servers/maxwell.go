package servers

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// Maxwell sends a server's changes to Kafka.
type Maxwell struct{ jvm }

// StartMaxwell starts Maxwell with any further settings, and waits until it reads the binary log.
func StartMaxwell(ctx context.Context, source *MariaDB, brokers []string, more map[string]string) (*Maxwell, error) {
	classpath, err := Classpath(ctx, "scripts/maxwell-pom.xml")
	if err != nil {
		return nil, err
	}
	// It needs the JavaScript engine that later versions of Java lack.
	programs, err := fetch(ctx, "scripts/conda", "openjdk", "11.0.30")
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "vkconf-maxwell-")
	if err != nil {
		return nil, err
	}
	m := &Maxwell{newJVM(dir, classpath, slices.Concat(smallJVM, []string{"-XX:TieredStopAtLevel=1"}))}
	m.java = filepath.Join(programs, "java")
	settings := map[string]string{
		"host": "127.0.0.1", "port": strconv.Itoa(source.Port), "user": source.User, "password": source.Password,
		"producer": "kafka", "kafka.bootstrap.servers": strings.Join(brokers, ","),
	}
	maps.Copy(settings, more)
	if err = m.writeProperties("config.properties", settings); err == nil {
		err = m.start("com.zendesk.maxwell.Maxwell")
	}
	if err == nil {
		err = m.await(ctx, "Maxwell", func() bool { return bytes.Contains(m.Log(), []byte("Binlog connected")) })
	}
	if err != nil {
		return nil, errors.Join(err, m.Remove())
	}
	return m, nil
}

// Failure returns an error, with the log, if Maxwell has stopped.
func (m *Maxwell) Failure() error {
	select {
	case <-m.exited:
		return fmt.Errorf("there is no Maxwell running:\n%s", m.Log())
	default:
		return nil
	}
}
