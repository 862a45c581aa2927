package schema

import (
	"fmt"
	"strings"
)

const controlFile = `comment = 'Config, offsets and history of vkconf, the Kafka loader'
default_version = '%d'
relocatable = false
schema = '%s'
superuser = false
`

// pg_dump leaves an extension's tables out unless they are marked. Each mark
// updates the same catalog row, so it needs a statement of its own.
const markForDump = `
DO $$
DECLARE
    member oid;
BEGIN
    FOR member IN
        SELECT c.oid FROM pg_catalog.pg_extension e
        JOIN pg_catalog.pg_depend d ON (d.refclassid, d.refobjid, d.deptype) = ('pg_extension'::regclass, e.oid, 'e')
        JOIN pg_catalog.pg_class c ON (d.classid, d.objid) = ('pg_class'::regclass, c.oid)
        WHERE e.extname = 'vkconf' AND c.relkind IN ('r', 'S')
    LOOP
        PERFORM pg_catalog.pg_extension_config_dump(member, '');
    END LOOP;
END $$;
`

// ExtensionFiles returns, by name, the files with which CREATE EXTENSION vkconf
// installs the schema. Each migration is a version of the extension.
func (s Schema) ExtensionFiles() map[string]string {
	quoted := strings.NewReplacer(`\`, `\\`, `'`, `''`, "\n", `\n`).Replace(string(s))
	files := map[string]string{"vkconf.control": fmt.Sprintf(controlFile, latestVersion(), quoted)}
	for previous, script := range migrations() {
		version := previous + 1
		name := fmt.Sprintf("vkconf--%d--%d.sql", previous, version)
		if previous == 0 {
			name = "vkconf--1.sql"
		}
		files[name] = "\\echo Use \"CREATE EXTENSION vkconf\" to load this file. \\quit\n\n" + script + "\n" + setVersion(version) + markForDump
	}
	return files
}
