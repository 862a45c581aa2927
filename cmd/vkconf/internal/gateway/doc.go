// Package gateway is vkconf gateway: a PostgreSQL proxy that has [kafkasql] run
// the Kafka statements, on the client's own connection to the server.
//
// Each client has two goroutines. One relays its requests and the other the
// server's replies, both as bytes: they read little more than each message's type
// and length, from which [backlog] knows what the server has yet to answer.
//
// At a Kafka statement, the first goroutine waits until all is answered, pauses
// the second, and lends the connection to the engine. Until it resumes, it alone
// reads from the server and writes to the client. See [client.takeOver].
package gateway
