package admin

import "github.com/vkconf/vkconf/cmd/vkconf/internal/kafkaconn"

// Connector is the former name of [kafkaconn.Connector].
type Connector = kafkaconn.Connector
