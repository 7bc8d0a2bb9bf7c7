// Runs a script in QuickJS, an interpreter that is one very large switch.

#include "driver.h"
#include "quickjs.h"

static const char SCRIPT[] =
    "function fib(n) { return n < 2 ? n : fib(n - 1) + fib(n - 2); }"
    "class Point { constructor(x, y) { this.x = x; this.y = y; }"
    "              plus(it) { return new Point(this.x + it.x, this.y + it.y); } }"
    "let sum = new Point(0, 0), seed = 1, numbers = [], counts = new Map();"
    "for (let i = 0; i < 15000; i++) {"
    "    seed = (Math.imul(seed, 1103515245) + 12345) & 0x7fffffff;"
    "    sum = sum.plus(new Point(seed & 7, i / 4));"
    "    numbers.push(seed % 10007);"
    "}"
    "numbers.sort((a, b) => a - b);"
    "for (const word of text.split(/\\W+/)) counts.set(word, (counts.get(word) ?? 0) + 1);"
    "const common = [...counts].filter(([, count]) => count > 9);"
    "JSON.stringify([fib(24), sum, numbers[7000], JSON.parse(JSON.stringify(common))])";

static void run_round(void) {
    JSRuntime *runtime = JS_NewRuntime();
    JSContext *context = JS_NewContext(runtime);
    JSValue global = JS_GetGlobalObject(context);
    JS_SetPropertyStr(context, global, "text", JS_NewStringLen(context, read_corpus(60000), 60000));
    JSValue result = JS_Eval(context, SCRIPT, sizeof SCRIPT - 1, "script", JS_EVAL_TYPE_GLOBAL);
    require(!JS_IsException(result), "the script");
    const char *text = JS_ToCString(context, result);
    print_digest("quickjs", text, strlen(text));
    JS_FreeCString(context, text);
    JS_FreeValue(context, result), JS_FreeValue(context, global);
    JS_FreeContext(context), JS_FreeRuntime(runtime);
}
