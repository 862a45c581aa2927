package loader_test

// modelFeature is something that a table may have.
type modelFeature struct {
	name, ddl string
	// fix runs before a replay, so that some of the rejects can load.
	fix string
	// fits is nil if any table can have it.
	fits func(*modelCase) bool
}

// The features that the choice of messages depends on.
const (
	surrogateKey          = "surrogate primary key"
	nullsNotDistinct      = "unique, nulls not distinct"
	deferrableUnique      = "deferrable unique"
	deferredUnique        = "deferred unique"
	deferredSelfReference = "deferred reference to itself"
	loggingTrigger        = "logging trigger"
	suppressingTrigger    = "suppressing trigger"
)

// strayKey and the keys after it fit no range partition.
const strayKey = 600_000

var modelPartitionings = []modelFeature{{
	name: "hash partitions", ddl: `PARTITION BY HASH (id);
		CREATE TABLE t0 PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER 0); CREATE TABLE t1 PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER 1)`,
}, {
	name: "range partitions", fits: func(c *modelCase) bool { return c.key.id == "int" }, ddl: `PARTITION BY RANGE (id);
		CREATE TABLE t0 PARTITION OF t FOR VALUES FROM (0) TO ({quarter}); CREATE TABLE t1 PARTITION OF t FOR VALUES FROM ({quarter}) TO (100000)`,
}}

func hasIntKey(c *modelCase) bool { return c.key.name == "int key" }

