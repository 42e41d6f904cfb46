/*
 * A streaming JSON writer. Cluster nodes have a compiler and libfabric but
 * seldom a JSON library's headers, and the benchmark never parses JSON.
 * The key is NULL for the outermost value and inside arrays.
 */
#ifndef BENCH_JSON_H
#define BENCH_JSON_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

struct json {
	FILE *out;
	bool needs_comma;
};

void json_open_object(struct json *j, const char *key);
void json_close_object(struct json *j);
void json_open_array(struct json *j, const char *key);
void json_close_array(struct json *j);
/* NULL is written as null, and other text in the bytes that it has. */
void json_string(struct json *j, const char *key, const char *value);
void json_u64(struct json *j, const char *key, uint64_t value);
void json_double(struct json *j, const char *key, double value);
void json_bool(struct json *j, const char *key, bool value);
/* words ends with NULL, or is NULL for an empty array. */
void json_words(struct json *j, const char *key, const char *const *words);
void json_null(struct json *j, const char *key);

#endif
