"""`fabdiff report`: open what any command stored, and write it up."""
