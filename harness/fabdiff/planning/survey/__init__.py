"""Planning a survey, which screens many cells and follows up the few that moved."""
