/* Running a user's program as one trial, of which nothing is left afterwards.
 */
#ifndef AGENT_ESCORT_H
#define AGENT_ESCORT_H

#define ESCORT_NAME "fabdiff-escort"
/* Every process of a trial inherits this, on whichever node it runs. */
#define WITNESS_VARIABLE "FABDIFF_WITNESS"

/*
 * Runs `argv`, kills what it leaves behind, and writes "name value" lines on
 * its time, memory and status to the file `report`. End of input stops it:
 * first with SIGTERM, and `grace_s` later with SIGKILL.
 */
int escort(const char *report, unsigned grace_s, char **argv);

/* Kills this user's processes whose WITNESS_VARIABLE is `directory`. */
int end_witnessed(const char *directory);
/* Asks those of them that have called libfabric for their stacks. */
int ask_witnessed(const char *directory);

/* Returns once the file exists. */
int await_file(const char *path);

#endif
