package batch

// deleteHorizonBit says that compaction has put another time in place of the first record's.
const deleteHorizonBit = 1 << 6

// Timestamp returns the time, in milliseconds, of the first record batch in what was fetched
// at an offset. It reads only headers, so the batch may be cut short. It is -1 if there is none.
func Timestamp(data []byte, from int64) int64 {
	marker := int64(-1)
	for rest := raw(data); len(rest) >= recordsAt && rest[magicAt] == 2; {
		timestamp := rest.int64At(firstTimestampAt)
		if rest.has(logAppendTimeBit | deleteHorizonBit) {
			timestamp = rest.int64At(maxTimestampAt)
		}
		switch {
		case rest.next() <= from:
		case rest.count() > 0 && !rest.has(controlBit):
			return timestamp
		case marker < 0:
			marker = timestamp
		}
		size := epochAt + int64(rest.int32At(lengthAt))
		if size < recordsAt || size > int64(len(rest)) {
			break
		}
		rest = rest[size:]
	}
	return marker
}
