//go:build apache

package kafkatool_test

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/vkconf/vkconf/test/sandboxtest"
)

func run(t *testing.T, input, program string, args ...string) string {
	t.Helper()
	var complaints strings.Builder
	command := exec.CommandContext(t.Context(), program, args...)
	command.Stdin, command.Stderr = strings.NewReader(input), &complaints
	printed, err := command.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", program, err, &complaints)
	}
	return string(printed)
}

func runJava(t *testing.T, input, class, propertyFlag string, properties []string, args ...string) string {
	t.Helper()
	for _, property := range properties {
		args = append(args, propertyFlag, property)
	}
	return run(t, input, "java", append([]string{
		"-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Dfile.encoding=UTF-8", "-cp", os.Getenv("VKCONF_KAFKA_CLASSPATH"),
		"org.apache.kafka.tools." + class, "--bootstrap-server", sandboxtest.Brokers(t)[0],
	}, args...)...)
}

func TestKcatAndJavaAgree(t *testing.T) {
	const partitions = 7
	ours, javas := sandboxtest.NewTopic(t, partitions).Name, sandboxtest.NewTopic(t, partitions).Name
	parse := []string{"parse.key=true", "parse.headers=true", "null.marker=NULL"}
	var all strings.Builder
	for _, codec := range []string{"none", "gzip", "snappy", "lz4", "zstd"} {
		lines := fmt.Sprintf("NULL\t%[1]s\tNULL\nempty:,null:NULL\t\t\ntwice:1,twice:2:3\tlong\t%s\r\n", codec, strings.Repeat(codec+"\t", 20_000))
		for i := range 200 {
			lines += fmt.Sprintf("codec:%s\t%s%d\tvalue %[3]d\n", codec, strings.Repeat("ké€", i%5), i)
		}
		p := to(ours, parse...)
		p.Compression = codec
		must(t, newTool(t).produce(lines, p))
		all.WriteString(lines)
	}
	count := strings.Count(all.String(), "\n")
	runJava(t, all.String(), "ConsoleProducer", "--reader-property", parse, "--topic", javas)

	// kcat finds the same bytes at the same partition and offset, whoever wrote them. A null's length is -1.
	kcat := func(topic string) string {
		return sorted(run(t, "", "kcat", "-C", "-e", "-b", sandboxtest.Brokers(t)[0], "-t", topic, "-X", "check.crcs=true", "-f", `%p %o [%h] %K %k %S %s\n`))
	}
	read := kcat(ours)
	expectText(t, read, kcat(javas))
	if strings.Count(read, "\n") != count || !strings.Contains(read, "[] 4 zstd -1 \n") || !strings.Contains(read, fmt.Sprint("\n", partitions-1, " 0 [")) {
		t.Errorf("kcat did not read %d messages, with tombstones, from all partitions:\n%.2000s", count, read)
	}

	// Java's consumer reads them too, and prints them as consume does.
	show := []string{"print.timestamp=true", "print.partition=true", "print.offset=true", "print.headers=true", "print.key=true"}
	printed := runJava(t, "", "consumer.ConsoleConsumer", "--formatter-property", show, "--topic", ours, "--from-beginning", "--max-messages", fmt.Sprint(count))
	expectText(t, sorted(newTool(t).consume(allOf(ours, show...))), sorted(printed))
}
