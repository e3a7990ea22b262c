"""Running agents on suites, reports, audits and exports."""
