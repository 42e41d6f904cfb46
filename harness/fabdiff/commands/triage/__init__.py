"""`fabdiff triage`: from a finding to a workaround, the release, the commit and a reproducer."""
