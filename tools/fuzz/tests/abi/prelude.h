// What the generated callers and callees use.
#include <stdint.h>

typedef uint8_t vector2 __attribute__((vector_size(2))), vector4 __attribute__((vector_size(4)));
typedef uint8_t vector8 __attribute__((vector_size(8))), vector16 __attribute__((vector_size(16)));
typedef void (*hook)(void);

// Apple has no 128-bit float. There it is never passed, and only its bits matter.
#if defined(__x86_64__)
typedef __float128 quad;
#elif defined(__APPLE__)
typedef vector16 quad;
#else
typedef long double quad;
#endif

#define AT(type, offset) (*(volatile type *)(DATA + (offset)))
