/* Shows the harness a node's /proc and /sys. */
#ifndef AGENT_DUMP_H
#define AGENT_DUMP_H

/*
 * For each path that matches a glob pattern, prints "PATH\0REAL PATH\0LENGTH\0"
 * and that many bytes of it. A directory or unreadable file has none.
 */
int dump_files(char **patterns);

#endif
