package kafka

// Lender lets a public type that embeds it share its [Client] with the rest of
// this module, and with nobody else.
type Lender struct{ lent *Client }

// Lend wraps a client.
func Lend(client *Client) Lender { return Lender{client} }

func (l Lender) lend() *Client { return l.lent }

// Borrow returns the client of whatever embeds a [Lender]. Its owner closes it.
func Borrow(owner interface{ lend() *Client }) *Client { return owner.lend() }
