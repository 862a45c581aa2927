package parquet

import (
	"strings"

	"github.com/parquet-go/parquet-go/deprecated"
	meta "github.com/parquet-go/parquet-go/format"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/parser/internal/format"
	"github.com/vkconf/vkconf/parser/internal/names"
	"github.com/vkconf/vkconf/parser/record"
)

type shape uint8

const (
	scalarShape shape = iota
	structShape
	listShape
	mapShape // a list whose item is a struct of a key and a value
)

// node is a type, without the groups that Parquet wraps lists and maps in.
type node struct {
	shape    shape
	optional bool
	// def is the definition level at which it is not null, and rep the repetition level of a list's later items.
	def, rep int
	// Its values are in the columns from first up to end.
	first, end int

	scalar
	item    *node
	fields  []*node
	members names.Members
	variant bool
}

// schema is a file's schema. It frames one row of it.
type schema struct {
	root      *node
	columns   []column
	elements  []meta.SchemaElement
	createdBy string
	spark     []meta.KeyValue
}

// column is a leaf of the schema.
type column struct {
	*node
	path []string
}

func (c column) name() fault.Public { return fault.Public(strings.Join(c.path, ".")) }

// element is one of the footer's, with its children.
type element struct {
	*meta.SchemaElement
	children []*element
	parent   *element
}

var errSchemaTree = fault.New("its schema is not a tree of columns")

func newSchema(footer *meta.FileMetaData) (*schema, error) {
	s := &schema{elements: footer.Schema, createdBy: footer.CreatedBy, spark: sparkKeys(footer.KeyValueMetadata)}
	rest := s.elements
	root, err := cutElement(&rest, nil, 0)
	if err != nil {
		return nil, err
	}
	if len(rest) > 0 {
		return nil, errSchemaTree
	}
	s.root, err = s.structOf(root, 0, 0)
	return s, err
}

// cutElement takes one subtree from a list that is in depth-first order.
func cutElement(rest *[]meta.SchemaElement, parent *element, depth int) (*element, error) {
	if depth > record.MaxDepth {
		return nil, format.ErrTooDeep
	}
	if len(*rest) == 0 {
		return nil, errSchemaTree
	}
	e := &element{SchemaElement: &(*rest)[0], parent: parent}
	*rest = (*rest)[1:]
	if isGroup := e.NumChildren.V > 0; isGroup == e.Type.Valid && (parent != nil || isGroup) {
		return nil, errSchemaTree
	}
	for range e.NumChildren.V {
		child, err := cutElement(rest, e, depth+1)
		if err != nil {
			return nil, err
		}
		e.children = append(e.children, child)
	}
	return e, nil
}

func (e *element) path() []string {
	if e.parent == nil {
		return nil
	}
	return append(e.parent.path(), e.Name)
}

func (e *element) repeated() bool { return e.RepetitionType.V == meta.Repeated }

// converted reports whether the element has an annotation of the older kind.
func (e *element) converted(t deprecated.ConvertedType) bool {
	return e.ConvertedType.Valid && e.ConvertedType.V == t
}

// field compiles an element with its repetition, under a parent at these levels.
func (s *schema) field(e *element, def, rep int) (*node, error) {
	switch e.RepetitionType.V {
	case meta.Required:
		return s.typeOf(e, def, rep)
	case meta.Repeated:
		return listOf(listShape, s.typeOf, e, def, rep)
	case meta.Optional:
		n, err := s.typeOf(e, def+1, rep)
		if err == nil {
			n.optional = true
		}
		return n, err
	default:
		return nil, errSchemaTree
	}
}

// typeOf compiles an element without its repetition. It follows the
// backward-compatibility rules for lists and maps in Parquet's LogicalTypes.md.
func (s *schema) typeOf(e *element, def, rep int) (*node, error) {
	if len(e.children) == 0 {
		return s.leaf(e, def, rep)
	}
	_, isList := e.LogicalType.Value.(*meta.ListType)
	_, isMap := e.LogicalType.Value.(*meta.MapType)
	isList = isList || e.converted(deprecated.List)
	isMap = isMap || e.converted(deprecated.Map) || e.converted(deprecated.MapKeyValue)
	switch inner := e.children[0]; {
	case len(e.children) > 1 || !inner.repeated() || !isList && !isMap:
		return s.structOf(e, def, rep)
	case isMap && len(inner.children) == 2:
		return listOf(mapShape, s.structOf, inner, def, rep)
	case len(inner.children) != 1 || inner.children[0].repeated() || inner.Name == "array" || inner.Name == e.Name+"_tuple":
		return listOf(listShape, s.typeOf, inner, def, rep)
	default: // also a map with no values
		return listOf(listShape, s.field, inner.children[0], def, rep)
	}
}

func listOf(shape shape, compile func(e *element, def, rep int) (*node, error), e *element, def, rep int) (*node, error) {
	item, err := compile(e, def+1, rep+1)
	if err != nil {
		return nil, err
	}
	return &node{shape: shape, def: def, rep: rep + 1, first: item.first, end: item.end, item: item}, nil
}

func (s *schema) structOf(e *element, def, rep int) (*node, error) {
	n := &node{shape: structShape, def: def, first: len(s.columns)}
	_, n.variant = e.LogicalType.Value.(*meta.VariantType)
	for _, child := range e.children {
		f, err := s.field(child, def, rep)
		if err != nil {
			return nil, err
		}
		n.fields, n.members.Names = append(n.fields, f), append(n.members.Names, []byte(child.Name))
	}
	n.end = len(s.columns)
	return n, nil
}

// maxColumns is ten times what a table can have.
const maxColumns = 16_000

func (s *schema) leaf(e *element, def, rep int) (*node, error) {
	if len(s.columns) == maxColumns {
		return nil, fault.TooLarge.Errorf("it has more than the limit of %d columns", maxColumns)
	}
	n := &node{def: def, rep: rep, first: len(s.columns), end: len(s.columns) + 1}
	c := column{n, e.path()}
	var valid bool
	if n.scalar, valid = scalarOf(e, s.createdBy); !valid {
		return nil, fault.Errorf("column %.64q has no valid type", c.name())
	}
	if s.isJulian(&n.scalar) {
		n.conversion = fromJulian
	}
	s.columns = append(s.columns, c)
	return n, nil
}
