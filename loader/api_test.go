package loader_test

import (
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
)

const module = "github.com/vkconf/vkconf/"

// The API that docs/go.md shows is a lasting promise, which must not bind us to our own internals or to a Kafka or Avro library.
func TestTheDocumentedAPINamesNoPrivateType(t *testing.T) {
	private := regexp.MustCompile(`\S*(/internal/|kafka-go|franz-go|hamba)\S*`)
	for name, members := range map[string][]string{
		"loader":    {"Copy", "CopySpec", "CopyOptions", "CopyResult", "PartitionResult", "Result", "Progress", "Reject", "Counts", "DB"},
		"scheduler": {"Run", "Config", "Probe", "Standing"},
		"pipeline":  {"Connector"},
		"source":    {"Connect", "Config", "Partition"},
		"loadspec":  {"ParseCopy", "Spec", "Call", "Column", "Table"},
	} {
		public, err := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) {
			file, err := exec.CommandContext(t.Context(), "go", "list", "-export", "-f", "{{.Export}}", path).Output()
			if err != nil {
				return nil, err
			}
			return os.Open(strings.TrimSpace(string(file)))
		}).Import(module + name)
		if err != nil {
			t.Fatal(err)
		}
		for _, member := range members {
			for _, promise := range promisesOf(public.Scope().Lookup(member)) {
				if found := private.FindString(promise.String()); found != "" {
					t.Errorf("%s.%s names %s", name, member, found)
				}
			}
		}
	}
}

// promisesOf returns the types that an object shows to other packages.
func promisesOf(object types.Object) (shown []types.Type) {
	if !object.Exported() {
		return nil
	}
	shown = append(shown, types.Unalias(object.Type()))
	if _, isType := object.(*types.TypeName); !isType {
		return shown
	}
	for method := range types.NewMethodSet(types.NewPointer(object.Type())).Methods() {
		shown = append(shown, promisesOf(method.Obj())...)
	}
	structure, isStruct := object.Type().Underlying().(*types.Struct)
	if !isStruct {
		return append(shown, object.Type().Underlying())
	}
	for field := range structure.Fields() {
		shown = append(shown, promisesOf(field)...)
	}
	return shown
}
