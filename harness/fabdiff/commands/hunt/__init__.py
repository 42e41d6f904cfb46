"""Starting one cell many times, to catch the start that collapses."""
