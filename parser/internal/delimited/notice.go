package delimited

// OnLeftOut implements [record.Noticer].
func (d *namedDecoder) OnLeftOut(notify func(path string)) { d.matcher.OnLeftOut(notify) }

// RejectLeftOut implements [record.Noticer].
func (d *namedDecoder) RejectLeftOut() { d.matcher.RejectLeftOut() }
