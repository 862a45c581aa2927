package conffile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"strings"
)

var reference = regexp.MustCompile(`\$\{(env|file):([^}]*)\}`)

// HasReference reports whether [Expand] has anything to replace.
func HasReference(text string) bool { return reference.MatchString(text) }

// IsReference reports whether the text is one reference, and no more.
func IsReference(text string) bool { return text != "" && reference.FindString(text) == text }

// Expand replaces ${env:NAME} with a variable, ${file:PATH} with a file's text
// less its last line break, and ${file:PATH:KEY} with a key of a properties file.
// It is never for text that came from a table.
func Expand(text string) (string, error) {
	var failure error
	expanded := reference.ReplaceAllStringFunc(text, func(match string) string {
		parts, read := reference.FindStringSubmatch(match), readFile
		if parts[1] == "env" {
			read = readVariable
		}
		value, err := read(parts[2])
		if err != nil {
			failure = fmt.Errorf("%s: %w", match, err)
		}
		return value
	})
	if failure != nil {
		return "", failure
	}
	return expanded, nil
}

func readVariable(name string) (string, error) {
	value, set := os.LookupEnv(strings.TrimPrefix(name, ":")) // Java allows an empty path before the name
	if !set {
		return "", errors.New("the variable is not set")
	}
	return value, nil
}

func readFile(location string) (string, error) {
	content, err := os.ReadFile(location)
	path, key, hasKey := strings.Cut(location, ":")
	if !hasKey || !errors.Is(err, fs.ErrNotExist) { // a file's name may hold a colon
		return strings.TrimSuffix(strings.TrimSuffix(string(content), "\n"), "\r"), err
	}
	entries, err := Read(path)
	value, found := entries[key]
	if err == nil && !found {
		err = errors.New("the file has no such key")
	}
	return strings.TrimSpace(value), err
}

var providerReference = regexp.MustCompile(`\$\{([^}:]+):([^}]*)\}`)

// ResolveProviders removes the config.providers of a Java client's settings, and
// respells the references to them for [Expand].
func ResolveProviders(settings map[string]string) (err error) {
	classes := map[string]string{}
	for name, value := range settings {
		if rest, found := strings.CutPrefix(name, "config.providers"); found {
			if provider, isClass := strings.CutSuffix(rest, ".class"); isClass {
				classes[strings.TrimPrefix(provider, ".")] = strings.TrimSpace(value)
			}
			delete(settings, name)
		}
	}
	for name, value := range settings {
		settings[name] = providerReference.ReplaceAllStringFunc(value, func(match string) string {
			parts := providerReference.FindStringSubmatch(match)
			switch class := classes[parts[1]]; strings.TrimPrefix(class, "org.apache.kafka.common.config.provider.") {
			case "":
			case "FileConfigProvider":
				return "${file:" + parts[2] + "}"
			case "DirectoryConfigProvider":
				return "${file:" + strings.Replace(parts[2], ":", "/", 1) + "}"
			case "EnvVarConfigProvider":
				return "${env:" + parts[2] + "}"
			default:
				err = fmt.Errorf("%s uses the config provider %s, a Java class that vkconf cannot load; write ${file:PATH} or ${env:NAME}", name, class)
			}
			return match
		})
	}
	return err
}
