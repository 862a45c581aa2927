package conffile

import (
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func file(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestRead(t *testing.T) {
	got, err := Read(file(t, "\uFEFFusername=zoë\r\n# note\r\n\r\n  dbhost : h\r\npassword=a#b=${c}\\\\\r\nempty=\r\nlast=${env:X}"))
	want := map[string]string{"username": "zoë", "dbhost": "h", "password": `a#b=${c}\`, "empty": "", "last": "${env:X}"}
	if err != nil || !maps.Equal(got, want) {
		t.Errorf("got %q, %v", got, err)
	}
	if got, err := Read(file(t, "\xff\xfea\x00=\x00\xeb\x00")); err != nil || got["a"] != "ë" {
		t.Errorf("UTF-16: got %q, %v", got, err)
	}
	for text, want := range map[string]string{"a\x00=\x00": "save it as UTF-8", `password=\uhunter`: "doubled"} {
		if _, err := Read(file(t, text)); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter") {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestExpand(t *testing.T) {
	t.Setenv("OUTER", "${env:INNER}")
	got, err := Expand("$a ${b} ${env:OUTER} ${file:" + file(t, " secret \r\n") + "}")
	if want := "$a ${b} ${env:INNER}  secret "; err != nil || got != want {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
	for _, missing := range []string{"${env:NOT_SET_AT_ALL}", "${file:" + t.TempDir() + "/none}"} {
		if _, err := Expand(missing); err == nil || !strings.Contains(err.Error(), missing) {
			t.Errorf("%s: got %v", missing, err)
		}
	}
}

func TestAReferenceToOneKeyOfAFile(t *testing.T) {
	secrets := file(t, "user=me\npassword = a:b \n")
	if err := os.WriteFile(secrets+":whole", []byte("colon"), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("NAME", "n")
	got, err := Expand("${file:" + secrets + ":user}|${file:" + secrets + ":password}|${file:" + secrets + ":whole}|${env::NAME}")
	if want := "me|a:b|colon|n"; err != nil || got != want {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
	if _, err := Expand("${file:" + secrets + ":other}"); err == nil || !strings.Contains(err.Error(), "no such key") {
		t.Errorf("got %v", err)
	}
}
