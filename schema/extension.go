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
// installs the schema. From the first release on, each migration is a version of the extension.
func (s Schema) ExtensionFiles() map[string]string {
	quoted := strings.NewReplacer(`\`, `\\`, `'`, `''`, "\n", `\n`).Replace(string(s))
	files := map[string]string{"vkconf.control": fmt.Sprintf(controlFile, latestVersion(), quoted)}
	add := func(name string, from, to int) {
		files[name] = "\\echo Use \"CREATE EXTENSION vkconf\" to load this file. \\quit\n\n" +
			strings.Join(migrations()[from:to], "\n") + "\n" + setVersion(to) + markForDump
	}
	add(fmt.Sprintf("vkconf--%d.sql", firstRelease), 0, firstRelease)
	for from := firstRelease; from < latestVersion(); from++ {
		add(fmt.Sprintf("vkconf--%d--%d.sql", from, from+1), from, from+1)
	}
	return files
}
