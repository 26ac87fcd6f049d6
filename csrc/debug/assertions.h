/* Assertions are on in every build that tests run, and off (NDEBUG) in the one that users install.
 * They catch mistakes in this code, never bad input or failing storage. Benchmarks run with them
 * too, so each is a few comparisons. Structs are laid out the same with and without them. */
#pragma once
#include <assert.h>

/* Evaluates an expression that keeps state which only assertions read. */
#ifdef NDEBUG
#define FOR_ASSERTIONS(expression) ((void)sizeof(expression))
#else
#define FOR_ASSERTIONS(expression) ((void)(expression))
#endif
