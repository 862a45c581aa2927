package protobuf

import (
	"context"
	"embed"
	"encoding/base64"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/bufbuild/protocompile"
	"github.com/bufbuild/protocompile/parser"
	"github.com/bufbuild/protocompile/reporter"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/vkconf/vkconf/parser/record"
)

// imports are the files that a registry lets a schema import without a reference.
//
//go:embed imports
var imports embed.FS

// rootName is the name of a schema's own file, which no import can have by chance.
const rootName = "<schema>"

// compileSource returns the one file that a schema's text is.
func compileSource(schema *record.Schema) ([]protoreflect.FileDescriptor, error) {
	texts := map[string]string{rootName: schema.Text}
	for _, reference := range schema.References {
		texts[reference.Name] = reference.Text
	}
	resolve := func(name string) (protocompile.SearchResult, error) {
		text, given := texts[name]
		if !given {
			supplied, err := imports.ReadFile("imports/" + name)
			if err != nil {
				return protocompile.SearchResult{}, fmt.Errorf("the import %.100q is not built in, nor among the schema's references", name)
			}
			text = string(supplied)
		}
		file, err := parse(name, text)
		return protocompile.SearchResult{Proto: file}, err
	}
	compiler := protocompile.Compiler{Resolver: protocompile.WithStandardImports(protocompile.ResolverFunc(resolve))}
	files, err := compiler.Compile(context.Background(), rootName)
	if err != nil {
		return nil, fmt.Errorf("%.300q", err.Error()) // it quotes the schema raw
	}
	return []protoreflect.FileDescriptor{files[0]}, nil
}

// parse reads a file as a registry gives it out, which protoc would not always take.
func parse(name, text string) (*descriptorpb.FileDescriptorProto, error) {
	if file := serialized(text); file != nil {
		file.Name = &name
		if file.GetEdition() == descriptorpb.Edition_EDITION_2024 {
			file.Edition, file.OptionDependency = descriptorpb.Edition_EDITION_2023.Enum(), nil
		}
		return file, nil
	}
	handler := reporter.NewHandler(nil)
	tree, err := parser.Parse(name, strings.NewReader(asEdition2023(text)), handler)
	if err != nil {
		return nil, err
	}
	result, err := parser.ResultFromAST(tree, false, handler)
	if err != nil {
		return nil, err
	}
	file := result.FileDescriptorProto()
	trimOptions(file.ProtoReflect())
	return file, nil
}

// serialized reads a descriptor in base64. Some clients register that in place
// of the text, and not every registry converts it.
func serialized(text string) *descriptorpb.FileDescriptorProto {
	var file descriptorpb.FileDescriptorProto
	if data, err := base64.StdEncoding.DecodeString(text); err != nil || len(data) == 0 || proto.Unmarshal(data, &file) != nil {
		return nil
	}
	return &file
}

var (
	edition2024 = regexp.MustCompile(`\bedition\s*=\s*["']2024["']`)
	// newIn2024 is the syntax that only decides which files can see a name.
	newIn2024 = regexp.MustCompile(`\b(?:export|local)\s+((?:message|enum)\s+\w+\s*\{)|\bimport\s+option\s*["'][^"']*["']\s*;`)
)

// asEdition2023 rewrites edition 2024, which the compiler lacks, and whose messages are encoded the same.
func asEdition2023(text string) string {
	if !edition2024.MatchString(text) {
		return text
	}
	return newIn2024.ReplaceAllString(edition2024.ReplaceAllString(text, `edition = "2023"`), "$1")
}

// usefulOptions decide how a message is read, or whether its schema is valid.
var usefulOptions = []string{
	"allow_alias", "default", "json_name", "message_set_wire_format",
	"features.field_presence", "features.enum_type", "features.message_encoding", "features.json_format",
}

// trimOptions drops the other options from a descriptor and all within it.
// Connect's converter, for one, uses options that it does not import.
func trimOptions(descriptor protoreflect.Message) {
	descriptor.Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		switch {
		case field.Message() == nil:
		case field.Name() == "uninterpreted_option":
			trimList(descriptor, value.List())
		case field.IsList():
			for i := range value.List().Len() {
				trimOptions(value.List().Get(i).Message())
			}
		default:
			trimOptions(value.Message())
		}
		return true
	})
}

func trimList(options protoreflect.Message, list protoreflect.List) {
	kept := 0
	for i := range list.Len() {
		option, _ := list.Get(i).Message().Interface().(*descriptorpb.UninterpretedOption)
		var parts []string
		for _, part := range option.GetName() {
			if parts = append(parts, part.GetNamePart()); part.GetIsExtension() {
				parts = append(parts, "")
			}
		}
		switch name := strings.Join(parts, "."); {
		case name == "map_entry": // a map may be written as a repeated message with this option
			if m, ok := options.Interface().(*descriptorpb.MessageOptions); ok {
				m.MapEntry = new(option.GetIdentifierValue() == "true")
			}
		case name == "features", slices.Contains(usefulOptions, name):
			list.Set(kept, list.Get(i))
			kept++
		}
	}
	list.Truncate(kept)
}
