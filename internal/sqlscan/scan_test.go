package sqlscan

import (
	"strings"
	"testing"
)

func TestStrings(t *testing.T) {
	for literal, want := range map[string]string{
		`'a\n''b'`:                        `a\n'b`,
		`E'\b\f\n\r\t\\\'\q'`:             "\b\f\n\r\t\\'q",
		`e'\0\0011\x9\x414\xg'`:           "\x00\x011\tA4xg",
		`E'\u00e9\U0001F600\ud83d\ude00'`: "é😀😀",
		`$x$'$$\$x$`:                      `'$$\`,
	} {
		if got := At(literal, 0); got != (Token{Kind: String, End: len(literal), Value: want}) {
			t.Errorf("%s: got %+v", literal, got)
		}
	}
	for _, literal := range []string{`E'\400'`, `E'\u00e'`, `E'\ud83d'`, `E'\ud83d\u0041'`, `E'\UFFFFFFFF'`, `E'\`, `$a$ $b$`} {
		if got := At(literal, 0); got.Problem == "" {
			t.Errorf("%s: got %+v", literal, got)
		}
	}
}

func TestExcerptHidesSecretsWhereverItPoints(t *testing.T) {
	for _, text := range []string{
		`S(kafka_conf_secret='a=hunter2', b=1)`,
		`S(KAFKA_CONF_SECRET /* c */ = $$hunter2$$)`,
		`S(kafka_conf_secret 'hunter2')`,
		`S(kafka_conf_secret='it') hunter2', b=1)`,
		`S(brokers='b, kafka_conf_secret='a=hunter2')`,
		`S(brokers='b, kafka_conf_secret='a=hunter2, c='d)`,
		"S(key_secret='-----\nhunter2\n-----')",
		`S(kafka_conf='{"sasl.password": "hunter2"}')`,
		`S(kafka_conf='a=b;sasl.password=x, y=hunter2')`,
		`S(a=1) -- password=hunter2`,
		`url=https://me:hunter2@host,a=1`,
		`url='https://me:a/b@hunter2@host'`,
		`password=a)b,hunter2`,
		`CREATE ROLE r PASSWORD 'hunter2' LOGN`,
	} {
		for offset := range len(text) + 1 {
			if got := Excerpt(text, offset); strings.Contains(got, "hunt") || strings.Contains(got, "ter2") {
				t.Fatalf("%s at %d:\n%s", text, offset, got)
			}
		}
	}
}

func TestExcerptIsAWindowOfALongLine(t *testing.T) {
	got := Excerpt(strings.Repeat("a", 500)+"X"+strings.Repeat("b", 500), 500)
	want := "  ..." + strings.Repeat("a", 50) + "X" + strings.Repeat("b", 49) + "...\n" + strings.Repeat(" ", 55) + "^"
	if got != want {
		t.Errorf("got\n%s", got)
	}
}
