package pg

import (
	"cmp"

	"github.com/jackc/pgx/v5"
)

// ForClients returns the settings with which other people log in through the
// process: where the server is, and how to verify it. They have nothing of the
// process's own login or session. The names are those that the process would use.
func (o Options) ForClients() (_ *pgx.ConnConfig, role, database string, _ error) {
	pool, err := o.config()
	if err != nil {
		return nil, "", "", err
	}
	config := pool.ConnConfig
	role, database = config.User, cmp.Or(config.Database, config.User)
	config.User, config.Password, config.Database, config.RuntimeParams = "", "", "", nil
	config.SSLCertMode = "disable"
	config.StatementCacheCapacity, config.DescriptionCacheCapacity = 0, 0
	return config, role, database, nil
}
