package parser

// HasKeyFormat reports whether key_format is given.
func (p *Parser) HasKeyFormat() bool { return p.keys.IsGiven() }

// KeyFields returns the columns that take their values from the message's key where a record lacks them.
func (p *Parser) KeyFields() []string { return p.keys.Fields }
