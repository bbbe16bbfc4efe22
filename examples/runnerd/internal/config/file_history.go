package config

// History says where the record of runners and jobs is kept.
type History struct {
	// Keeps it in PostgreSQL, which replicas can share. Default SQLite, in stateDir.
	Postgres *Postgres `json:"postgres"`
	// How long records last. Default 90d.
	Keep Duration `json:"keep"`
}

// Postgres says where the URL of a database is, such as postgres://user:password@host/name.
type Postgres struct {
	// The environment variable that holds the URL.
	URLEnv string `json:"urlEnv"`
	// The file that holds the URL.
	URLFile Path `json:"urlFile"`
	// The Kubernetes Secret that holds the URL.
	URLSecret *Ref `json:"urlSecret"`
}
