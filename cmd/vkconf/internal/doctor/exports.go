package doctor

import (
	"context"
	"errors"

	"github.com/vkconf/vkconf/internal/kafka/producer"
)

// checkTransactions fences no exporter, and so cannot tell the ACL to describe an id from the one to use it.
func (d *doctor) checkTransactions(ctx context.Context, c *cluster) (found []Finding) {
	for _, e := range c.exports {
		if e.Delivery != "exactly-once" {
			continue
		}
		err := d.withTimeout(ctx, func(ctx context.Context) error {
			p, err := producer.NewTransactional(c.Cluster, e.TransactionalID, producer.Options{})
			if err != nil {
				return err
			}
			defer p.Close()
			return p.Check(ctx)
		})
		f := passed(e.Subject, "cluster "+c.name+" has coordinators for its transactional id and its group")
		switch {
		case errors.Is(err, producer.ErrNoTransactions):
			f = failed(e.Subject, err.Error()).withCommand("if they cannot be allowed, and consumers can cope with duplicates, run",
				d.tool("export", "--update", "--export", e.Name, "--delivery", "at-least-once"))
		case err != nil:
			f = warned(e.Subject, "its transactions could not be checked: "+err.Error())
		}
		found = append(found, affecting([]*user{&e.user}, f)...)
	}
	return found
}
