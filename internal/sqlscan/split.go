package sqlscan

// Split returns the statements of a query, as the server would find them. Each
// keeps the comments before it, which may be hints. A quote or a comment that is
// never closed is part of the last.
func Split(query string) (statements []Statement) {
	var nest nesting
	position, start, end := Position{1, 1}, 0, 0
	for token := At(query, 0); ; token = At(query, token.End) {
		if token.Kind != End && (!token.Is(";") || nest.parentheses > 0 || nest.blocks > 0) {
			end = token.End
			nest.step(token)
			continue
		}
		if end > start {
			statements = append(statements, Statement{Text: query[start:end], Start: position})
		}
		if token.Kind == End {
			return statements
		}
		nest, position, start = nesting{}, position.After(query[start:token.End]), token.End
	}
}