// modelFeatures are groups of alternatives. In messages that break none of them, a is
// below 10, b is from 14 to 19, d is positive, ref is from 1 to 3, and u and s are unique.
var modelFeatures = [][]modelFeature{{
	{name: "not null", ddl: "ALTER TABLE t ALTER a SET NOT NULL", fix: "ALTER TABLE t ALTER a DROP NOT NULL"},
	{name: "not null with a default", ddl: "ALTER TABLE t ALTER a SET NOT NULL, ALTER b SET NOT NULL, ALTER b SET DEFAULT 16"},
}, {
	{name: "constant default", ddl: "ALTER TABLE t ALTER ref SET DEFAULT 2, ALTER e SET DEFAULT 5"},
	{name: "computed default", ddl: "ALTER TABLE t ALTER ref SET DEFAULT sign(extract(epoch FROM now()))"},
}, {
	{name: "check of one column", ddl: "ALTER TABLE t ADD CONSTRAINT unlucky CHECK (b <> 13)", fix: "ALTER TABLE t DROP CONSTRAINT unlucky"},
}, {
	{name: "check of two columns", ddl: "ALTER TABLE t ADD CONSTRAINT ordered CHECK (a < b)", fix: "ALTER TABLE t DROP CONSTRAINT ordered"},
	{name: "check of a column that is not sent", ddl: "ALTER TABLE t ADD CHECK (unsent = 'first' OR a < 16)"},
}, {
	{name: "domain", ddl: "CREATE DOMAIN amount AS int CHECK (VALUE > 0); ALTER TABLE t ALTER d TYPE amount"},
	{name: "not null domain", ddl: "CREATE DOMAIN amount AS int NOT NULL DEFAULT 1 CHECK (VALUE > 0); ALTER TABLE t ALTER d TYPE amount"},
}, {
	{name: "generated column", ddl: "ALTER TABLE t ADD g int GENERATED ALWAYS AS (a + 100 / (b - 13)) STORED"},
	{name: "checked generated column", ddl: "ALTER TABLE t ADD g int GENERATED ALWAYS AS (b - a) STORED; ALTER TABLE t ADD CHECK (g > 0)"},
	{name: "unique generated column", ddl: "ALTER TABLE t ADD g int GENERATED ALWAYS AS (-u) STORED; ALTER TABLE t ADD UNIQUE ({scope}g)"},
}, {
	{name: surrogateKey}, // which is part of CREATE TABLE
}, {
	{name: "foreign key", ddl: "ALTER TABLE t ADD CONSTRAINT known FOREIGN KEY (ref) REFERENCES parent", fix: "INSERT INTO parent VALUES (9)"},
	{name: "deferred foreign key", ddl: "ALTER TABLE t ADD CONSTRAINT known FOREIGN KEY (ref) REFERENCES parent INITIALLY DEFERRED", fix: "INSERT INTO parent VALUES (9)"},
}, {
	{name: "reference to itself", fits: hasIntKey, ddl: "ALTER TABLE t ADD FOREIGN KEY (up) REFERENCES t (id)"},
	{name: deferredSelfReference, fits: hasIntKey, ddl: "ALTER TABLE t ADD FOREIGN KEY (up) REFERENCES t (id) INITIALLY DEFERRED"},
}, {
	{name: "children", ddl: "ALTER TABLE child ADD FOREIGN KEY ({key}) REFERENCES t ({key})", fix: "DELETE FROM child"},
	{name: "deferred children", ddl: "ALTER TABLE child ADD FOREIGN KEY ({key}) REFERENCES t ({key}) INITIALLY DEFERRED", fix: "DELETE FROM child"},
	{name: "children of another column", ddl: "ALTER TABLE t ADD UNIQUE ({scope}u); ALTER TABLE child ADD FOREIGN KEY ({scope}u) REFERENCES t ({scope}u)"},
	{name: "deferred children of another column", ddl: `ALTER TABLE t ADD UNIQUE ({scope}u);
		ALTER TABLE child ADD FOREIGN KEY ({scope}u) REFERENCES t ({scope}u) INITIALLY DEFERRED`},
}, {
	{name: "cascading deletes", ddl: "ALTER TABLE follower ADD FOREIGN KEY ({key}) REFERENCES t ({key}) ON DELETE CASCADE"},
	{name: "cascading updates", ddl: `ALTER TABLE t ADD UNIQUE ({scope}u);
		ALTER TABLE follower ADD FOREIGN KEY ({scope}u) REFERENCES t ({scope}u) ON UPDATE CASCADE ON DELETE CASCADE`},
}, {
	{name: "unique", ddl: "ALTER TABLE t ADD UNIQUE ({scope}u)"},
	{name: deferrableUnique, ddl: "ALTER TABLE t ADD UNIQUE ({scope}u) DEFERRABLE"},
	{name: deferredUnique, ddl: "ALTER TABLE t ADD UNIQUE ({scope}u) INITIALLY DEFERRED"},
	{name: "partial unique", ddl: "CREATE UNIQUE INDEX partial ON t ({scope}u) WHERE a < 5", fix: "DROP INDEX partial"},
}, {
	{name: "unique text", ddl: "CREATE UNIQUE INDEX named ON t ({scope}s)", fix: "DROP INDEX named"},
	{name: "unique expression", ddl: "CREATE UNIQUE INDEX named ON t ({scope}lower(s))", fix: "DROP INDEX named"},
	{name: "unique pair", ddl: "CREATE UNIQUE INDEX ON t ({scope}s, ref)"},
	{name: nullsNotDistinct, ddl: "CREATE UNIQUE INDEX ON t ({scope}s) NULLS NOT DISTINCT"},
	{name: "unique in one partition", ddl: "CREATE UNIQUE INDEX ON t1 (s)", fits: func(c *modelCase) bool { return c.partitioning.name != "" }},
}, {
	{name: loggingTrigger, ddl: `CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
			INSERT INTO log (entry) VALUES (concat_ws(' ', TG_WHEN, TG_OP, OLD.id, OLD.a, '>', NEW.id, NEW.a)); RETURN coalesce(NEW, OLD); END $$;
		CREATE TRIGGER early BEFORE INSERT OR UPDATE OR DELETE ON t FOR EACH ROW EXECUTE FUNCTION note();
		CREATE TRIGGER late AFTER INSERT OR UPDATE OR DELETE ON t FOR EACH ROW EXECUTE FUNCTION note()`},
	{name: suppressingTrigger, ddl: `CREATE FUNCTION suppress() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
			IF NEW.a = 3 OR TG_OP = 'DELETE' AND OLD.a < 3 THEN RETURN NULL; END IF; RETURN coalesce(NEW, OLD); END $$;
		CREATE TRIGGER suppress BEFORE INSERT OR UPDATE OR DELETE ON t FOR EACH ROW EXECUTE FUNCTION suppress()`},
	{name: "counting trigger", ddl: `ALTER TABLE t ADD updates int;
		CREATE FUNCTION tally() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
			IF NEW.b = 13 THEN RAISE 'unlucky'; END IF; NEW.updates = coalesce(OLD.updates, 0) + 1; RETURN NEW; END $$;
		CREATE TRIGGER tally BEFORE UPDATE ON t FOR EACH ROW EXECUTE FUNCTION tally()`, fix: "DROP TRIGGER tally ON t"},
	{name: "deferred trigger", ddl: `CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'unlucky'; END $$;
		CREATE CONSTRAINT TRIGGER refuse AFTER INSERT OR UPDATE ON t INITIALLY DEFERRED FOR EACH ROW WHEN (NEW.b = 13) EXECUTE FUNCTION refuse()`},
}}
