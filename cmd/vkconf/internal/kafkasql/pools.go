package kafkasql

import (
	"context"
	"strings"

	"github.com/vkconf/vkconf/internal/sqlscan"
)

// resourcePoolTag returns the tag of one of Vertica's statements about a resource pool, or "" for any other.
func resourcePoolTag(tokens []sqlscan.Token) string {
	r := &rewrite{tokens: tokens}
	at := func(i int, words ...string) bool { return r.skip(i, words...) > i }
	switch verb := strings.ToUpper(r.token(0).Value); {
	case r.token(0).Kind != sqlscan.Word:
	case verb == "ALTER" && at(1, "user") && at(3, "resource", "pool") && len(tokens) == 7:
		return "ALTER ROLE"
	case (verb == "CREATE" || verb == "ALTER" || verb == "DROP") && at(1, "resource", "pool"):
		return verb + " RESOURCE POOL"
	case verb == "SET" && at(r.skip(1, "session"), "resource_pool"):
		return verb
	case verb == "GRANT" || verb == "REVOKE":
		for i := range tokens {
			if at(i, "on", "resource", "pool") {
				return verb
			}
		}
	}
	return ""
}

func isResourcePool(tokens []sqlscan.Token) bool { return resourcePoolTag(tokens) != "" }

func (s *Session) skipResourcePool(_ context.Context, r *rewrite) error {
	s.notify("NOTICE", "PostgreSQL has no resource pools, so this statement does nothing")
	r.tag = resourcePoolTag(r.tokens)
	return nil
}
