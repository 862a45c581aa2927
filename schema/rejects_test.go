package schema_test

import (
	"strings"
	"testing"

	"github.com/vkconf/vkconf/schema"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

func drop(t *testing.T, s schema.Schema, db *sandboxtest.Database) error {
	t.Helper()
	_, err := s.Drop(t.Context(), db.Conn)
	return err
}

func TestOldRejectsOutliveAnUpgrade(t *testing.T) {
	db := sandboxtest.NewDatabase(t)
	roles := strings.NewReplacer("OWNER_", sandboxtest.Name("owner"), "OPERATOR_", sandboxtest.Name("operator"), "OTHER_", sandboxtest.Name("other"))
	exec := func(sql string) { t.Helper(); db.Exec(roles.Replace(sql)) }
	exec(`CREATE ROLE "OWNER_"; CREATE ROLE "OPERATOR_"; CREATE ROLE "OTHER_"; GRANT CREATE ON SCHEMA public TO PUBLIC;
		CREATE PUBLICATION everything FOR ALL TABLES; CREATE SCHEMA stream_config AUTHORIZATION "OWNER_";
		SET ROLE "OWNER_"; SET search_path = stream_config, pg_temp`)
	_, released, _ := strings.Cut(schema.Default.ExtensionFiles()["vkconf--7.sql"], "\n")
	db.Exec(released)
	exec(`ALTER DEFAULT PRIVILEGES IN SCHEMA public GRANT SELECT ON TABLES TO PUBLIC;
		SELECT add_operator('"OPERATOR_"'); CREATE TABLE public.t (n int); CREATE TABLE public.u (n int);
		SELECT create_pipeline('p', 'kafka', 'a', 'public.t', rejection_table => 'ours', where_clause => 'n > 0');
		SELECT create_pipeline('q', 'kafka', 'b', 'public.u', rejection_table => 'theirs');
		UPDATE stream_microbatch_state SET first_started_at = '2020-01-01';
		INSERT INTO public.ours (microbatch, statement_id, rejected_at, rejected_data) VALUES ('p', 1, '2021-01-01', 'own'), ('p', 1, '2019-01-01', 'of a dropped one');
		INSERT INTO public.theirs (microbatch, statement_id, rejected_at, rejected_data) VALUES ('q', 1, '2021-01-01', 'own');
		RESET ROLE; ALTER TABLE public.theirs OWNER TO "OTHER_"; GRANT SELECT, INSERT, DELETE ON public.theirs TO "OWNER_"; SET ROLE "OWNER_"`)

	if err := schema.Default.Upgrade(t.Context(), db.Conn); err != nil {
		t.Fatal(err)
	}
	db.Expect("SELECT jsonb_array_length(sql_authors -> 'where_clause') FROM stream_microbatches WHERE id = 1", "2")
	db.Expect(roles.Replace(`SELECT relname FROM pg_class WHERE (relnamespace = 'stream_config'::regnamespace OR relname = 'ours')
		AND CASE WHEN relkind IN ('r', 'v') THEN NOT has_table_privilege('OPERATOR_', oid, 'DELETE') END`))
	db.Expect("SELECT has_table_privilege('public', 'public.ours', 'SELECT')", "f")

	// They stay its own through a rename, even where their name cannot be changed.
	db.Exec("UPDATE stream_microbatches SET microbatch = microbatch || '2'")
	db.Expect("SELECT microbatch, rejected_data FROM public.ours WHERE "+db.Query("SELECT _own_rejects(1)"), "p2|own")
	db.Expect("SELECT microbatch, rejected_data FROM public.theirs WHERE "+db.Query("SELECT _own_rejects(2)"), "q|own")

	const move = "UPDATE stream_microbatches SET rejection_table = NULL"
	_, err := db.Conn.Exec(t.Context(), move)
	expectError(t, err, "the rejects of microbatch q2 cannot be moved out of public.theirs")
	db.Exec("RESET ROLE; " + move)
	db.Expect("SELECT microbatch, rejected_data FROM stream_rejects ORDER BY 1", "p2|own", "q2|own")
}
