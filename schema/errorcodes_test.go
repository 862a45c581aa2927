package schema_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/vkconf/vkconf/schema"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

const selectCodes = "SELECT rejected_data, error_code, error_column, error_constraint FROM "

func TestRejectsKeepTheirCodesWhenTheyMove(t *testing.T) {
	db := configured(t)
	db.Exec(`CREATE TABLE public.moved (n int); SELECT create_pipeline('moving', 'kafka', 'moving', 'public.moved');
		CREATE TABLE public.old (LIKE stream_rejects); ALTER TABLE public.old DROP error_code, DROP error_column, DROP error_constraint;
		INSERT INTO stream_rejects (microbatch, rejected_data, error_code, error_column, error_constraint) VALUES ('moving', '-1', 'check_violation', 'n', 'positive')`)
	moveTo := func(table string) {
		db.Exec("UPDATE stream_microbatches SET rejection_table = " + table + " WHERE microbatch = 'moving'")
	}

	moveTo("'new'")
	db.Expect(selectCodes+"public.new", "-1|check_violation|n|positive")
	moveTo("'old'")
	db.Expect("SELECT rejected_data FROM public.old", "-1")
	moveTo("NULL")
	db.Expect(selectCodes+"stream_rejects", "-1|NULL|NULL|NULL")
}

func TestStatusAndEventsShowACode(t *testing.T) {
	db := configured(t)
	db.Exec(`CREATE TABLE public.failing (n int); SELECT create_pipeline('failing', 'kafka', 'failing', 'public.failing');
		UPDATE stream_microbatch_state SET last_error = 'gone', error_code = 'missing_table';
		SELECT _log_event('ERROR', NULL, 'a', NULL, 'missing_table'), _log_event('INFO', NULL, 'b', NULL), _log_event('INFO', NULL, 'c', NULL, '')`)
	db.Expect("SELECT DISTINCT error_code FROM stream_status", "missing_table")
	db.Expect("SELECT error_code FROM stream_events ORDER BY message", "missing_table", "NULL", "NULL")
	db.Exec("UPDATE stream_microbatch_state SET last_error = NULL")
	db.Expect("SELECT DISTINCT error_code FROM stream_status", "NULL")
}

func TestAnUpgradeAddsTheErrorColumnsWhereItMay(t *testing.T) {
	owner, other := sandboxtest.Name("owner"), sandboxtest.Name("other")
	_, released, _ := strings.Cut(schema.Default.ExtensionFiles()["vkconf--7.sql"], "\n")
	db := sandboxtest.NewDatabase(t, fmt.Sprintf(`CREATE ROLE %[1]s; CREATE ROLE %[2]s; GRANT CREATE ON SCHEMA public TO PUBLIC;
		CREATE SCHEMA stream_config AUTHORIZATION %[1]s; SET ROLE %[1]s; SET search_path = stream_config, pg_temp`, owner, other), released)
	for _, name := range []string{"ours", "theirs", "clashing", "triggered"} {
		db.Exec(fmt.Sprintf("CREATE TABLE public.to_%s (n int); SELECT create_pipeline('%[1]s', 'kafka', '%[1]s', 'public.to_%[1]s', rejection_table => '%[1]s')", name))
	}
	db.Exec(fmt.Sprintf(`ALTER TABLE public.clashing ADD error_column int;
		CREATE TRIGGER own BEFORE UPDATE ON public.triggered FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger();
		RESET ROLE; ALTER TABLE public.theirs OWNER TO %s; SET ROLE %s`, other, owner))

	if err := schema.Default.Upgrade(t.Context(), db.Conn); err != nil {
		t.Fatal(err)
	}
	db.Expect("SELECT attrelid::regclass::text FROM pg_attribute WHERE attname = 'row_key' ORDER BY 1", "public.ours", "stream_rejects")
}
