package servers

// URL is the address of the worker's REST API.
func (c *Connect) URL() string { return c.address }
