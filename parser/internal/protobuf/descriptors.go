package protobuf

import (
	"encoding/base64"
	"errors"
	"fmt"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/vkconf/vkconf/internal/params"
)

var errNoDescriptorSet = errors.New("it must be the set itself in base64, and not a file's name: " +
	"protoc --include_imports --descriptor_set_out=/dev/stdout FILE.proto | base64")

// readDescriptorSet returns a set's files in its own order, which has imports first.
func readDescriptorSet(text string) (files []protoreflect.FileDescriptor, err error) {
	var set descriptorpb.FileDescriptorSet
	data, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(text), ""))
	if err != nil || proto.Unmarshal(data, &set) != nil || len(set.File) == 0 {
		return nil, errNoDescriptorSet
	}
	linked, err := protodesc.NewFiles(&set)
	if err != nil {
		return nil, fmt.Errorf("%w; write it with protoc --include_imports", err)
	}
	for _, listed := range set.File {
		file, err := linked.FindFileByPath(listed.GetName())
		if err != nil {
			return nil, err
		}
		files = append(files, file)
	}
	return files, nil
}

// findType returns the type of that name or, for no name, the last file's only one.
func findType(files []protoreflect.FileDescriptor, name string) (protoreflect.MessageDescriptor, error) {
	if last := files[len(files)-1].Messages(); name == "" && last.Len() == 1 {
		return last.Get(0), nil
	}
	var all []protoreflect.MessageDescriptor
	for _, file := range files {
		all = appendTypes(all, file.Messages())
	}
	var known []string
	for _, m := range all {
		if string(m.FullName()) == strings.TrimPrefix(name, ".") {
			return m, nil
		}
		if m.ParentFile().Package() != "google.protobuf" {
			known = append(known, string(m.FullName()))
		}
	}
	if name == "" {
		return nil, fmt.Errorf("message_type must say which type the messages have: %.500s", strings.Join(known, ", "))
	}
	return nil, params.Unknown("message_type", name, known)
}

func appendTypes(all []protoreflect.MessageDescriptor, messages protoreflect.MessageDescriptors) []protoreflect.MessageDescriptor {
	for i := range messages.Len() {
		if m := messages.Get(i); !m.IsMapEntry() {
			all = appendTypes(append(all, m), m.Messages())
		}
	}
	return all
}

// typeAt follows message indexes, or returns nil if they lead to no type.
// Java's serializer does not count the types that stand for maps; others do.
func typeAt(file protoreflect.FileDescriptor, indexes []int64, countMaps bool) (found protoreflect.MessageDescriptor) {
	level := file.Messages()
	for _, index := range indexes {
		found = nil
		for i := 0; i < level.Len() && found == nil; i++ {
			if m := level.Get(i); countMaps || !m.IsMapEntry() {
				if index--; index == -1 {
					found = m
				}
			}
		}
		if found == nil || found.IsMapEntry() {
			return nil
		}
		level = found.Messages()
	}
	return found
}
