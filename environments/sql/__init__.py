"""Running an agent's SQL on its episode's own rows. docs/sql.md describes the behaviour and the limits."""
