package column

import (
	"encoding/binary"
	"encoding/hex"
	"math"
	"strconv"

	"github.com/jackc/pgx/v5/pgtype"
)

// Debezium sends PostGIS's and MySQL's geometries, and most of PostgreSQL's own, as a struct that holds WKB.

var (
	geometryKeys  = []string{"wkb", "srid", "x", "y", "extensions"}
	extensionKeys = []string{"type", "closed"}
	circleKeys    = []string{"center", "radius"}
	lineKeys      = []string{"a", "b", "c"}
)

// WKB begins with its byte order and its type. PostGIS's extended form flags an SRID in the type, and puts it next.
const (
	wkbHeader                 = 5
	wkbHasSRID                = 1 << 29
	wkbLineString, wkbPolygon = 2, 3
)

type wkbOrder interface {
	binary.ByteOrder
	binary.AppendByteOrder
}

// geometry is the struct that was read last.
type geometry struct {
	reader                 jsonReader
	wkb                    []byte
	order                  wkbOrder
	srid, x, y, extensions rawJSON
}

func (g *geometry) read(text []byte) (ok bool) {
	var p [5]rawJSON
	if !g.reader.members(text, geometryKeys, p[:]) || !p[0].isString() {
		return false
	}
	g.srid, g.x, g.y, g.extensions = p[1], p[2], p[3], p[4]
	// A schema has turned the bytes into hex. Without one they are still base64.
	if wkb := p[0].text(); hasWord(wkb, `\\x`) {
		g.wkb, ok = decodeHex(g.wkb[:0], wkb[1:])
	} else {
		g.wkb, ok = decodeBase64(g.wkb[:0], wkb)
	}
	if !ok || len(g.wkb) < wkbHeader || g.wkb[0] > 1 {
		return false
	}
	g.order = [...]wkbOrder{binary.BigEndian, binary.LittleEndian}[g.wkb[0]]
	return true
}

// appendEWKB appends what PostGIS's types read.
func (g *geometry) appendEWKB(buf, text []byte) ([]byte, bool) {
	if !g.read(text) {
		return buf, false
	}
	kind := g.order.Uint32(g.wkb[1:])
	if g.srid.isNull() || kind&wkbHasSRID != 0 {
		return hex.AppendEncode(buf, g.wkb), true
	}
	srid, ok := plainInteger(g.srid)
	end := len(g.wkb)
	g.wkb = g.order.AppendUint32(g.order.AppendUint32(append(g.wkb, g.wkb[0]), kind|wkbHasSRID), uint32(srid))
	return hex.AppendEncode(hex.AppendEncode(buf, g.wkb[end:]), g.wkb[wkbHeader:end]), ok && srid >= 0 && srid <= math.MaxInt32
}

// appendPoint refuses a point with an SRID, which the type would lose.
func (g *geometry) appendPoint(buf, text []byte) ([]byte, bool) {
	if !g.read(text) || g.x.isNull() || g.y.isNull() || !g.srid.isNull() && string(g.srid) != "0" {
		return buf, false
	}
	return append(append(append(append(append(buf, '('), g.x.text()...), ','), g.y.text()...), ')'), true
}

func (g *geometry) appendCircle(buf, text []byte) (_ []byte, ok bool) {
	var p [2]rawJSON
	if !g.reader.members(text, circleKeys, p[:]) || p[1].isNull() {
		return buf, false
	}
	buf, ok = g.appendPoint(append(buf, '<'), p[0])
	return append(append(append(buf, ','), p[1].text()...), '>'), ok
}

func (g *geometry) appendLine(buf, text []byte) ([]byte, bool) {
	var p [3]rawJSON
	ok := g.reader.members(text, lineKeys, p[:])
	for i, coefficient := range p {
		buf, ok = append(append(buf, "{,,"[i]), coefficient.text()...), ok && !coefficient.isNull()
	}
	return append(buf, '}'), ok
}

// shapeNames are what the struct calls the types that it has no fields for.
var shapeNames = map[uint32]string{pgtype.BoxOID: "box", pgtype.LsegOID: "lseg", pgtype.PathOID: "path", pgtype.PolygonOID: "polygon"}

const vertexSize = 16

// appendShape appends one of those types, if that is what the struct holds.
func (g *geometry) appendShape(buf, text []byte, oid uint32) ([]byte, bool) {
	var p [2]rawJSON
	if !g.read(text) || !g.reader.members(g.extensions, extensionKeys, p[:]) || string(p[0].text()) != shapeNames[oid] {
		return buf, false
	}
	vertices, step, brackets := g.vertices(), vertexSize, "()"
	switch {
	case len(vertices) == 0, oid == pgtype.BoxOID && len(vertices) != 5*vertexSize:
		return buf, false
	case oid == pgtype.BoxOID: // a ring, of which two opposite corners are enough
		vertices, step = vertices[:3*vertexSize], 2*vertexSize
	case oid == pgtype.PolygonOID && len(vertices) > vertexSize: // a ring ends where it began
		vertices = vertices[:len(vertices)-vertexSize]
	case oid == pgtype.PathOID && string(p[1].text()) != "true":
		brackets = "[]"
	}
	for i, opening := 0, brackets[0]; i < len(vertices); i, opening = i+step, ',' {
		buf = strconv.AppendFloat(append(buf, opening, '('), math.Float64frombits(g.order.Uint64(vertices[i:])), 'g', -1, 64)
		buf = append(strconv.AppendFloat(append(buf, ','), math.Float64frombits(g.order.Uint64(vertices[i+8:])), 'g', -1, 64), ')')
	}
	return append(buf, brackets[1]), true
}

// vertices returns the coordinates of a line string, or of a polygon with one ring. It is nil for anything else.
func (g *geometry) vertices() []byte {
	kind, rest := g.order.Uint32(g.wkb[1:]), g.wkb[wkbHeader:]
	if kind == wkbPolygon && len(rest) >= 4 && g.order.Uint32(rest) == 1 {
		kind, rest = wkbLineString, rest[4:]
	}
	if kind != wkbLineString || len(rest) < 4 || uint64(len(rest)-4) != uint64(g.order.Uint32(rest))*vertexSize {
		return nil
	}
	return rest[4:]
}
