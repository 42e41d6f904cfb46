/* cmocka.h needs these before it. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

/* The benchmark has a fail() of its own. */
#undef fail

#define TEST(name) static void name(__attribute__((unused)) void **state)
