package kafka

import (
	"fmt"
	"regexp"
)

var topicName = regexp.MustCompile(`^[\w.-]{1,249}$`)

// CheckTopicName refuses a name that Kafka would refuse.
func CheckTopicName(name string) error {
	if !topicName.MatchString(name) {
		return fmt.Errorf("%.300q is not a valid topic name: use 1 to 249 letters, digits, '.', '_' and '-'", name)
	}
	return nil
}
